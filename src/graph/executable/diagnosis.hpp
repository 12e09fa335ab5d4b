#pragma once

#include <string>

#include "graph/tree.hpp"

/// The driver's rules for graphs, so that a refusal can name the node and the rule.
/// All need the tree's lock, and what they throw counts as the driver's error.
namespace cupola::detail {

void require_usable_condition(GraphRecord& graph, const GraphCondition& condition);
void require_embeddable(GraphRecord& child);
void require_runnable_bodies(GraphRecord& graph);

/// Each node after those that it depends on, otherwise in the order of their making.
/// Throws for a cycle, with the nodes on it.
std::vector<NodeRecord*> in_running_order(std::vector<NodeRecord*> nodes,
                                          const std::vector<EdgeRecord>& edges);

std::string advice_on_adding(const GraphRecord& graph, const NodeParams& params);
/// Throws if a cycle or an unused condition explains why instantiation failed.
void explain_failed_instantiation(GraphRecord& graph);
/// The description of a node that the driver blames, wherever in the tree it is; else empty.
std::string describe_blamed(GraphRecord& graph, CUgraphNode handle);

}  // namespace cupola::detail
