#include "core/failure.hpp"
#include "graph/executable/diagnosis.hpp"
#include "graph/nodes/adding.hpp"

#include "graph/nodes/node_kinds.hpp"

namespace cupola {

using detail::NodeRecord;
using detail::state_of;
using detail::TreeLock;

namespace {

GraphDefinition branch_of(const GraphNode& node, std::size_t index, const char* wanted) {
  const std::vector<GraphDefinition> branches = node.branches();
  if (index >= branches.size()) detail::fail<TypeError>("{} has no {}", node.describe(), wanted);
  return branches[index];
}

}  // namespace

GraphNode GraphNode::add(NodeParams params) const {
  const NodeRecord& node = valid(state_of(*this));
  return wrap(*this,
              add_node(detail::Placement{*node.graph, {&node.handle, 1}}, std::move(params)));
}

GraphNode GraphNode::add_kernel(const LaunchConfig& config, const Kernel& kernel,
                                Arguments arguments) const {
  const NodeRecord& node = valid(state_of(*this));
  return wrap(*this,
              detail::add_kernel({*node.graph, {&node.handle, 1}}, config, kernel, arguments));
}

GraphNode GraphNode::embed(const GraphDefinition& child) const {
  return graph().embed(child, {this, 1});
}

GraphNode GraphNode::join(std::vector<GraphNode> others) const {
  others.push_back(*this);
  return graph().join(others);
}

NodeType GraphNode::type() const { return state_of(*this).type; }

int GraphNode::driver_type() const {
  const auto own = params();
  const auto* opaque = std::get_if<node::Opaque>(own.get());
  return opaque ? opaque->driver_type : detail::kind_of(*own).driver_type;
}

std::shared_ptr<const NodeParams> GraphNode::params() const {
  return state_of(*this).current_params();
}

std::string GraphNode::describe() const { return state_of(*this).describe(); }

std::string GraphNode::name() const {
  const std::lock_guard lock{state_of(*this).graph->tree->params_mutex};
  return state_->name;
}

const GraphNode& GraphNode::set_name(std::string name) const {
  const std::lock_guard lock{state_of(*this).graph->tree->params_mutex};
  state_->name = std::move(name);
  return *this;
}

GraphDefinition GraphNode::graph() const { return wrap(*this, *state_of(*this).graph); }

std::vector<GraphDefinition> GraphNode::branches() const {
  std::vector<GraphDefinition> views;
  const std::lock_guard lock{state_of(*this).graph->tree->params_mutex};
  for (detail::GraphRecord* branch : state_of(*this).branches)
    views.push_back(wrap(*this, *branch));
  return views;
}

GraphDefinition GraphNode::child_graph() const { return branch_of(*this, 0, "child graph"); }

GraphDefinition GraphNode::body() const { return branch_of(*this, 0, "body"); }

GraphDefinition GraphNode::then() const { return branch_of(*this, 0, "first branch"); }

GraphDefinition GraphNode::otherwise() const { return branch_of(*this, 1, "second branch"); }

Buffer GraphNode::buffer() const {
  const auto own = params();
  const auto* allocation = std::get_if<node::Allocate>(own.get());
  if (!allocation) detail::fail<TypeError>("{} allocates nothing", describe());
  return Buffer::borrow(allocation->address, allocation->size);
}

void GraphNode::update(NodeParams given) const {
  NodeRecord& node = valid(state_of(*this));
  if (type_of(given) != node.type || !detail::kind_of(node.type).is_updatable) {
    detail::fail<TypeError>("{} cannot be given the parameters of a {} node", describe(),
                            to_string(type_of(given)));
  }
  const detail::NodeKind& kind = detail::kind_of(node.type);
  const detail::ContextScope scope{*node.context};
  kind.prepare_any(given, *node.context);
  const detail::Bundle params = std::make_shared<NodeParams>(std::move(given));
  detail::NativeParams described{*params, *node.context};

  TreeLock lock{scope, *node.graph->tree};
  valid(node);  // Another thread may have destroyed it meanwhile.
  if (const CUresult status = kind.update(node.handle, *node.params, *params, described);
      status != CUDA_SUCCESS)
    scope.cuda.cuGraphNodeSetParams.check(status, describe());
  replace_params(lock, node, params);
}

void GraphNode::update(const GraphDefinition& child) const {
  NodeRecord& node = valid(state_of(*this));
  detail::GraphRecord& source = valid(state_of(child));
  detail::GraphTree& tree = *node.graph->tree;
  if (node.type != NodeType::ChildGraph)
    detail::fail<TypeError>("{} holds no child graph", describe());
  if (source.tree == &tree) {
    throw ValueError(
        "a replacement child must come from a different graph, not from this one's own tree");
  }
  const detail::ContextScope scope{*node.context};
  TreeLock lock{tree, *source.tree};
  valid(node);
  require_embeddable(valid(source));

  CUgraphNodeParams native = detail::native_child_params(source.handle);
  scope.cuda.cuGraphNodeSetParams(node.handle, &native);
  mark_destroyed(lock, *node.branches.front());
  try {
    CUgraph copy = nullptr;
    scope.cuda.cuGraphChildGraphNodeGetGraph(node.handle, &copy);
    detail::GraphRecord& fresh = tree.add_graph(copy, nullptr);
    fresh.owner = &node;
    {  // In one step, so that another thread never finds the node without a child.
      const std::lock_guard writing{tree.params_mutex};
      node.branches.front() = &fresh;
    }
    copy_records(source, fresh);
  } catch (...) {
    std::vector<detail::Bundle> used;
    for_each_known_node(source, [&](const NodeRecord& each) { used.push_back(each.params); });
    detail::attach_or_leak([&] { return node.graph->handle; },
                           std::make_shared<std::vector<detail::Bundle>>(used));
    throw;
  }
}

void GraphNode::destroy() const {
  NodeRecord& node = state_of(*this);
  TreeLock lock{*node.graph->tree};
  if (!node.handle) return;
  const detail::RelaxedCapture relaxed;
  const auto& destroy_node = detail::driver().cuGraphDestroyNode;
  if (const CUresult status = destroy_node.attempt(node.handle); status != CUDA_SUCCESS) {
    destroy_node.check(status, describe(), "A graph with allocate or free nodes cannot lose nodes");
  }
  mark_destroyed(lock, node);
}

bool GraphNode::is_valid() const { return state_ && handle_now(*state_); }

CUgraphNode_st* GraphNode::handle() const { return state_ ? handle_now(*state_) : nullptr; }

std::uintptr_t GraphNode::device_handle() const {
  const NodeRecord& node = state_of(*this);
  const TreeLock lock{*node.graph->tree};
  const auto* call = std::get_if<node::Kernel>(valid(*state_).params.get());
  if (!call || !call->config.is_device_updatable)
    detail::fail<TypeError>("{} was not made with is_device_updatable", describe());
  CUlaunchAttributeValue value{};
  detail::driver().cuGraphKernelNodeGetAttribute(
      node.handle, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value);
  return reinterpret_cast<std::uintptr_t>(value.deviceUpdatableKernelNode.devNode);
}

unsigned GraphNode::local_id() const {
  const TreeLock lock{*state_of(*this).graph->tree};
  unsigned id = 0;
  detail::driver().cuGraphNodeGetLocalId(valid(state_of(*this)).handle, &id);
  return id;
}

std::uint64_t GraphNode::tools_id() const {
  const TreeLock lock{*state_of(*this).graph->tree};
  unsigned long long id = 0;
  detail::driver().cuGraphNodeGetToolsId(valid(state_of(*this)).handle, &id);
  return id;
}

}  // namespace cupola
