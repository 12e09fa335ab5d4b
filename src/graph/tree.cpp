#include "graph/tree.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "graph/nodes/adding.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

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

void mark_one_destroyed(TreeLock& lock, NodeRecord& node) {
  std::atomic_ref{node.handle}.store(nullptr, std::memory_order_relaxed);
  const auto bare = std::make_shared<NodeParams>(*node.params);
  drop_resources(*bare);
  lock.drop(exchange_params(node, bare));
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

GraphRecord* GraphTree::find_graph(CUgraph handle) {
  // The newest graph is nearly always the one being captured.
  const auto found =
      std::ranges::find(graphs.rbegin(), graphs.rend(), handle, &GraphRecord::handle);
  return found == graphs.rend() ? nullptr : &*found;
}

void GraphTree::enter(const CapturedNode& node, NodeParams params) {
  const Bundle bundle = std::make_shared<NodeParams>(std::move(params));
  const TreeLock lock{*this};
  if (GraphRecord* graph = find_graph(node.graph))
    enter_node(*graph, node.handle, bundle, node.context);
}

void GraphTree::append_node(const StreamScope& stream, NodeParams params) {
  GraphRecord* graph = nullptr;
  {
    const TreeLock lock{*this};
    graph = find_graph(capture_point(stream).graph);
  }
  if (!graph) throw StateError("the capture has failed, and its graph is gone");
  append_to_capture(stream, *graph, [&](const Placement& where) -> NodeRecord& {
    return add_node(where, std::move(params));
  });
}

void GraphTree::append(const StreamScope& stream, HostCallback callback) {
  append_node(stream, node::Callback{std::move(callback)});
}

void GraphTree::append(const StreamScope& stream, const Event& recorded) {
  append_node(stream, node::EventRecord{recorded});
}

GraphRecord& GraphTree::add_graph(CUgraph handle, NodeRecord* owner) {
  GraphRecord& graph = graphs.emplace_back(GraphRecord{handle, this, owner});
  const std::lock_guard lock{params_mutex};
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
  if (!handle_now(graph)) {
    throw StateError(
        "this GraphDefinition is no longer valid: the node that held it has been destroyed or "
        "given another graph, or its capture failed");
  }
  return graph;
}

void NodeRecord::refuse_destroyed() const { fail<StateError>("{} has been destroyed", describe()); }

NodeRecord& enter_node(GraphRecord& graph, CUgraphNode handle, Bundle params,
                       ContextPointer context) {
  std::deque<NodeRecord>& nodes = graph.tree->nodes;
  NodeRecord& node =
      nodes.emplace_back(handle, graph, nodes.size(), std::move(params), std::move(context));
  graph.not_yet_indexed.push_back(&node);
  if (node.type == NodeType::Callback) {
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
  if (node.user_object || !kind_of(node.type).is_updatable) return;
  node.user_object =
      attach_to_graph(node.graph->handle, std::make_unique<Held<Bundle>>(node.params));
}

NodeRecord& record_of(GraphRecord& graph, CUgraphNode handle) {
  if (const auto known = graph.nodes().find(handle); known != graph.nodes().end())
    return *known->second;

  const ContextPointer context = graph.tree->context_for_new_node();
  const ContextScope scope{*context};
  const Bundle params = std::make_shared<NodeParams>(read_params(handle, context));
  CUgraph child = nullptr;
  if (type_of(*params) == NodeType::ChildGraph)
    scope.cuda.cuGraphChildGraphNodeGetGraph(handle, &child);
  NodeRecord& node = enter_node(graph, handle, params, context);
  if (child) graph.tree->add_graph(child, &node);
  return node;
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

void mark_destroyed(TreeLock& lock, NodeRecord& node) {
  for (GraphRecord* branch : node.branches) mark_destroyed(lock, *branch);
  detach_params(node);
  node.graph->nodes().erase(node.handle);
  mark_one_destroyed(lock, node);
}

void mark_destroyed(TreeLock& lock, GraphRecord& graph) {
  // The driver has destroyed these graphs, and with them their user objects.
  for (GraphRecord* each : graphs_within(graph)) {
    for (const auto& entry : each->nodes()) mark_one_destroyed(lock, *entry.second);
    each->nodes() = {};
    std::atomic_ref{each->handle}.store(nullptr, std::memory_order_relaxed);
  }
}

void copy_records(GraphRecord& original, GraphRecord& copy) {
  const Driver& cuda = driver();
  GraphTree& tree = *copy.tree;
  for (const SymbolPointer& input : std::vector{original.tree->inputs}) {
    if (std::ranges::count(tree.inputs, input) == 0) tree.inputs.push_back(input);
  }
  if (original.tree != &tree)
    tree.kept.insert(tree.kept.end(), original.tree->kept.begin(), original.tree->kept.end());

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
