// Making, launching and wholly updating executables.

#include <algorithm>
#include <array>

#include "core/failure.hpp"
#include "core/profiler_range.hpp"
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
  in_use->others = graph.tree->kept;
  const auto& nodes = graph.tree->nodes;
  in_use->bundles.resize(nodes.size());
  for_each_known_node(graph, [&](const detail::NodeRecord& node) {
    // Each copy is an atomic increment, and would wait for memory before the next could ask.
    if (node.index + 8 < nodes.size()) __builtin_prefetch(nodes[node.index + 8].params.get(), 1);
    in_use->bundles[node.index] = node.params;
  });
  return in_use;
}

/// Throws if any buffer that the graph uses is parked.
void require_resident(const InUse& in_use) {
  const auto check = [](const Buffer& buffer) { state_of(buffer).resident_address(); };
  in_use.for_each_bundle(
      [&](const detail::Bundle& params) { detail::for_each_buffer(*params, check); });
  for (const auto& input : in_use.bound) check(input.second);
}

bool is_ordered_at_each_launch(const detail::BufferState& root) {
  return root.producer || root.tracking == detail::BufferState::Tracking::EachUse;
}

void add_operands(detail::Ordering& order, const ExecutableState& state,
                  std::span<const Binding> bindings) {
  for (const Binding& binding : bindings) {
    if (const ArrayRef* array = detail::array_in(binding.value)) add_array(order, *array);
  }
  for (const auto& [name, buffer] : state.in_use->bound) {
    const auto named = std::ranges::find(bindings, std::string_view{name}, &Binding::name);
    if (named == bindings.end() || !detail::array_in(named->value)) order.add(buffer);
  }
  for (const Buffer* buffer : state.ordered) order.add(*buffer);
}

bool has_memsets(const detail::GraphTree& tree) {
  return std::ranges::count(tree.nodes, NodeType::Memset, &detail::NodeRecord::type) > 0;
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

bool detail::needs_ordering(const Bundle& params) {
  bool is_needed = false;
  if (!params) return false;
  for_each_buffer(*params, [&](const Buffer& buffer) {
    is_needed |= is_ordered_at_each_launch(state_of(buffer).root());
  });
  return is_needed;
}

void ExecutableState::find_ordered_buffers() {
  ordered.clear();
  const auto consider = [&](const Buffer& buffer) {
    const BufferState& root = state_of(buffer).root();
    const auto is_alike = [&](const Buffer* other) {
      const BufferState& known = state_of(*other).root();
      return root.producer ? known.producer == root.producer : &known == &root;
    };
    if (is_ordered_at_each_launch(root) && std::ranges::none_of(ordered, is_alike))
      ordered.push_back(&buffer);
  };
  in_use->for_each_bundle([&](const Bundle& params) { for_each_buffer(*params, consider); });
}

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
  state->definition = detail::Access::share(*this);
  if (state->inputs.has_users()) state->kept_definition = *this;
  state->in_use = snapshot_of(graph);
  state->find_ordered_buffers();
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
  const detail::ProfilerRange range{"graph launch"};
  ExecutableState& state = state_of(*this);
  const detail::StreamScope on{stream, [&] { return state.context->device; }};
  on.refuse_capture("launch a graph, rather than embed it,");
  const detail::ExecutableLock lock{state};
  if (!bindings.empty() || !state.inputs.is_fully_bound()) state.inputs.bind(state, bindings);
  if (state.disabled_memsets.is_stale()) {
    const detail::TreeLock nodes_lock{*state_of(*state.kept_definition).tree};
    state.disabled_memsets.redirect_all(state);
  }
  if (detail::parked_resources.load(std::memory_order_relaxed) != 0)
    require_resident(*state.in_use);
  detail::Ordering order{stream, on};
  add_operands(order, state, bindings);
  on.cuda.cuGraphLaunch(state.handle, on.handle);
  state.launches.note_launch(stream);
  order.finish();
}

void Graph::upload(const Stream& stream) const {
  ExecutableState& state = state_of(*this);
  const detail::StreamScope on{stream, [&] { return state.context->device; }};
  on.refuse_capture("upload a graph");
  const detail::ExecutableLock lock{state};
  on.cuda.cuGraphUpload(state.handle, on.handle);
}

void Graph::update(const GraphDefinition& definition) const {
  ExecutableState& state = state_of(*this);
  GraphRecord& source = state_of(definition);
  detail::safe_point();
  // These get the old values, and drop them after the lock. Running launches have their own.
  std::shared_ptr<InUse> in_use;
  detail::InputTable inputs;

  const std::shared_ptr<GraphRecord> original = state.definition.lock();
  const detail::ContextScope scope{*state.context};
  const detail::ExecutableLock lock{state};
  const detail::TreeLock nodes_lock{*source.tree, original ? *original->tree : *source.tree};
  valid(source);
  inputs = detail::InputTable{definition};
  in_use = snapshot_of(source);
  if (source.tree->id != state.tree_id) {
    // The driver goes on knowing nodes by the first definition's handles.
    if (inputs.has_users()) {
      throw ValueError("a graph with inputs can update only executables that were made from it");
    }
    in_use->adopted.swap(in_use->bundles);
    if (original && original->handle && has_memsets(*original->tree)) {
      const auto memsets = detail::memsets_after_update(*original, source);
      if (memsets) enter_memsets(*in_use, *memsets);
      if (!memsets && !state.disabled_memsets.empty()) {
        throw ValueError(
            "with a memset disabled, an update needs the shape that the first definition has now");
      }
    }
  }
  const LentToGraph loan{source.handle, in_use};

  CUgraphExecUpdateResultInfo info{};
  const CUresult status = scope.cuda.cuGraphExecUpdate.attempt(state.handle, source.handle, &info);
  if (status == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) refuse_update(source, info);
  scope.cuda.cuGraphExecUpdate.check(status);
  inputs.inherit_bindings(state.inputs, *state.in_use, *in_use);
  std::swap(state.inputs, inputs);
  state.in_use.swap(in_use);
  if (state.inputs.has_users() && !state.kept_definition) state.kept_definition = definition;
  state.find_ordered_buffers();
  state.disabled_memsets.redirect_all(state);
}

CUgraphExec_st* Graph::handle() const noexcept {
  if (!state_) return nullptr;
  state_->launches.is_exposed = true;
  return state_->handle;
}

unsigned Graph::id() const {
  unsigned id = 0;
  detail::driver().cuGraphExecGetId(state_of(*this).handle, &id);
  return id;
}

}  // namespace cupola
