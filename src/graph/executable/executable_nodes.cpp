// Changing one node of an executable.

#include "code/native_launch.hpp"
#include "core/failure.hpp"
#include "graph/executable/executable_state.hpp"

#include "graph/nodes/node_kinds.hpp"
#include "launch/packing.hpp"

namespace cupola {

using detail::ExecutableState;
using detail::NodeRecord;
using detail::state_of;

namespace {

[[noreturn]] void refuse_stranger(const NodeRecord& node) {
  throw Error(fmt::format("{} is not of the graph that this was instantiated from "
                          "(CUDA_ERROR_INVALID_VALUE)",
                          node.describe()),
              {ErrorDomain::Driver, CUDA_ERROR_INVALID_VALUE});
}

NodeRecord& member_of(const ExecutableState& graph, const GraphNode& given) {
  NodeRecord& node = valid(state_of(given));
  if (node.graph->tree->id != graph.tree_id) refuse_stranger(node);
  return node;
}

/// What the executable runs for this node, or null if an update from another graph has replaced it.
const KernelCall* current_call(const ExecutableState& graph, const NodeRecord& node) {
  const std::vector<detail::Bundle>& bundles = graph.in_use->bundles;
  return node.index < bundles.size() ? std::get_if<node::Kernel>(bundles[node.index].get())
                                     : nullptr;
}

/// Whether a call with these would keep alive only what `current` does already.
bool holds_the_same(const KernelCall& current, const Kernel& kernel, Arguments arguments) {
  if (current.kernel().identity() != kernel.identity() || current.owner) return false;
  auto held = current.references().begin();
  const auto end = current.references().end();
  for (const Argument& argument : arguments.list) {
    if (argument.kind == Argument::Kind::Symbol || argument.kind == Argument::Kind::Resource ||
        detail::array_in(argument))
      return false;
    if (argument.kind != Argument::Kind::Buffer) continue;
    const Buffer* before = held == end ? nullptr : std::get_if<Buffer>(&(held++)->target);
    if (!before || before->identity() != static_cast<const Buffer*>(argument.data)->identity())
      return false;
  }
  return held == end;
}

void require_no_inputs(const NodeRecord& node, const NodeParams& params) {
  detail::for_each_input(params, [&](const detail::SymbolPointer& input) {
    detail::fail<ValueError>("an update of {} cannot bring in {}: update the whole graph instead",
                             node.describe(), input->describe());
  });
}

void set_native(const ExecutableState& graph, const NodeRecord& node, CUgraphNodeParams& native) {
  detail::keep_declared_memory_types(node.handle, native);
  const auto& set = detail::driver().cuGraphExecNodeSetParams;
  if (const CUresult status = set.attempt(graph.handle, node.handle, &native);
      status != CUDA_SUCCESS) {
    set.check(status, node.describe());
  }
}

}  // namespace

void Graph::update(const GraphNode& given, NodeParams params) const {
  ExecutableState& graph = state_of(*this);
  NodeRecord& node = member_of(graph, given);
  if (type_of(params) != node.type || !detail::kind_of(node.type).is_updatable) {
    detail::fail<TypeError>("{} cannot be given the parameters of a {} node", node.describe(),
                            to_string(type_of(params)));
  }
  detail::kind_of(node.type).prepare_any(params, *node.context);
  require_no_inputs(node, params);
  const detail::ExecutableLock lock{graph};
  if (const KernelCall* current = current_call(graph, node)) {
    LaunchConfig& config = std::get<node::Kernel>(params).config;
    // That one is the kind of the node's edges, which stay.
    config.programmatic_stream_serialization = current->config.programmatic_stream_serialization;
    if (const auto name = detail::first_different_attribute(current->config, config); !name.empty())
      detail::fail<ValueError>("{}: an executable cannot change a kernel's {}", node.describe(),
                               name);
  }

  detail::Bundle bundle = std::make_shared<NodeParams>(std::move(params));
  std::vector<detail::Bundle>& bundles = graph.in_use->bundles;
  bundles.resize(std::max(bundles.size(), node.index + 1));
  const detail::ContextScope scope{*node.context};
  detail::NativeParams described{*bundle, *node.context};
  const detail::TreeLock nodes_lock{scope, *node.graph->tree};
  set_native(graph, valid(node), described.native);
  graph.inputs.forget_users_within(node);
  const bool changes_ordering =
      detail::needs_ordering(bundle) || detail::needs_ordering(bundles[node.index]);
  graph.retire(std::exchange(bundles[node.index], std::move(bundle)));
  if (changes_ordering) graph.find_ordered_buffers();
  if (graph.disabled_memsets.contains(node)) graph.disabled_memsets.redirect_all(graph);
}

void Graph::update(const GraphNode& given, const LaunchConfig& config, const Kernel& kernel,
                   Arguments arguments) const {
  ExecutableState& graph = state_of(*this);
  NodeRecord& node = member_of(graph, given);
  std::unique_lock lock{graph.mutex};
  const KernelCall* current = current_call(graph, node);
  if (!current || graph.inputs.has_users() || !holds_the_same(*current, kernel, arguments) ||
      !detail::have_same_attributes(current->config, config)) {
    lock.unlock();
    const detail::ContextScope scope{*node.context};
    return update(given, KernelCall{config, kernel, arguments});
  }
  // Nodes are mostly updated in the order of their making.
  if (const auto& bundles = graph.in_use->bundles; node.index + 1 < bundles.size())
    detail::prefetch(bundles[node.index + 1].get());
  detail::KernelState& function = state_of(kernel);
  const detail::PackedArguments packed{function.signature, function.name, arguments.list};
  const CUDA_KERNEL_NODE_PARAMS native =
      detail::NativeLaunch{function, config, *node.context}.for_node(packed.pointers);
  const detail::ContextScope scope{*node.context};
  const detail::TreeLock nodes_lock{scope, *node.graph->tree};
  scope.cuda.cuGraphExecKernelNodeSetParams(graph.handle, valid(node).handle, &native);
}

void Graph::update(const GraphNode& given, const GraphDefinition& child) const {
  ExecutableState& graph = state_of(*this);
  NodeRecord& node = member_of(graph, given);
  detail::GraphRecord& source = state_of(child);
  if (node.type != NodeType::ChildGraph)
    detail::fail<TypeError>("{} holds no child graph", node.describe());

  const auto bundles = std::make_shared<std::vector<detail::Bundle>>();
  const detail::ContextScope scope{*node.context};
  const detail::ExecutableLock lock{graph};
  const detail::TreeLock nodes_lock{*source.tree, *node.graph->tree};
  auto& slot = graph.in_use->children[node.index];
  for_each_known_node(valid(source), [&](const NodeRecord& each) {
    require_no_inputs(node, *bundles->emplace_back(each.params));
  });
  const auto memsets = detail::memsets_after_update(*valid(node).branches.front(), source);
  CUgraphNodeParams native = detail::native_child_params(source.handle);
  set_native(graph, node, native);
  graph.inputs.forget_users_within(node);
  std::vector<Owner>& others = graph.in_use->others;
  for (const Owner& owner : source.tree->kept) {
    if (std::ranges::count(others, owner) == 0) others.push_back(owner);
  }
  graph.retire(std::exchange(slot, bundles));
  if (memsets) {
    graph.retire(std::make_shared<std::vector<detail::Bundle>>(graph.in_use->bundles));
    enter_memsets(*graph.in_use, *memsets);
  }
  graph.find_ordered_buffers();
  graph.disabled_memsets.redirect_all(graph);
}

void Graph::set_enabled(const GraphNode& given, bool is_enabled) const {
  ExecutableState& graph = state_of(*this);
  NodeRecord& node = member_of(graph, given);
  const detail::ContextScope scope{*node.context};
  const detail::ExecutableLock lock{graph};
  const detail::TreeLock nodes_lock{scope, *node.graph->tree};
  if (valid(node).type != NodeType::Memset)
    return scope.cuda.cuGraphNodeSetEnabled(graph.handle, node.handle, is_enabled);
  if (is_enabled) return graph.disabled_memsets.enable(graph, node);
  if (!graph.kept_definition) graph.kept_definition = given.graph();
  graph.disabled_memsets.disable(graph, node);
}

bool Graph::is_enabled(const GraphNode& given) const {
  ExecutableState& graph = state_of(*this);
  NodeRecord& node = member_of(graph, given);
  const detail::ContextScope scope{*node.context};
  const detail::ExecutableLock lock{graph};
  const detail::TreeLock nodes_lock{scope, *node.graph->tree};
  unsigned is_enabled = 0;
  scope.cuda.cuGraphNodeGetEnabled(graph.handle, valid(node).handle, &is_enabled);
  return is_enabled != 0 && !graph.disabled_memsets.contains(node);
}

}  // namespace cupola
