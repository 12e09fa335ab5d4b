#include <cupola/graph/collection.hpp>

#include "device/stream_state.hpp"
#include "graph/executable/executable_state.hpp"

namespace cupola {
namespace {

using detail::Access;

void visit_bundle(const detail::Bundle& params, std::size_t sharers, const CallbackVisitor& visit) {
  if (const auto* call = std::get_if<node::Callback>(params.get()); call && call->function) {
    visit(call->function, sharers * params.use_count() * call->function.use_count());
  }
}

void visit_tree(detail::GraphTree& tree, std::size_t sharers, const CallbackVisitor& visit) {
  const std::lock_guard lock{tree.params_mutex};
  for (const detail::NodeRecord* node : tree.callback_nodes)
    visit_bundle(node->params, sharers, visit);
}

}  // namespace

void visit_callbacks(const GraphDefinition& definition, const CallbackVisitor& visit) {
  const auto& graph = Access::peek(definition);
  if (graph) visit_tree(*graph->tree, graph.use_count(), visit);
}

void visit_callbacks(const GraphNode& node, const CallbackVisitor& visit) {
  const auto& record = Access::peek(node);
  if (record) visit_tree(*record->graph->tree, record.use_count(), visit);
}

void visit_callbacks(const Graph& graph, const CallbackVisitor& visit) {
  const auto& state = Access::peek(graph);
  if (!state) return;
  // A call that has the lock has a reference too, so the parts would not add up anyway.
  const std::unique_lock lock{state->mutex, std::try_to_lock};
  if (!lock) return;
  const std::size_t sharers = state.use_count();
  state->in_use->for_each_bundle(
      [&](const detail::Bundle& params) { visit_bundle(params, sharers, visit); });
  if (!state->kept_definition) return;
  visit_callbacks(*state->kept_definition, [&](const HostCallback& callback, std::size_t others) {
    visit(callback, sharers * others);
  });
}

void hold_during_launches(const Graph& graph) {
  detail::ExecutableState& state = detail::state_of(graph);
  const detail::ExecutableLock lock{state};
  if (!state.launches.is_surely_idle()) state.retire(Access::share(graph));
}

}  // namespace cupola
