// Making, launching and wholly updating executables.

#include <array>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/executable/executable_state.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "launch/array_arguments.hpp"
#include "memory/buffer_state.hpp"

namespace cupola {

using detail::ExecutableState;
using detail::GraphRecord;
using detail::InUse;
using detail::state_of;

namespace {

std::shared_ptr<InUse> snapshot_of(GraphRecord& graph) {
  auto in_use = std::make_shared<InUse>();
  in_use->bundles.resize(graph.tree->nodes.size());
  for_each_known_node(
      graph, [&](const detail::NodeRecord& node) { in_use->bundles[node.index] = node.params; });
  return in_use;
}

/// Throws if any buffer that the graph uses is parked.
void require_resident(const InUse& in_use) {
  const auto check = [](const Buffer& buffer) { state_of(buffer).resident_address(); };
  const auto check_all = [&](const std::vector<detail::Bundle>& bundles) {
    for (const detail::Bundle& params : bundles) {
      if (params) detail::for_each_buffer(*params, check);
    }
  };
  check_all(in_use.bundles);
  check_all(in_use.adopted);
  for (const auto& child : in_use.children) {
    if (child.second) check_all(*child.second);
  }
  for (const auto& input : in_use.bound) check(input.second);
}

/// A user object cannot be attached to an executable, which only inherits those of its source.
class LentToGraph {
 public:
  LentToGraph(CUgraph graph, Owner owner)
      : graph_(graph),
        object_(detail::attach_to_graph(graph,
                                        std::make_unique<detail::Held<Owner>>(std::move(owner)))) {}
  LentToGraph(const LentToGraph&) = delete;
  ~LentToGraph() {
    static_cast<void>(detail::driver().cuGraphReleaseUserObject.attempt(graph_, object_, 1));
  }

 private:
  CUgraph graph_;
  CUuserObject object_;
};

CUDA_GRAPH_INSTANTIATE_PARAMS native_options(const InstantiateOptions& options) {
  CUDA_GRAPH_INSTANTIATE_PARAMS native{};
  if (options.auto_free_on_launch) native.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
  if (options.device_launch) native.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  if (options.use_node_priority) native.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
  if (options.upload_stream) {
    native.flags |= CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    native.hUploadStream = state_of(*options.upload_stream).handle;
  }
  return native;
}

[[noreturn]] void refuse_update(GraphRecord& source, const CUgraphExecUpdateResultInfo& info) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kReasons{{
      {"", "the driver gave no reason"},
      {"", "the driver gave no reason"},
      {"_TOPOLOGY_CHANGED", "the topology changed"},
      {"_NODE_TYPE_CHANGED", "a node's type changed"},
      {"_FUNCTION_CHANGED", "a kernel node's function changed"},
      {"_PARAMETERS_CHANGED", "parameters changed in a way that is not supported"},
      {"_NOT_SUPPORTED", "something about a node cannot be updated"},
      {"_UNSUPPORTED_FUNCTION_CHANGE",
       "a kernel node's function changed in a way that is not supported"},
      {"_ATTRIBUTES_CHANGED", "a node's attributes changed in a way that is not supported"},
  }};
  const auto& [suffix, reason] =
      kReasons[std::size_t{info.result} < kReasons.size() ? info.result : 0];
  const std::string blamed = describe_blamed(source, info.errorNode);
  throw Error(fmt::format("Graph update failed: {}{} (CU_GRAPH_EXEC_UPDATE_ERROR{})", reason,
                          blamed.empty() ? "" : ", at " + blamed, suffix),
              {ErrorDomain::Driver, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "cuGraphExecUpdate"});
}

}  // namespace

bool ExecutableState::free() {
  if (handle) {
    const RelaxedCapture relaxed;
    ContextScope{*context}.cuda.cuGraphExecDestroy(handle);
  }
  safe_point();
  return true;
}

Graph GraphDefinition::instantiate(const InstantiateOptions& options) const {
  GraphRecord& graph = state_of(*this);
  CUDA_GRAPH_INSTANTIATE_PARAMS native = native_options(options);
  detail::safe_point();
  const auto state = detail::make_state<ExecutableState>();
  state->context = graph.tree->context_for_new_node();
  state->tree_id = graph.tree->id;

  const detail::ContextScope scope{*state->context};
  const detail::TreeLock lock{scope, *graph.tree};
  require_runnable_bodies(valid(graph));
  state->inputs = detail::InputTable{*this};
  state->in_use = snapshot_of(graph);
  const LentToGraph loan{graph.handle, state->in_use};

  CUgraphExec handle = nullptr;
  const auto& make = scope.cuda.cuGraphInstantiateWithParams;
  if (const CUresult status = make.attempt(&handle, graph.handle, &native);
      status != CUDA_SUCCESS) {
    if (status == CUDA_ERROR_INVALID_VALUE) explain_failed_instantiation(graph);
    make.check(status, describe_blamed(graph, native.hErrNode_out),
               options.device_launch && options.auto_free_on_launch
                   ? "device_launch and auto_free_on_launch exclude each other"
                   : "");
  }
  state->handle = handle;
  if (native.result_out != CUDA_GRAPH_INSTANTIATE_SUCCESS) {
    explain_failed_instantiation(graph);
    detail::fail<StateError>("instantiation failed with CUgraphInstantiateResult {}",
                             static_cast<int>(native.result_out));
  }
  return detail::Access::wrap<Graph>(state);
}

void Graph::launch(const Stream& stream, std::span<const Binding> bindings) const {
  ExecutableState& state = state_of(*this);
  const detail::StreamScope on{stream};
  on.refuse_capture("launch a graph, rather than embed it,");
  if (!bindings.empty() || !state.inputs.is_fully_bound()) state.inputs.bind(state, bindings);
  if (detail::parked_resources.load(std::memory_order_relaxed) != 0)
    require_resident(*state.in_use);
  detail::ProducerWaits waits{stream, on};
  for (const Binding& binding : bindings) {
    if (const ArrayRef* array = detail::array_in(binding.value)) waits.wait_for(*array);
  }
  on.cuda.cuGraphLaunch(state.handle, on.handle);
  state.launches.note_launch(stream);
  waits.finish();
}

void Graph::upload(const Stream& stream) const {
  const ExecutableState& state = state_of(*this);
  const detail::StreamScope on{stream};
  on.refuse_capture("upload a graph");
  on.cuda.cuGraphUpload(state.handle, on.handle);
}

void Graph::update(const GraphDefinition& definition) const {
  ExecutableState& state = state_of(*this);
  GraphRecord& source = state_of(definition);
  detail::safe_point();
  // These get the old values, and drop them after the lock. Running launches have their own.
  std::shared_ptr<InUse> in_use;
  detail::InputTable inputs;

  const detail::ContextScope scope{*state.context};
  const detail::TreeLock lock{scope, *source.tree};
  valid(source);
  inputs = detail::InputTable{definition};
  in_use = snapshot_of(source);
  if (source.tree->id != state.tree_id) {
    // The driver goes on knowing nodes by the first definition's handles.
    if (inputs.has_users()) {
      throw ValueError("a graph with inputs can update only executables that were made from it");
    }
    in_use->adopted.swap(in_use->bundles);
  }
  const LentToGraph loan{source.handle, in_use};

  CUgraphExecUpdateResultInfo info{};
  const CUresult status = scope.cuda.cuGraphExecUpdate.attempt(state.handle, source.handle, &info);
  if (status == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) refuse_update(source, info);
  scope.cuda.cuGraphExecUpdate.check(status);
  inputs.inherit_bindings(state.inputs, *state.in_use, *in_use);
  std::swap(state.inputs, inputs);
  state.in_use.swap(in_use);
}

CUgraphExec_st* Graph::handle() const noexcept {
  if (!state_) return nullptr;
  state_->launches.is_blind = true;
  return state_->handle;
}

unsigned Graph::id() const {
  unsigned id = 0;
  detail::driver().cuGraphExecGetId(state_of(*this).handle, &id);
  return id;
}

}  // namespace cupola
