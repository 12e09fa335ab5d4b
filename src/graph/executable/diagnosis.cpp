#include "graph/executable/diagnosis.hpp"

#include <algorithm>
#include <queue>

#include "core/failure.hpp"
#include "graph/nodes/kind.hpp"

namespace cupola::detail {
namespace {

constexpr std::string_view kBodyRule =
    "A conditional body may hold only kernel, empty, memset, memcpy, child and conditional nodes";

[[noreturn]] void break_rule(CUresult status, const std::string& message) {
  const char* name = status == CUDA_ERROR_NOT_SUPPORTED ? "NOT_SUPPORTED" : "INVALID_VALUE";
  throw Error(fmt::format("{} (CUDA_ERROR_{})", message, name), {ErrorDomain::Driver, status});
}

bool is_in_a_body(const GraphRecord* graph) {
  for (; graph->owner; graph = graph->owner->graph) {
    if (graph->owner->type == NodeType::Conditional) return true;
  }
  return false;
}

const NodeRecord* user_of(GraphTree& tree, const SymbolState& condition) {
  for (const GraphRecord& graph : tree.graphs) {
    if (!graph.handle || !graph.owner) continue;
    const auto* branch = std::get_if<node::Conditional>(graph.owner->params.get());
    if (branch && branch->condition && &state_of(*branch->condition) == &condition)
      return graph.owner;
  }
  return nullptr;
}

/// `blocker` gives, for each node that never became ready, one such node that it depends on.
[[noreturn]] void report_cycle(const std::unordered_map<NodeRecord*, NodeRecord*>& blocker) {
  NodeRecord* start = blocker.begin()->first;
  for (std::size_t step = 0; step < blocker.size(); ++step) start = blocker.at(start);
  std::vector<NodeRecord*> cycle{start};
  while (blocker.at(cycle.back()) != start) cycle.push_back(blocker.at(cycle.back()));
  std::ranges::reverse(cycle);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle, {}, &NodeRecord::index));

  constexpr std::size_t kMostShown = 20;
  std::string path;
  for (std::size_t i = 0; i < std::min(cycle.size(), kMostShown); ++i)
    path += cycle[i]->describe() + " -> ";
  if (cycle.size() > kMostShown) path += fmt::format("{} more -> ", cycle.size() - kMostShown);
  break_rule(CUDA_ERROR_INVALID_VALUE,
             fmt::format("the graph has a cycle: {}node {}", path, cycle[0]->index));
}

}  // namespace

void require_usable_condition(GraphRecord& graph, const GraphCondition& condition) {
  const GraphRecord* scope = &graph;
  while (scope && std::ranges::count(scope->conditions, Access::share(condition)) == 0) {
    scope = scope->owner ? scope->owner->graph : nullptr;
  }
  if (!scope) {
    break_rule(CUDA_ERROR_INVALID_VALUE,
               "the condition belongs to another graph: a conditional node needs one that was "
               "created on its own graph, or on a graph around it");
  }
}

void require_embeddable(GraphRecord& child) {
  for (const NodeRecord* node : nodes_of(child)) {
    if (!kind_of(node->type).may_be_in_child) {
      break_rule(CUDA_ERROR_NOT_SUPPORTED,
                 node->describe() +
                     " is in the way: a child graph or a clone may hold no allocate, "
                     "free or conditional node");
    }
  }
}

void require_runnable_bodies(GraphRecord& graph) {
  for (GraphRecord* each : graphs_within(graph)) {
    if (each == &graph || !is_in_a_body(each)) continue;
    for (const auto& [handle, node] : each->nodes()) {
      if (kind_of(node->type).may_be_in_body) continue;
      break_rule(CUDA_ERROR_INVALID_VALUE,
                 fmt::format("{} cannot run where it is. {}", node->describe(), kBodyRule));
    }
  }
}

std::vector<NodeRecord*> in_running_order(std::vector<NodeRecord*> nodes,
                                          const std::vector<EdgeRecord>& edges) {
  struct Links {
    std::size_t waiting_for = 0;
    std::vector<NodeRecord*> next;
  };
  std::unordered_map<NodeRecord*, Links> links;
  for (const EdgeRecord& edge : edges) {
    links[edge.from].next.push_back(edge.to);
    ++links[edge.to].waiting_for;
  }
  const auto is_newer = [](const NodeRecord* a, const NodeRecord* b) {
    return a->index > b->index;
  };
  std::priority_queue<NodeRecord*, std::vector<NodeRecord*>, decltype(is_newer)> ready;
  for (NodeRecord* node : nodes) {
    if (links[node].waiting_for == 0) ready.push(node);
  }
  std::size_t placed = 0;
  while (!ready.empty()) {
    NodeRecord* node = nodes[placed++] = ready.top();
    ready.pop();
    for (NodeRecord* next : links[node].next) {
      if (--links[next].waiting_for == 0) ready.push(next);
    }
  }
  if (placed == nodes.size()) return nodes;

  std::unordered_map<NodeRecord*, NodeRecord*> blocker;
  for (const EdgeRecord& edge : edges) {
    if (links[edge.from].waiting_for > 0) blocker[edge.to] = edge.from;
  }
  report_cycle(blocker);
}

std::string advice_on_adding(const GraphRecord& graph, const NodeParams& params) {
  if (is_in_a_body(&graph) && !kind_of(params).may_be_in_body) return std::string{kBodyRule};
  const auto* branch = std::get_if<node::Conditional>(&params);
  if (const NodeRecord* user =
          branch ? user_of(*graph.tree, state_of(*branch->condition)) : nullptr) {
    return fmt::format("A condition serves one node, and {} has this one", user->describe());
  }
  if (graph.owner && graph.owner->type == NodeType::ChildGraph &&
      !kind_of(params).may_be_in_child) {
    return "A child graph may hold no allocate, free or conditional node";
  }
  return {};
}

void explain_failed_instantiation(GraphRecord& graph) {
  for (GraphRecord* each : graphs_within(graph)) {
    in_running_order(nodes_of(*each), edges_of(*each));
    for (std::size_t i = 0; i < each->conditions.size(); ++i) {
      if (user_of(*graph.tree, *each->conditions[i])) continue;
      break_rule(
          CUDA_ERROR_INVALID_VALUE,
          fmt::format("condition {} of {} is unused: every condition must be given to a "
                      "conditional node",
                      i, each->owner ? "the graph in " + each->owner->describe() : "the graph"));
    }
  }
}

std::string describe_blamed(GraphRecord& graph, CUgraphNode handle) {
  for (GraphRecord* each : graphs_within(graph)) {
    if (const auto node = each->nodes().find(handle); node != each->nodes().end())
      return node->second->describe();
  }
  return {};
}

}  // namespace cupola::detail
