#include "driver/graph/node_params.hpp"

#include <cstring>

#include "driver/core/settings.hpp"
#include "driver/execution/event.hpp"
#include "driver/execution/host_call.hpp"
#include "driver/execution/launch.hpp"
#include "driver/graph/memory_nodes.hpp"
#include "driver/memory/memory_operations.hpp"

namespace cupola::sim {
namespace {

/// Each of the older structures is a prefix of the member that replaced it.
template <class Member, class Older>
CUgraphNodeParams widened(CUgraphNodeType type, Member CUgraphNodeParams::* member,
                          const Older* older) {
  static_assert(sizeof(Older) <= sizeof(Member));
  CUgraphNodeParams params{.type = type};
  std::memcpy(&(params.*member), &deref(older), sizeof(Older));
  return params;
}

ActionPtr make_kernel_action(const CUDA_KERNEL_NODE_PARAMS_v3& params, const ActionPtr& previous) {
  // Unlike a launch, a node does not take a kernel in the place of a function.
  const auto handle = params.func != nullptr
                          ? lookup<Function>(params.func)->handle
                          : reinterpret_cast<CUfunction>(lookup<Kernel>(params.kern)->handle);
  // The driver crashes on a function with no context.
  if (previous || params.ctx == nullptr) current_context();
  const auto context = params.ctx != nullptr ? context_named(params.ctx) : nullptr;
  LaunchShape shape{{params.gridDimX, params.gridDimY, params.gridDimZ},
                    {params.blockDimX, params.blockDimY, params.blockDimZ},
                    params.sharedMemBytes};
  if (previous) shape.attributes = as<KernelLaunch>(previous).shape.attributes;
  if (const auto green = green_context_of(params.ctx))
    shape.multiprocessors = green->sms.sm.smCount;
  return std::make_shared<KernelLaunch>(resolve_function(handle, context), std::move(shape),
                                        params.kernelParams, params.extra);
}

bool is_within(const Graph& inner, const Graph& outer) {
  return &inner == &outer || (inner.owner != nullptr && is_within(*inner.owner->graph, outer));
}

/// The graph that a child node of `parent` is to own: the one named, or a clone of it.
GraphPtr take_child(const Graph& parent, const CUDA_CHILD_GRAPH_NODE_PARAMS& params) {
  auto child = lookup<Graph>(params.graph);
  require(child.get() != &parent, "a graph cannot be its own child");
  if (params.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) {
    check_copyable(*child);
    check_nesting(parent, height_of(*child));
    return clone_graph(*child);
  }
  if (child->owner != nullptr || is_within(parent, *child)) {
    refuse(CUDA_ERROR_NOT_SUPPORTED, "only a graph that stands alone can be moved");
  }
  check_nesting(parent, height_of(*child));
  return child;
}

Node& add_conditional_node(Graph& graph, const Dependencies& after,
                           CUDA_CONDITIONAL_NODE_PARAMS& params) {
  require(params.type <= CU_GRAPH_COND_TYPE_SWITCH, "there is no such kind of conditional node");
  if (params.type == CU_GRAPH_COND_TYPE_SWITCH || params.size > 1)
    require_release(12080, "switch and if-else nodes");
  const unsigned most = params.type == CU_GRAPH_COND_TYPE_WHILE ? 1
                        : params.type == CU_GRAPH_COND_TYPE_IF  ? 2
                                                                : UINT16_MAX;
  require(params.size > 0 && params.size <= most,
          "this kind of conditional node has from 1 to {} bodies, not {}", most, params.size);
  Condition& condition = find_condition(graph, params.handle);
  require(!condition.used, "the condition already belongs to a node");
  require(context_or_current(params.ctx) == condition.context,
          "the node and its condition are in different contexts");
  check_nesting(graph, 1);
  const auto action = std::make_shared<Conditional>(params);
  action->context = condition.context;
  Node& node = add_node(graph, after, action);
  condition.used = true;
  for (unsigned i = 0; i < params.size; ++i) adopt(node, *registry<Graph>().add({}));
  params.phGraph_out = node.nested.data();
  return node;
}

}  // namespace

CUgraphNodeParams general(const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return widened(CU_GRAPH_NODE_TYPE_KERNEL, &CUgraphNodeParams::kernel, params);
}

CUgraphNodeParams general(const CUDA_KERNEL_NODE_PARAMS_v2* params) {
  return widened(CU_GRAPH_NODE_TYPE_KERNEL, &CUgraphNodeParams::kernel, params);
}

CUgraphNodeParams general(const CUDA_MEMCPY3D* params, CUcontext context) {
  const CUDA_MEMCPY_NODE_PARAMS copy{.copyCtx = context, .copyParams = deref(params)};
  return widened(CU_GRAPH_NODE_TYPE_MEMCPY, &CUgraphNodeParams::memcpy, &copy);
}

CUgraphNodeParams general(const CUDA_MEMSET_NODE_PARAMS* params, CUcontext context) {
  auto result = widened(CU_GRAPH_NODE_TYPE_MEMSET, &CUgraphNodeParams::memset, params);
  result.memset.ctx = context;
  return result;
}

CUgraphNodeParams general(const CUDA_HOST_NODE_PARAMS* params) {
  return widened(CU_GRAPH_NODE_TYPE_HOST, &CUgraphNodeParams::host, params);
}

CUgraphNodeParams general(const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  return widened(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, &CUgraphNodeParams::memOp, params);
}

CUgraphNodeParams general(CUgraph child) {
  const CUDA_CHILD_GRAPH_NODE_PARAMS params{child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE};
  return widened(CU_GRAPH_NODE_TYPE_GRAPH, &CUgraphNodeParams::graph, &params);
}

CUgraphNodeParams general(CUgraphNodeType record_or_wait, CUevent event) {
  const CUDA_EVENT_RECORD_NODE_PARAMS params{event};
  return widened(record_or_wait, &CUgraphNodeParams::eventRecord, &params);
}

void check_node_type(CUgraphNodeType actual, CUgraphNodeType expected) {
  require(actual == expected, "the node is of type {}, not {}", node_type_name(actual),
          node_type_name(expected));
}

ActionPtr make_action(const CUgraphNodeParams& params, const ActionPtr& previous) {
  if (previous) check_node_type(previous->type(), params.type);
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return make_kernel_action(params.kernel, previous);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return std::make_shared<Copy>(params.memcpy.copyParams,
                                    context_or_current(params.memcpy.copyCtx));
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      const auto& [address, pitch, value, element, width, height, context] = params.memset;
      return std::make_shared<Fill>(
          CUDA_MEMSET_NODE_PARAMS{address, pitch, value, element, width, height},
          context_or_current(context));
    }
    case CU_GRAPH_NODE_TYPE_HOST:
      return std::make_shared<HostCall>(params.host.fn, params.host.userData);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      const auto& [context, count, steps, flags] = params.memOp;
      return std::make_shared<MemoryOperations>(steps, count, flags, context_or_current(context));
    }
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      require(params.eventRecord.event != nullptr, "the event is null");
      return std::make_shared<EventAction>(params.type,
                                           lookup<Event>(params.eventRecord.event)->handle);
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_GRAPH: return std::make_shared<Structural>(params.type);
    default:
      refuse(previous ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_SUPPORTED,
             "the parameters of a {} node cannot be set", node_type_name(params.type));
  }
}

Node& add_general_node(Graph& graph, const Dependencies& after, CUgraphNodeParams& params) {
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      check_dependencies(graph, after, params.type);
      const auto child = take_child(graph, params.graph);
      Node& node = add_node(graph, after, make_action(params));
      adopt(node, *child);
      return node;
    }
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      auto& [props, access, access_count, size, address] = params.alloc;
      CUDA_MEM_ALLOC_NODE_PARAMS allocation{props, access, access_count, size};
      Node& node = add_allocation_node(graph, after, allocation);
      address = allocation.dptr;
      return node;
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return add_free_node(graph, after, params.free.dptr);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return add_conditional_node(graph, after, params.conditional);
    default: return add_node(graph, after, make_action(params));
  }
}

void set_general_params(Node& node, const CUgraphNodeParams& params) {
  ActionPtr action = make_action(params, node.action);
  if (params.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    const auto child = take_child(*node.graph, params.graph);
    destroy_graph(std::exchange(node.nested, {}).front());
    adopt(node, *child);
  }
  node.action = std::move(action);
}

Condition& find_condition(Graph& graph, CUgraphConditionalHandle handle) {
  if (const auto found = graph.conditions.find(handle); found != graph.conditions.end()) {
    return found->second;
  }
  require(graph.owner != nullptr, "the condition belongs to neither this graph nor one around it");
  return find_condition(*graph.owner->graph, handle);
}

}  // namespace cupola::sim
