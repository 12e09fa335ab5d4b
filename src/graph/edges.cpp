#include <algorithm>
#include <array>
#include <set>

#include "core/failure.hpp"
#include "graph/nodes/adding.hpp"

namespace cupola {

using detail::GraphRecord;
using detail::NodeRecord;
using detail::state_of;
using detail::TreeLock;

namespace {

/// By `EdgeKind`.
constexpr std::array<CUgraphEdgeData, 4> kEdgeData{{
    {},
    {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
    {CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
    {CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, 0, CU_GRAPH_DEPENDENCY_TYPE_DEFAULT},
}};

EdgeKind kind_of_edge(const CUgraphEdgeData& data) {
  if (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_DEFAULT) return EdgeKind::Completion;
  if (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC) return EdgeKind::Programmatic;
  return data.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT ? EdgeKind::LaunchCompletion
                                                       : EdgeKind::ProgrammaticAtStart;
}

void check_special_edge(const GraphEdge& edge, const std::optional<CUgraphEdgeData>& existing) {
  for (const GraphNode& end : {edge.from, edge.to}) {
    if (end.type() != NodeType::Kernel)
      detail::fail<ValueError>("an edge of this kind joins two kernels, and {} is none",
                               end.describe());
  }
  if (existing && kind_of_edge(*existing) != edge.kind) {
    detail::fail<ValueError>("{} already follows {} by another kind of edge: remove that first",
                             edge.to.describe(), edge.from.describe());
  }
}

struct Neighbours {
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> data;
};

using NeighbourQuery = decltype(detail::Driver::cuGraphNodeGetDependencies);

std::size_t count_neighbours(const NeighbourQuery& query, CUgraphNode node) {
  std::size_t count = 0;
  query(node, nullptr, nullptr, &count);
  return count;
}

Neighbours neighbours(const NeighbourQuery& query, CUgraphNode node) {
  std::size_t count = count_neighbours(query, node);
  Neighbours found{std::vector<CUgraphNode>(count), std::vector<CUgraphEdgeData>(count)};
  if (count > 0) query(node, found.nodes.data(), found.data.data(), &count);
  return found;
}

std::vector<GraphNode> neighbours_of(const GraphNode& given, const NeighbourQuery& query) {
  const NodeRecord& node = state_of(given);
  const TreeLock lock{*node.graph->tree};
  std::vector<GraphNode> nodes;
  if (!node.handle) return nodes;
  for (CUgraphNode handle : neighbours(query, node.handle).nodes) {
    nodes.push_back(wrap(given, record_of(*node.graph, handle)));
  }
  return nodes;
}

/// Looks from whichever end has fewer edges, so that a wide fan is not listed for each of its own.
std::optional<CUgraphEdgeData> find_edge(CUgraphNode from, CUgraphNode to) {
  const NeighbourQuery& forward = detail::driver().cuGraphNodeGetDependentNodes;
  const NeighbourQuery& backward = detail::driver().cuGraphNodeGetDependencies;
  const bool go_forward = count_neighbours(forward, from) < count_neighbours(backward, to);
  const Neighbours near = go_forward ? neighbours(forward, from) : neighbours(backward, to);
  const auto found = std::ranges::find(near.nodes, go_forward ? to : from);
  if (found == near.nodes.end()) return std::nullopt;
  return near.data[found - near.nodes.begin()];
}

void change_edges(GraphRecord& graph, std::span<const GraphEdge> edges, bool is_adding) {
  const TreeLock lock{*graph.tree};
  valid(graph);
  std::vector<CUgraphNode> from;
  std::vector<CUgraphNode> to;
  std::vector<CUgraphEdgeData> data;
  std::set<std::pair<CUgraphNode, CUgraphNode>> seen;
  for (const GraphEdge& edge : edges) {
    const std::pair ends{detail::handle_in(graph, edge.from), detail::handle_in(graph, edge.to)};
    if (is_adding && edge.from == edge.to) {
      throw Error(fmt::format("{} cannot depend on itself (CUDA_ERROR_INVALID_VALUE)",
                              state_of(edge.from).describe()),
                  {ErrorDomain::Driver, CUDA_ERROR_INVALID_VALUE});
    }
    const auto existing = find_edge(ends.first, ends.second);
    if (is_adding && edge.kind != EdgeKind::Completion) check_special_edge(edge, existing);
    if (existing.has_value() == is_adding || !seen.insert(ends).second) continue;
    from.push_back(ends.first);
    to.push_back(ends.second);
    data.push_back(existing.value_or(kEdgeData.at(static_cast<std::size_t>(edge.kind))));
  }
  if (from.empty()) return;
  const auto& change = is_adding ? detail::driver().cuGraphAddDependencies
                                 : detail::driver().cuGraphRemoveDependencies;
  change.check(change.attempt(graph.handle, from.data(), to.data(), data.data(), from.size()), {},
               is_adding ? "" : "A graph with allocate or free nodes cannot lose edges");
}

}  // namespace

std::vector<GraphEdge> GraphDefinition::edges() const {
  GraphRecord& graph = state_of(*this);
  const TreeLock lock{*graph.tree};
  std::vector<GraphEdge> all;
  for (const detail::EdgeRecord& edge : edges_of(graph)) {
    all.push_back({wrap(*this, *edge.from), wrap(*this, *edge.to), kind_of_edge(edge.data)});
  }
  return all;
}

std::optional<EdgeKind> GraphDefinition::edge_kind(const GraphNode& from,
                                                   const GraphNode& to) const {
  GraphRecord& graph = state_of(*this);
  const TreeLock lock{*graph.tree};
  const auto data = find_edge(detail::handle_in(graph, from), detail::handle_in(graph, to));
  return data ? std::optional{kind_of_edge(*data)} : std::nullopt;
}

void GraphDefinition::add_edges(std::span<const GraphEdge> edges) const {
  change_edges(state_of(*this), edges, true);
}

void GraphDefinition::remove_edges(std::span<const GraphEdge> edges) const {
  change_edges(state_of(*this), edges, false);
}

std::vector<GraphNode> GraphNode::predecessors() const {
  return neighbours_of(*this, detail::driver().cuGraphNodeGetDependencies);
}

std::vector<GraphNode> GraphNode::successors() const {
  return neighbours_of(*this, detail::driver().cuGraphNodeGetDependentNodes);
}

}  // namespace cupola
