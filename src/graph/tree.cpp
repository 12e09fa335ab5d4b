#include "graph/tree.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

NodeParams params_of_captured(const std::any& operation) {
  if (const auto* copy = std::any_cast<CapturedCopy>(&operation)) {
    return node::Memcpy{copy->destination, copy->source, copy->source.size()};
  }
  if (const auto* fill = std::any_cast<CapturedFill>(&operation)) {
    return node::Memset{.dst = fill->destination,
                        .value = fill->value,
                        .element_size = fill->element_size,
                        .width = fill->destination.size() / fill->element_size,
                        .value_input = fill->value_input};
  }
  return std::any_cast<const KernelCall&>(operation);
}

std::vector<CUgraphNode> handles_of(GraphRecord& graph) {
  // Given too short an array, the driver reports what it copied and not the total.
  std::size_t count = 0;
  driver().cuGraphGetNodes(valid(graph).handle, nullptr, &count);
  std::vector<CUgraphNode> handles(count);
  if (count > 0) driver().cuGraphGetNodes(graph.handle, handles.data(), &count);
  return handles;
}

void detach_params(NodeRecord& node) {
  if (CUuserObject object = std::exchange(node.user_object, nullptr)) {
    // If this fails the graph keeps the bundle until its own end, which is safe.
    static_cast<void>(driver().cuGraphReleaseUserObject.attempt(node.graph->handle, object, 1));
  }
}

void note_new_params(NodeRecord& node) {
  GraphTree& tree = *node.graph->tree;
  if (!tree.may_use_inputs) {
    for_each_input(*node.params, [&tree](const SymbolPointer&) { tree.may_use_inputs = true; });
  }
  if (tree.is_exposed) attach_params(node);
}

Bundle exchange_params(NodeRecord& node, Bundle params) {
  const std::lock_guard lock{node.graph->tree->params_mutex};
  return std::exchange(node.params, std::move(params));
}

void bury_alone(TreeLock& lock, NodeRecord& node) {
  node.handle = nullptr;
  lock.drop(exchange_params(node, std::make_shared<NodeParams>(without_resources(*node.params))));
}

}  // namespace

std::string NodeRecord::describe() const {
  const std::lock_guard lock{graph->tree->params_mutex};
  return fmt::format("node {} ({})", index, label_of(*params, name));
}

Bundle NodeRecord::current_params() const {
  const std::lock_guard lock{graph->tree->params_mutex};
  return params;
}

std::unordered_map<CUgraphNode, NodeRecord*>& GraphRecord::nodes() {
  if (indexed.empty()) indexed.reserve(not_yet_indexed.size());
  for (NodeRecord* node : not_yet_indexed) indexed[node->handle] = node;
  not_yet_indexed.clear();
  return indexed;
}

bool GraphTree::free() {
  if (!graphs.empty() && graphs.front().handle && !must_not_destroy) {
    const RelaxedCapture relaxed;
    ContextScope{*context_for_new_node()}.cuda.cuGraphDestroy(graphs.front().handle);
  }
  return true;
}

void GraphTree::adopt(CUgraph graph, CUgraphNode node, const ContextPointer& node_context,
                      const std::any& operation) {
  const Bundle params = std::make_shared<NodeParams>(params_of_captured(operation));
  const TreeLock lock{*this};
  // The newest graph is nearly always the one being captured.
  const auto record =
      std::find_if(graphs.rbegin(), graphs.rend(),
                   [graph](const GraphRecord& each) { return each.handle == graph; });
  if (record != graphs.rend()) enter_node(*record, node, params, node_context);
}

GraphRecord& GraphTree::add_graph(CUgraph handle, NodeRecord* owner) {
  GraphRecord& graph = graphs.emplace_back(GraphRecord{handle, this, owner});
  if (owner) owner->branches.push_back(&graph);
  return graph;
}

TreeLock::TreeLock(GraphTree& first, GraphTree& second) {
  if (!current_context(driver())) scope_.emplace(*first.context_for_new_node());
  lock_ = std::unique_lock{(first.id < second.id ? first : second).mutex};
  if (&first != &second)
    second_lock_ = std::unique_lock{(first.id < second.id ? second : first).mutex};
}

GraphDefinition make_tree(CUgraph handle, ContextPointer context) {
  const auto tree = make_state<GraphTree>();
  tree->context = std::move(context);
  GraphRecord& root = tree->add_graph(handle, nullptr);
  if (!handle) driver().cuGraphCreate(&root.handle, 0);
  return Access::wrap<GraphDefinition>(std::shared_ptr<GraphRecord>{tree, &root});
}

GraphRecord& valid(GraphRecord& graph) {
  if (!graph.handle) {
    throw StateError(
        "this GraphDefinition is no longer valid: the node that held it has been destroyed or "
        "given another graph, or its capture failed");
  }
  return graph;
}

NodeRecord& valid(NodeRecord& node) {
  if (!node.handle) fail<StateError>("{} has been destroyed", node.describe());
  return node;
}

NodeRecord& enter_node(GraphRecord& graph, CUgraphNode handle, Bundle params,
                       ContextPointer context) {
  std::deque<NodeRecord>& nodes = graph.tree->nodes;
  const NodeType type = type_of(*params);
  const std::size_t index = nodes.size();
  NodeRecord& node = nodes.emplace_back();
  node.handle = handle;
  node.graph = &graph;
  node.index = index;
  node.type = type;
  node.params = std::move(params);
  node.context = std::move(context);
  graph.not_yet_indexed.push_back(&node);
  if (type == NodeType::Callback) {
    const std::lock_guard lock{graph.tree->params_mutex};
    graph.tree->callback_nodes.push_back(&node);
  }
  note_new_params(node);
  return node;
}

void replace_params(TreeLock& lock, NodeRecord& node, Bundle params) {
  lock.drop(exchange_params(node, std::move(params)));
  detach_params(node);
  note_new_params(node);
}

void attach_params(NodeRecord& node) {
  if (node.user_object || !may_hold_resources(node.type)) return;
  node.user_object =
      attach_to_graph(node.graph->handle, std::make_unique<Held<Bundle>>(node.params));
}

std::vector<NodeRecord*> nodes_of(GraphRecord& graph) {
  const std::vector<CUgraphNode> handles = handles_of(graph);
  std::vector<NodeRecord*> nodes(handles.size());
  std::ranges::transform(handles, nodes.begin(),
                         [&](auto handle) { return &record_of(graph, handle); });
  return nodes;
}

std::vector<EdgeRecord> edges_of(GraphRecord& graph) {
  std::size_t count = 0;
  driver().cuGraphGetEdges(valid(graph).handle, nullptr, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count > 0)
    driver().cuGraphGetEdges(graph.handle, from.data(), to.data(), data.data(), &count);

  std::vector<EdgeRecord> edges(count);
  for (std::size_t i = 0; i < count; ++i) {
    edges[i] = {&record_of(graph, from[i]), &record_of(graph, to[i]), data[i]};
  }
  return edges;
}

std::vector<GraphRecord*> graphs_within(GraphRecord& graph) {
  std::vector<GraphRecord*> graphs{&graph};
  if (graph.tree->graphs.size() == 1) return graphs;
  for (std::size_t next = 0; next < graphs.size(); ++next) {
    for (const auto& entry : graphs[next]->nodes()) {
      graphs.insert(graphs.end(), entry.second->branches.begin(), entry.second->branches.end());
    }
  }
  return graphs;
}

void bury(TreeLock& lock, NodeRecord& node) {
  for (GraphRecord* branch : node.branches) bury(lock, *branch);
  detach_params(node);
  node.graph->nodes().erase(node.handle);
  bury_alone(lock, node);
}

void bury(TreeLock& lock, GraphRecord& graph) {
  // The driver has destroyed these graphs, and with them their user objects.
  for (GraphRecord* each : graphs_within(graph)) {
    for (const auto& entry : each->nodes()) bury_alone(lock, *entry.second);
    each->nodes() = {};
    each->handle = nullptr;
  }
}

void copy_records(GraphRecord& original, GraphRecord& copy) {
  const Driver& cuda = driver();
  GraphTree& tree = *copy.tree;
  for (const SymbolPointer& input : std::vector{original.tree->inputs}) {
    if (std::ranges::count(tree.inputs, input) == 0) tree.inputs.push_back(input);
  }

  std::vector<std::pair<GraphRecord*, GraphRecord*>> pending{{&original, &copy}};
  while (!pending.empty()) {
    const auto [from, to] = pending.back();
    pending.pop_back();
    // A clone lists its nodes in the same order; cuGraphNodeFindInClone does not find nested ones.
    const std::vector<NodeRecord*> nodes = nodes_of(*from);
    const std::vector<CUgraphNode> handles = handles_of(*to);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const NodeRecord* node = nodes[i];
      CUgraphNode handle = handles.at(i);
      NodeRecord& twin = enter_node(*to, handle, node->params, node->context);
      twin.name = node->name;
      if (node->type == NodeType::ChildGraph) {
        CUgraph child = nullptr;
        cuda.cuGraphChildGraphNodeGetGraph(handle, &child);
        pending.emplace_back(node->branches[0], &tree.add_graph(child, &twin));
      }
    }
  }
}

}  // namespace cupola::detail
