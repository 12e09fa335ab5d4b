#include "graph/executable/disabled_memsets.hpp"

#include <algorithm>
#include <unordered_set>

#include <cupola/memory/device_memory_resource.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "graph/executable/executable_state.hpp"
#include "graph/nodes/kind.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

/// What the executable runs for this node.
const NodeParams& params_in(const InUse& in_use, const NodeRecord& node) {
  if (node.index < in_use.bundles.size() && in_use.bundles[node.index])
    return *in_use.bundles[node.index];
  if (in_use.adopted.empty()) return *node.params;  // Another library made the node.
  fail<StateError>(
      "the definition of {} has changed shape, so its parameters after the update are not known: "
      "update the node itself first",
      node.describe());
}

std::uintptr_t scratch_for(ExecutableState& graph, const NodeRecord& node, std::size_t size) {
  auto& all = graph.in_use->scratch;
  const auto present = all.find(node.index);
  if (present != all.end() && present->second.size() >= size) return present->second.handle();
  const RelaxedCapture relaxed;
  const Stream idle = service_stream(node.context, ServiceStream::Idle);
  const Buffer fresh = std::make_shared<DeviceMemoryResource>(idle.device())->allocate(size, idle);
  driver().cuStreamSynchronize(state_of(idle).handle);
  if (present != all.end()) graph.in_use->others.push_back(Access::share(present->second));
  return all.insert_or_assign(node.index, fresh).first->second.handle();
}

void redirect(ExecutableState& graph, NodeRecord& node) {
  const ContextScope scope{*valid(node).context};
  NativeParams described{params_in(*graph.in_use, node), *node.context};
  CUDA_MEMSET_NODE_PARAMS_v2& fill = described.native.memset;
  const auto& set = scope.cuda.cuGraphExecNodeSetParams;
  const auto point_at_scratch = [&] {
    fill.dst =
        scratch_for(graph, node, (fill.height - 1) * fill.pitch + fill.width * fill.elementSize);
    return set.attempt(graph.handle, node.handle, &described.native);
  };
  // The driver lets only a single row change its width, and does not promise even that.
  if (fill.height == 1) {
    const std::size_t width = std::exchange(fill.width, 1);
    if (point_at_scratch() == CUDA_SUCCESS) return;
    fill.width = width;
  }
  set.check(point_at_scratch(), "disabling " + node.describe());
}

/// The order in which the driver pairs the nodes of two graphs: those that nothing depends on as
/// they were made, and from there each node's dependencies as they were given.
std::vector<NodeRecord*> in_pairing_order(GraphRecord& graph) {
  const Driver& cuda = driver();
  std::vector<NodeRecord*> order = nodes_of(graph);
  std::erase_if(order, [&](const NodeRecord* node) {
    std::size_t count = 0;
    cuda.cuGraphNodeGetDependentNodes(node->handle, nullptr, nullptr, &count);
    return count > 0;
  });
  std::unordered_set<CUgraphNode> seen;
  for (std::size_t next = 0; next < order.size(); ++next) {
    std::size_t count = 0;
    cuda.cuGraphNodeGetDependencies(order[next]->handle, nullptr, nullptr, &count);
    std::vector<CUgraphNode> before(count);
    std::vector<CUgraphEdgeData> edges(count);
    if (count > 0)
      cuda.cuGraphNodeGetDependencies(order[next]->handle, before.data(), edges.data(), &count);
    for (CUgraphNode handle : before) {
      if (seen.insert(handle).second) order.push_back(&record_of(graph, handle));
    }
  }
  return order;
}

}  // namespace

void DisabledMemsets::disable(ExecutableState& graph, NodeRecord& node) {
  if (contains(node)) return;
  redirect(graph, node);
  nodes_.emplace(node.index, &node);
}

void DisabledMemsets::enable(ExecutableState& graph, NodeRecord& node) {
  if (!contains(node)) return;
  const ContextScope scope{*node.context};
  NativeParams described{params_in(*graph.in_use, node), *node.context};
  scope.cuda.cuGraphExecNodeSetParams(graph.handle, node.handle, &described.native);
  nodes_.erase(node.index);
  graph.inputs.rebind(node);
}

void DisabledMemsets::redirect_all(ExecutableState& graph) {
  is_stale_ = true;
  for (const auto& [index, node] : nodes_) redirect(graph, *node);
  is_stale_ = false;
}

std::optional<std::map<std::size_t, Bundle>> memsets_after_update(GraphRecord& original,
                                                                  GraphRecord& source) {
  std::map<std::size_t, Bundle> memsets;
  for (std::vector pending{std::pair{&original, &source}}; !pending.empty();) {
    const std::vector<NodeRecord*> old = in_pairing_order(*pending.back().first);
    const std::vector<NodeRecord*> fresh = in_pairing_order(*pending.back().second);
    pending.pop_back();
    if (!std::ranges::equal(old, fresh, {}, &NodeRecord::type, &NodeRecord::type)) return {};
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (old[i]->type == NodeType::Memset) memsets.emplace(old[i]->index, fresh[i]->params);
      if (old[i]->branches.size() != fresh[i]->branches.size()) return {};
      for (std::size_t branch = 0; branch < old[i]->branches.size(); ++branch)
        pending.emplace_back(old[i]->branches[branch], fresh[i]->branches[branch]);
    }
  }
  return memsets;
}

void enter_memsets(InUse& in_use, const std::map<std::size_t, Bundle>& memsets) {
  for (const auto& [index, params] : memsets) {
    in_use.bundles.resize(std::max(in_use.bundles.size(), index + 1));
    in_use.bundles[index] = params;
  }
}

}  // namespace cupola::detail
