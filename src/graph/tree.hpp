#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include <cupola/graph/definition.hpp>

#include "device/capture.hpp"
#include "memory/inputs.hpp"

/// What Cupola knows of a graph and of all that is nested in it, which share one lifetime.
///
/// Records are never removed. One whose driver object has gone has a null handle, so that a stale
/// `GraphNode` or view is refused instead of dangling.
namespace cupola::detail {

struct GraphTree;
struct GraphRecord;

/// One version of a node's parameters, with what they keep alive. It is replaced, never changed.
using Bundle = std::shared_ptr<const NodeParams>;

/// A large graph's parameters are not in the processor's cache. As a call, this would be dropped
/// for having no effect.
[[gnu::always_inline]] inline void prefetch(const NodeParams* params) {
  for (std::size_t at = 0; params && at < sizeof *params; at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(params) + at);
}

struct NodeRecord {
  static constexpr const char* kKind = "GraphNode";

  NodeRecord(CUgraphNode node, GraphRecord& in, std::size_t place, Bundle first, ContextPointer on)
      : handle(node),
        graph(&in),
        index(place),
        type(type_of(*first)),
        params(std::move(first)),
        context(std::move(on)) {}

  std::string describe() const;
  [[noreturn]] void refuse_destroyed() const;
  /// `params`, for a reader that does not have the tree's lock.
  Bundle current_params() const;

  CUgraphNode handle;
  GraphRecord* graph;
  /// Its place among all the tree's nodes.
  std::size_t index;
  NodeType type;
  Bundle params;
  ContextPointer context;
  std::vector<GraphRecord*> branches;
  std::string name;
  /// Holds `params` for copies that others make, once they have had the graph's handle.
  CUuserObject user_object = nullptr;
};

struct GraphRecord {
  static constexpr const char* kKind = "GraphDefinition";

  CUgraph handle = nullptr;
  GraphTree* tree = nullptr;
  /// Null for the root.
  NodeRecord* owner = nullptr;
  std::vector<SymbolPointer> conditions{};

  /// Per graph, because the driver reuses addresses. Nodes that others add are missing at first.
  std::unordered_map<CUgraphNode, NodeRecord*>& nodes();

  /// Indexing waits for the first look-up, which many graphs never have.
  std::vector<NodeRecord*> not_yet_indexed{};
  std::unordered_map<CUgraphNode, NodeRecord*> indexed{};
};

struct GraphTree final : Releasable, CaptureListener {
  bool free() override;
  std::string describe() const override { return "a graph"; }
  void adopt(const CapturedNode& node, const KernelCall& call) override { enter(node, call); }
  void adopt(const CapturedNode& node, const Memcpy& copy) override { enter(node, copy); }
  void adopt(const CapturedNode& node, const Memset& fill) override { enter(node, fill); }
  void append(const StreamScope& stream, HostCallback callback) override;
  void append(const StreamScope& stream, const Event& recorded) override;

  GraphRecord& add_graph(CUgraph handle, NodeRecord* owner);
  /// The context of a node that is made now.
  ContextPointer context_for_new_node() const { return context ? context : ambient_context(); }

  std::mutex mutex;
  /// Also held, briefly and never across a driver call, to write a node's `params`, `name` or
  /// `branches`, or `callback_nodes`.
  std::mutex params_mutex;
  std::vector<const NodeRecord*> callback_nodes;
  std::deque<GraphRecord> graphs;
  std::deque<NodeRecord> nodes;
  std::vector<SymbolPointer> inputs;
  ContextPointer context;
  /// Tells trees apart for longer than their addresses do.
  const std::uint64_t id = ++last_id;
  /// Whether a handle has been given out.
  bool is_exposed = false;
  /// Spares most graphs a walk over every node's arguments.
  bool may_use_inputs = false;
  /// Whether the root is the driver's, or cannot safely be destroyed.
  bool must_not_destroy = false;
  /// What the nodes need and do not hold, such as a borrowed root's owner. Copies and executables
  /// share it.
  std::vector<Owner> kept;

 private:
  void enter(const CapturedNode& node, NodeParams params);
  GraphRecord* find_graph(CUgraph handle);
  void append_node(const StreamScope& stream, NodeParams params);

  static inline std::atomic<std::uint64_t> last_id{0};
};

/// Holds a tree's lock, and makes sure that some context is current, without which some of the
/// driver's graph calls crash. What is dropped meanwhile is released after it, as that may run user
/// code.
class TreeLock {
 public:
  explicit TreeLock(GraphTree& tree) : TreeLock(tree, tree) {}
  /// The two may be the same.
  TreeLock(GraphTree& first, GraphTree& second);
  /// For a caller that has made a context current. It calls no driver, and so cannot fail.
  TreeLock(const ContextScope&, GraphTree& tree) : lock_(tree.mutex) {}

  void drop(Owner owner) { dropped_.push_back(std::move(owner)); }

 private:
  std::vector<Owner> dropped_;
  std::optional<ContextScope> scope_;
  std::unique_lock<std::mutex> lock_;
  std::unique_lock<std::mutex> second_lock_;
};

/// A tree that takes over `handle`, or that gets a new graph if that is null.
GraphDefinition make_tree(CUgraph handle, ContextPointer context);

/// A public object for a record, sharing the tree with `relative`.
template <class Relative>
GraphNode wrap(const Relative& relative, NodeRecord& node) {
  return Access::wrap<GraphNode>(std::shared_ptr<NodeRecord>{Access::share(relative), &node});
}
template <class Relative>
GraphDefinition wrap(const Relative& relative, GraphRecord& graph) {
  return Access::wrap<GraphDefinition>(
      std::shared_ptr<GraphRecord>{Access::share(relative), &graph});
}

/// A record's handle, for a reader that does not have the tree's lock. Another thread may destroy
/// the object at any time, so check again under the lock before giving it to the driver.
template <class Record>
auto handle_now(Record& record) {
  return std::atomic_ref{record.handle}.load(std::memory_order_relaxed);
}

/// Throw `StateError` for a record whose driver object has gone.
GraphRecord& valid(GraphRecord& graph);
inline NodeRecord& valid(NodeRecord& node) {
  if (!handle_now(node)) node.refuse_destroyed();
  return node;
}

// All that follows needs the tree's lock.

/// Enters a node that the driver has made.
NodeRecord& enter_node(GraphRecord& graph, CUgraphNode handle, Bundle params,
                       ContextPointer context);
/// Gives a node new parameters, which the driver has taken.
void replace_params(TreeLock& lock, NodeRecord& node, Bundle params);
/// Has the graph itself keep the node's parameters, for copies that Cupola does not see.
void attach_params(NodeRecord& node);

/// The record of one of the graph's nodes, read from the driver if Cupola did not make it.
NodeRecord& record_of(GraphRecord& graph, CUgraphNode handle);
std::vector<NodeRecord*> nodes_of(GraphRecord& graph);

struct EdgeRecord {
  NodeRecord* from;
  NodeRecord* to;
  CUgraphEdgeData data;
};
std::vector<EdgeRecord> edges_of(GraphRecord& graph);

/// The graph and all within it, each before those that it holds.
std::vector<GraphRecord*> graphs_within(GraphRecord& graph);
/// Calls `visit` with the record of each node there that Cupola knows of.
template <class Visit>
void for_each_known_node(GraphRecord& graph, Visit visit) {
  if (!graph.owner) {  // In memory order, which is several times faster.
    for (NodeRecord& node : graph.tree->nodes) {
      if (node.handle) visit(node);
    }
    return;
  }
  for (GraphRecord* each : graphs_within(graph)) {
    for (const auto& entry : each->nodes()) visit(*entry.second);
  }
}

/// Marks a node, or a graph, and all within it as gone, and drops what they kept.
void mark_destroyed(TreeLock& lock, NodeRecord& node);
void mark_destroyed(TreeLock& lock, GraphRecord& graph);

/// Gives `copy`, which the driver cloned from `original`, the same knowledge and the same bundles.
void copy_records(GraphRecord& original, GraphRecord& copy);

}  // namespace cupola::detail
