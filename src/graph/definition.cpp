#include <algorithm>

#include "core/failure.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/nodes/adding.hpp"

namespace cupola {

using detail::Access;
using detail::GraphRecord;
using detail::state_of;
using detail::SymbolState;
using detail::TreeLock;

namespace {

std::vector<CUgraphNode> distinct_handles(const GraphRecord& graph,
                                          std::span<const GraphNode> nodes) {
  std::vector<CUgraphNode> handles;
  handles.reserve(nodes.size());
  // By their making, not by address: an executable pairs edges by their order when it is updated.
  std::vector<const GraphNode*> sorted;
  for (const GraphNode& node : nodes) sorted.push_back(&node);
  std::ranges::sort(sorted, {}, [](const GraphNode* node) { return state_of(*node).index; });
  for (const GraphNode* node : sorted) handles.push_back(detail::handle_in(graph, *node));
  handles.erase(std::unique(handles.begin(), handles.end()), handles.end());
  return handles;
}

Buffer add_buffer_input(const GraphDefinition& graph, SymbolState input) {
  input.kind = SymbolState::Kind::Buffer;
  if (input.shape) {
    if (input.dtype == DType::Unknown)
      detail::fail<ValueError>("the array '{}' needs a type", input.name);
    input.size = size_of(input.dtype);
    for (const std::size_t extent : *input.shape) {
      if (__builtin_mul_overflow(input.size, extent, &input.size)) input.size = SIZE_MAX;
    }
  }
  detail::make_input_buffer(std::make_shared<SymbolState>(input));  // Refuses a bad size first.
  return make_input_buffer(add_input(*valid(state_of(graph)).tree, std::move(input)));
}

}  // namespace

GraphDefinition::GraphDefinition() : GraphDefinition(detail::make_tree(nullptr, nullptr)) {}

GraphDefinition::GraphDefinition(Device device)
    : GraphDefinition(detail::make_tree(nullptr, detail::primary_context(device.id()))) {}

GraphDefinition GraphDefinition::borrow(CUgraph_st* handle, Owner owner) {
  if (!handle) throw ValueError("cannot borrow a null graph");
  GraphDefinition view = detail::make_tree(handle, nullptr);
  detail::GraphTree& tree = *state_of(view).tree;
  tree.must_not_destroy = tree.is_exposed = true;
  if (owner) tree.kept.push_back(std::move(owner));
  return view;
}

GraphNode GraphDefinition::add(NodeParams params, std::span<const GraphNode> after) const {
  GraphRecord& graph = valid(state_of(*this));
  const std::vector<CUgraphNode> handles = distinct_handles(graph, after);
  return wrap(*this, add_node(detail::Placement{.graph = graph, .after = handles, .copied = after},
                              std::move(params)));
}

GraphNode GraphDefinition::add_kernel(const LaunchConfig& config, const Kernel& kernel,
                                      Arguments arguments) const {
  return wrap(*this, detail::add_kernel({valid(state_of(*this))}, config, kernel, arguments));
}

GraphNode GraphDefinition::empty() const { return add(node::Empty{}); }

GraphNode GraphDefinition::join(const std::vector<GraphNode>& nodes) const {
  return add(node::Empty{}, nodes);
}

GraphNode GraphDefinition::embed(const GraphDefinition& child,
                                 std::span<const GraphNode> after) const {
  GraphRecord& graph = valid(state_of(*this));
  // The driver crashes on a graph that is added to itself.
  const GraphDefinition source = state_of(child).tree == graph.tree ? child.clone() : child;
  const std::vector<CUgraphNode> handles = distinct_handles(graph, after);
  return wrap(*this,
              add_child({.graph = graph, .after = handles, .copied = after}, state_of(source)));
}

GraphCondition GraphDefinition::create_condition(std::optional<unsigned> default_value) const {
  return Access::wrap<GraphCondition>(add_condition(state_of(*this), default_value));
}

Buffer GraphDefinition::input_buffer(std::string name, std::size_t size) const {
  return add_buffer_input(*this, {.name = std::move(name), .size = size});
}

Buffer GraphDefinition::input_array(std::string name, std::vector<std::size_t> shape,
                                    DType dtype) const {
  return add_buffer_input(*this,
                          {.name = std::move(name), .dtype = dtype, .shape = std::move(shape)});
}

Buffer GraphDefinition::output_array(std::string name, std::vector<std::size_t> shape,
                                     DType dtype) const {
  return add_buffer_input(
      *this,
      {.name = std::move(name), .dtype = dtype, .shape = std::move(shape), .is_output = true});
}

ScalarInput GraphDefinition::input_scalar(std::string name, DType dtype) const {
  return Access::wrap<ScalarInput>(
      add_input(*valid(state_of(*this)).tree, {SymbolState::Kind::Scalar, std::move(name), dtype}));
}

std::vector<GraphNode> GraphDefinition::nodes() const {
  GraphRecord& graph = state_of(*this);
  const TreeLock lock{*graph.tree};
  const std::vector<detail::NodeRecord*> records = nodes_of(graph);
  std::vector<GraphNode> all;
  all.reserve(records.size());
  for (detail::NodeRecord* node : records) all.push_back(wrap(*this, *node));
  return all;
}

GraphDefinition GraphDefinition::clone() const {
  GraphRecord& graph = state_of(*this);
  std::optional<GraphDefinition> copy;  // If it is dropped, that must be after the lock.
  const TreeLock lock{*graph.tree};
  require_embeddable(graph);
  CUgraph handle = nullptr;
  detail::driver().cuGraphClone(&handle, graph.handle);
  copy = detail::make_tree(handle, graph.tree->context);
  copy_records(graph, state_of(*copy));
  return *copy;
}

void GraphDefinition::debug_dot_print(const std::filesystem::path& path, unsigned flags) const {
  GraphRecord& graph = state_of(*this);
  const TreeLock lock{*graph.tree};
  const auto& print = detail::driver().cuGraphDebugDotPrint;
  print.check(print.attempt(valid(graph).handle, path.c_str(), flags), path.native());
}

bool GraphDefinition::is_valid() const { return state_ && handle_now(*state_); }

CUgraph_st* GraphDefinition::handle() const {
  if (!is_valid()) return nullptr;
  detail::GraphTree& tree = *state_->tree;
  const TreeLock lock{tree};
  if (!tree.is_exposed) {
    for_each_known_node(tree.graphs.front(), detail::attach_params);
    tree.is_exposed = true;
  }
  return state_->handle;
}

unsigned GraphDefinition::id() const {
  const TreeLock lock{*state_of(*this).tree};
  unsigned id = 0;
  detail::driver().cuGraphGetId(valid(state_of(*this)).handle, &id);
  return id;
}

}  // namespace cupola
