#include <cupola/graph/builder.hpp>

#include <algorithm>

#include <cupola/graph/collection.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "graph/nodes/adding.hpp"

namespace cupola {
namespace detail {

struct BuilderState final : Releasable {
  static constexpr const char* kKind = "GraphBuilder";
  enum class Role { Primary, Fork, Body };
  enum class Phase { NotStarted, Building, Ended, Failed, Joined };

  BuilderState(Stream on, Role part) : stream(std::move(on)), role(part) {}

  bool free() override;
  std::string describe() const override { return "a graph builder"; }

  void listen();
  void end_capture();

  Stream stream;
  Role role;
  std::atomic<Phase> phase{Phase::NotStarted};
  std::optional<GraphDefinition> definition;
  /// Its capture must end after this one's.
  std::shared_ptr<BuilderState> parent;
  /// A stream must not be destroyed while it is part of a capture.
  std::vector<Stream> fork_streams;
  std::vector<Owner> until_the_end;
};

void BuilderState::listen() {
  GraphRecord& graph = state_of(*definition);
  listen_to_capture(graph.handle,
                    std::shared_ptr<CaptureListener>{Access::share(*definition), graph.tree});
  phase = Phase::Building;
}

void BuilderState::end_capture() {
  const StreamScope on{stream};
  GraphRecord& graph = state_of(*definition);
  CUgraph result = nullptr;
  const CUresult status = on.cuda.cuStreamEndCapture.attempt(on.handle, &result);
  // Such as ending on the wrong thread, after which the capture may still go on.
  if (status != CUDA_SUCCESS && on.is_capturing()) on.cuda.cuStreamEndCapture.check(status);

  listen_to_capture(graph.handle, {});
  fork_streams.clear();
  until_the_end.clear();
  phase = status == CUDA_SUCCESS ? Phase::Ended : Phase::Failed;
  TreeLock lock{on.context_scope(), *graph.tree};
  if (status == CUDA_SUCCESS) {
    if (role == Role::Primary) graph.tree->must_not_destroy = false;
    return;
  }
  // The driver has destroyed a failed capture's graph. After a failed body, the rest is not safe.
  mark_destroyed(lock, graph.tree->graphs.front());
  on.cuda.cuStreamEndCapture.check(status, "the capture failed",
                                   status == CUDA_ERROR_STREAM_CAPTURE_UNJOINED
                                       ? "Every fork must be joined before the end"
                                       : "");
}

bool BuilderState::free() {
  if (phase != Phase::Building || role == Role::Fork) return true;
  try {
    end_capture();
  } catch (const Error&) {
    if (phase != Phase::Failed) throw;  // Nobody wanted the graph, so its failure is no news.
  }
  return true;
}

}  // namespace detail

using detail::Access;
using detail::BuilderState;
using Phase = BuilderState::Phase;
using Role = BuilderState::Role;

namespace {

BuilderState& open_builder(const GraphBuilder& builder) {
  if (builder.is_closed()) detail::throw_closed(BuilderState::kKind);
  return detail::state_of(builder);
}

BuilderState& building(const GraphBuilder& builder) {
  if (!builder.is_building()) throw StateError("the graph builder is not building");
  return open_builder(builder);
}

GraphNode append_to_capture(
    const GraphBuilder& builder,
    const std::function<detail::NodeRecord&(const detail::Placement&)>& add) {
  const BuilderState& state = building(builder);
  return wrap(*state.definition,
              detail::append_to_capture(detail::StreamScope{state.stream},
                                        detail::state_of(*state.definition), add));
}

GraphBuilder dependent_builder(const GraphBuilder& parent, Role role,
                               const GraphDefinition& graph) {
  const auto state = detail::make_state<BuilderState>(Stream{parent.stream().context()}, role);
  detail::state_of(state->stream).may_capture = true;
  state->definition = graph;
  state->parent = Access::share(parent);
  return Access::wrap<GraphBuilder>(state);
}

std::vector<GraphBuilder> body_builders(const GraphBuilder& builder,
                                        const node::Conditional& params) {
  const GraphNode node = append_to_capture(
      builder, [&](const auto& where) -> auto& { return add_node(where, NodeParams{params}); });
  std::vector<GraphBuilder> bodies;
  for (const GraphDefinition& body : node.branches()) {
    bodies.push_back(dependent_builder(builder, Role::Body, body));
  }
  return bodies;
}

}  // namespace

GraphBuilder::GraphBuilder(Device device) : GraphBuilder(Stream{device}) {}

GraphBuilder::GraphBuilder(Stream stream)
    : Handle(detail::make_state<BuilderState>(std::move(stream), Role::Primary)) {
  detail::state_of(state_->stream).may_capture = true;
}

const Stream& GraphBuilder::stream() const { return open_builder(*this).stream; }

const GraphBuilder& GraphBuilder::begin_building(CaptureMode mode) const {
  BuilderState& state = open_builder(*this);
  if (state.phase == Phase::Building) throw StateError("the graph builder is already building");
  if (state.phase != Phase::NotStarted)
    throw StateError("Cannot resume building after building has ended");
  detail::safe_point();
  const detail::StreamScope on{state.stream};
  on.refuse_capture("begin another capture");
  const auto native_mode = static_cast<CUstreamCaptureMode>(mode);

  if (state.role == Role::Body) {
    on.cuda.cuStreamBeginCaptureToGraph(on.handle,
                                        valid(detail::state_of(*state.definition)).handle, nullptr,
                                        nullptr, 0, native_mode);
  } else {
    on.cuda.cuStreamBeginCapture(on.handle, native_mode);
    try {
      state.definition = detail::make_tree(capture_point(on).graph, on.context);
      detail::state_of(*state.definition).tree->must_not_destroy = true;
    } catch (...) {
      CUgraph abandoned = nullptr;
      if (on.cuda.cuStreamEndCapture.attempt(on.handle, &abandoned) == CUDA_SUCCESS) {
        static_cast<void>(on.cuda.cuGraphDestroy.attempt(abandoned));
      }
      throw;
    }
  }
  state.listen();
  return *this;
}

const GraphBuilder& GraphBuilder::end_building() const {
  BuilderState& state = open_builder(*this);
  if (state.role == Role::Fork) throw StateError("a forked builder is not ended but joined");
  if (state.phase != Phase::Building) throw StateError("the graph builder is not building");
  state.end_capture();
  detail::safe_point();
  return *this;
}

bool GraphBuilder::is_building() const {
  const BuilderState& state = open_builder(*this);
  if (state.phase != Phase::Building) return false;
  const CUstreamCaptureStatus status = capture_point(detail::StreamScope{state.stream}).status;
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    throw StateError("the capture has been invalidated: call end_building for the driver's error");
  }
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void GraphBuilder::close() {
  const auto state = std::move(state_);
  if (state.use_count() == 1 && state->phase == Phase::Building && state->role != Role::Fork) {
    state->end_capture();
  }
}

bool GraphBuilder::is_closed() const noexcept { return !state_ || state_->phase == Phase::Joined; }

GraphDefinition GraphBuilder::definition() const {
  const BuilderState& state = open_builder(*this);
  if (state.role == Role::Fork) throw StateError("a forked builder has no graph of its own");
  if (state.phase == Phase::Failed) throw StateError("the capture failed, and its graph is gone");
  if (state.phase == Phase::Building || !state.definition)
    throw StateError("Graph has not finished building");
  return *state.definition;
}

Graph GraphBuilder::complete(const InstantiateOptions& options) const {
  return definition().instantiate(options);
}

std::vector<GraphBuilder> GraphBuilder::split(int count) const {
  if (count < 2) detail::fail<ValueError>("Invalid split count: expecting >= 2, got {}", count);
  BuilderState* capturer = &building(*this);
  while (capturer->role == Role::Fork) capturer = capturer->parent.get();

  std::vector<GraphBuilder> builders{*this};
  for (int i = 1; i < count; ++i)
    builders.push_back(dependent_builder(*this, Role::Fork, *state_->definition));
  const Event fork_point = stream().record();
  for (const GraphBuilder& fork : std::span{builders}.subspan(1)) {
    capturer->fork_streams.push_back(fork.stream());
    fork.stream().wait(fork_point);
    fork.state_->phase = Phase::Building;
  }
  return builders;
}

GraphBuilder GraphBuilder::join(std::span<const GraphBuilder> builders) {
  if (builders.size() < 2) throw ValueError("Must join with at least two graph builders");
  const auto not_forks = std::ranges::count(builders, false, &GraphBuilder::is_join_required);
  if (not_forks > 1) throw ValueError("of the builders to join, all but one must be forks");
  const GraphBuilder& root =
      not_forks == 1 ? *std::ranges::find(builders, false, &GraphBuilder::is_join_required)
                     : builders[0];

  // Closed last, so that a failed join can be repeated.
  const auto is_joining = [&](const GraphBuilder& builder) {
    return builder.identity() != root.identity() && !builder.is_closed();
  };
  for (const GraphBuilder& builder : builders) {
    if (is_joining(builder)) root.stream().wait(builder.stream());
  }
  for (const GraphBuilder& builder : builders) {
    if (!is_joining(builder)) continue;
    builder.state_->phase = Phase::Joined;
    builder.state_->parent.reset();
  }
  return root;
}

bool GraphBuilder::is_join_required() const { return open_builder(*this).role == Role::Fork; }

GraphCondition GraphBuilder::create_condition(std::optional<unsigned> default_value) const {
  return building(*this).definition->create_condition(default_value);
}

Buffer GraphBuilder::input_buffer(std::string name, std::size_t size) const {
  return building(*this).definition->input_buffer(std::move(name), size);
}

ScalarInput GraphBuilder::input_scalar(std::string name, DType dtype) const {
  return building(*this).definition->input_scalar(std::move(name), dtype);
}

GraphBuilder GraphBuilder::if_then(const GraphCondition& condition) const {
  return body_builders(*this, {ConditionalType::If, condition, 1})[0];
}

std::vector<GraphBuilder> GraphBuilder::if_else(const GraphCondition& condition) const {
  return body_builders(*this, {ConditionalType::If, condition, 2});
}

GraphBuilder GraphBuilder::while_loop(const GraphCondition& condition) const {
  return body_builders(*this, {ConditionalType::While, condition, 1})[0];
}

std::vector<GraphBuilder> GraphBuilder::switch_on(const GraphCondition& condition,
                                                  unsigned count) const {
  return body_builders(*this, {ConditionalType::Switch, condition, count});
}

void GraphBuilder::embed(const GraphDefinition& child) const {
  if (detail::state_of(child).tree == detail::state_of(*building(*this).definition).tree) {
    throw ValueError("a graph that is being captured cannot embed a part of itself");
  }
  append_to_capture(
      *this, [&](const auto& where) -> auto& { return add_child(where, detail::state_of(child)); });
}

void GraphBuilder::keep(Owner with_graph, Owner until_the_end) const {
  BuilderState& state = building(*this);
  state.until_the_end.push_back(std::move(until_the_end));
  detail::GraphTree& tree = *detail::state_of(*state.definition).tree;
  const detail::TreeLock lock{tree};
  tree.kept.push_back(std::move(with_graph));
}

void GraphBuilder::callback(HostCallback function, std::string name) const {
  append_to_capture(*this, [&](const auto& where) -> auto& {
    return add_node(where, node::Callback{std::move(function)});
  }).set_name(std::move(name));
}

void visit_callbacks(const GraphBuilder& builder, const CallbackVisitor& visit) {
  const auto& state = Access::peek(builder);
  if (!state || state->phase != Phase::Ended) return;
  visit_callbacks(*state->definition, [&](const HostCallback& callback, std::size_t sharers) {
    visit(callback, sharers * state.use_count());
  });
}

}  // namespace cupola
