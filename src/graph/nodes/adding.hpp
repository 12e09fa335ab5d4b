#pragma once

#include <span>

#include "graph/tree.hpp"

/// Adding nodes, for definitions, builders and the loader alike. Each takes the tree's lock.
namespace cupola::detail {

/// Where a new node goes.
struct Placement {
  GraphRecord& graph;
  std::span<const CUgraphNode> after{};
  /// One for each of `after`, or null to let the node's parameters choose.
  const CUgraphEdgeData* edges = nullptr;
  /// Null for the tree's own choice.
  ContextPointer context{};
  /// The nodes whose handles were copied into `after` without the lock, to be checked under it.
  std::span<const GraphNode> copied{};
};

/// `params` becomes the node's own, without being moved.
NodeRecord& add_node(const Placement& where, std::shared_ptr<NodeParams> params);
inline NodeRecord& add_node(const Placement& where, NodeParams&& params) {
  return add_node(where, std::make_shared<NodeParams>(std::move(params)));
}
inline NodeRecord& add_kernel(const Placement& where, const LaunchConfig& config,
                              const Kernel& kernel, Arguments arguments) {
  return add_node(where, std::make_shared<NodeParams>(std::in_place_type<KernelCall>, config,
                                                      kernel, arguments));
}
NodeRecord& add_child(const Placement& where, GraphRecord& child);

/// Has `add` make a node after the work captured on the stream, and later work follow that node.
NodeRecord& append_to_capture(const StreamScope& on, GraphRecord& graph,
                              const std::function<NodeRecord&(const Placement&)>& add);

SymbolPointer add_condition(GraphRecord& graph, std::optional<unsigned> default_value,
                            ContextPointer context = {});
SymbolPointer add_input(GraphTree& tree, SymbolState input);

/// The handle of a node, which must be alive and of `graph`.
CUgraphNode handle_in(const GraphRecord& graph, const GraphNode& node);

}  // namespace cupola::detail
