#include "graph/nodes/adding.hpp"

#include <algorithm>

#include "code/compile/source_text.hpp"
#include "core/failure.hpp"
#include "device/stream_state.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "launch/launch_failure.hpp"

namespace cupola::detail {
namespace {

void require_predecessors(const Placement& where) {
  if (std::ranges::count(where.after, nullptr) > 0 ||
      !std::ranges::all_of(where.copied, &GraphNode::is_valid))
    throw StateError("a node that the new one should follow has been destroyed");
}

/// Takes a node out again unless told to keep it.
class NewNode {
 public:
  NewNode() = default;
  NewNode(const NewNode&) = delete;
  ~NewNode() {
    if (handle) static_cast<void>(driver().cuGraphDestroyNode.attempt(handle));
  }

  CUresult add(const Driver& cuda, const Placement& where, CUgraphNodeParams& native) {
    CUgraphNode made = nullptr;
    CUgraph graph = valid(where.graph).handle;
    const auto& [_, after, edges, context, copied] = where;
    CUresult status = CUDA_SUCCESS;
    const auto is_plain = [](CUgraphEdgeData edge) {
      return std::bit_cast<std::uint64_t>(edge) == 0;
    };
    // The call for one kind is faster.
    if (native.type == CU_GRAPH_NODE_TYPE_KERNEL &&
        (!edges || std::all_of(edges, edges + after.size(), is_plain))) {
      const auto kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(native.kernel);
      status = cuda.cuGraphAddKernelNode.attempt(&made, graph, after.data(), after.size(), &kernel);
    } else {
      status =
          cuda.cuGraphAddNode.attempt(&made, graph, after.data(), edges, after.size(), &native);
    }
    if (status == CUDA_SUCCESS) handle = made;
    return status;
  }
  void keep() { handle = nullptr; }

  CUgraphNode handle = nullptr;
};

/// What a capture would make for `programmatic_stream_serialization`: only kernels can signal.
std::vector<CUgraphEdgeData> programmatic_edges(const Placement& where) {
  std::vector<CUgraphEdgeData> edges(where.after.size());
  for (std::size_t i = 0; i < edges.size(); ++i) {
    if (record_of(where.graph, where.after[i]).type == NodeType::Kernel)
      edges[i] = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  }
  return edges;
}

/// Runs `finish`, and forgets the new node again if that fails.
template <class Finish>
NodeRecord& enter_or_undo(TreeLock& lock, GraphRecord& graph, NewNode& made, Finish finish) {
  try {
    NodeRecord& node = finish();
    made.keep();
    return node;
  } catch (...) {
    if (const auto entry = graph.nodes().find(made.handle); entry != graph.nodes().end()) {
      mark_destroyed(lock, *entry->second);
    }
    throw;
  }
}

}  // namespace

NodeRecord& add_node(const Placement& where, std::shared_ptr<NodeParams> params) {
  GraphRecord& graph = where.graph;
  const NodeKind& kind = kind_of(*params);
  const auto* call = std::get_if<node::Kernel>(params.get());
  const auto* branch = std::get_if<node::Conditional>(params.get());
  const Driver& cuda = driver();
  CUcontext current = current_context(cuda);
  const ContextPointer& chosen = where.context ? where.context : graph.tree->context;
  const ContextPointer context = chosen ? chosen : ambient_context(current);
  const ContextScope scope{cuda, context->handle, current};
  kind.prepare_any(*params, *context);
  NativeParams described{*params, *context};

  TreeLock lock{scope, *graph.tree};
  require_predecessors(where);
  if (branch) require_usable_condition(graph, *branch->condition);
  std::vector<CUgraphEdgeData> edges;
  if (call && call->config.programmatic_stream_serialization && !where.edges)
    edges = programmatic_edges(where);
  NewNode made;
  if (const CUresult status =
          made.add(scope.cuda, {graph, where.after, edges.empty() ? where.edges : edges.data()},
                   described.native);
      status != CUDA_SUCCESS) {
    const char* name = scope.cuda.cuGraphAddNode.name;
    if (call) fail_launch(status, name, call->kernel(), call->config, context->device);
    throw_driver_error(status, name, "adding a node (" + label_of(*params, "") + ")",
                       advice_on_adding(graph, *params));
  }
  return enter_or_undo(lock, graph, made, [&]() -> NodeRecord& {
    kind.finish(*params, made.handle, described);
    NodeRecord& node = enter_node(graph, made.handle, std::move(params), context);
    for (unsigned i = 0; branch && i < branch->branch_count; ++i) {
      graph.tree->add_graph(described.native.conditional.phGraph_out[i], &node);
    }
    return node;
  });
}

NodeRecord& add_child(const Placement& where, GraphRecord& child) {
  GraphRecord& graph = where.graph;
  const ContextPointer context = where.context ? where.context : graph.tree->context_for_new_node();
  const ContextScope scope{*context};
  TreeLock lock{*graph.tree, *child.tree};
  require_predecessors(where);
  require_embeddable(valid(child));

  CUgraphNodeParams native = native_child_params(child.handle);
  NewNode made;
  scope.cuda.cuGraphAddNode.check(made.add(scope.cuda, where, native), "adding a child graph");
  return enter_or_undo(lock, graph, made, [&]() -> NodeRecord& {
    CUgraph copy = nullptr;
    scope.cuda.cuGraphChildGraphNodeGetGraph(made.handle, &copy);
    NodeRecord& node =
        enter_node(graph, made.handle, std::make_shared<NodeParams>(node::ChildGraph{}), context);
    copy_records(child, graph.tree->add_graph(copy, &node));
    return node;
  });
}

NodeRecord& append_to_capture(const StreamScope& on, GraphRecord& graph,
                              const std::function<NodeRecord&(const Placement&)>& add) {
  const CapturePoint point = capture_point(on);
  NodeRecord& node = add({graph, point.after, point.edges, on.context});
  on.cuda.cuStreamUpdateCaptureDependencies(on.handle, &node.handle, nullptr, 1,
                                            CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  return node;
}

SymbolPointer add_condition(GraphRecord& graph, std::optional<unsigned> default_value,
                            ContextPointer context) {
  if (!context) context = graph.tree->context_for_new_node();
  const ContextScope scope{*context};
  const TreeLock lock{scope, *graph.tree};
  CUgraphConditionalHandle handle = 0;
  scope.cuda.cuGraphConditionalHandleCreate(&handle, valid(graph).handle, context->handle,
                                            default_value.value_or(0),
                                            default_value ? CU_GRAPH_COND_ASSIGN_DEFAULT : 0);
  return graph.conditions.emplace_back(std::make_shared<SymbolState>(
      SymbolState{.dtype = DType::UInt64, .condition = handle, .default_value = default_value}));
}

SymbolPointer add_input(GraphTree& tree, SymbolState input) {
  // It has to work as a keyword in Python, and as NAME=VALUE on the command line.
  if (input.name.empty() || !std::ranges::all_of(input.name, is_word_character) ||
      input.name == "stream") {
    fail<ValueError>("'{}' cannot name an input: use letters, digits and _, and not 'stream'",
                     input.name);
  }
  if (input.kind == SymbolState::Kind::Scalar && input.dtype == DType::Unknown) {
    fail<ValueError>("the input '{}' needs a type", input.name);
  }
  const TreeLock lock{tree};
  if (std::ranges::count(tree.inputs, input.name, &SymbolState::name) > 0) {
    fail<ValueError>("the graph already has an input named '{}'", input.name);
  }
  return tree.inputs.emplace_back(std::make_shared<SymbolState>(std::move(input)));
}

CUgraphNode handle_in(const GraphRecord& graph, const GraphNode& given) {
  NodeRecord& node = valid(state_of(given));
  if (node.graph != &graph) {
    fail<ValueError>("{} belongs to another graph: an edge joins two nodes of the same graph",
                     node.describe());
  }
  return handle_now(node);
}

}  // namespace cupola::detail
