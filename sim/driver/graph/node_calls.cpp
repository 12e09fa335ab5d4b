// The calls that read and change a node of a definition.

#include <algorithm>
#include <cstring>

#include "driver/execution/host_call.hpp"
#include "driver/execution/launch.hpp"
#include "driver/graph/memory_nodes.hpp"
#include "driver/graph/node_params.hpp"
#include "driver/memory/memory_operations.hpp"

namespace cupola::sim {
namespace {

template <class Kind>
const Kind& action_of(CUgraphNode handle, CUgraphNodeType type) {
  const auto node = lookup<Node>(handle);
  check_node_type(node->type(), type);
  return as<Kind>(node->action);
}

const KernelLaunch& launch_of(CUgraphNode node) {
  return action_of<KernelLaunch>(node, CU_GRAPH_NODE_TYPE_KERNEL);
}

CUDA_KERNEL_NODE_PARAMS kernel_params_of(CUgraphNode node) {
  const KernelLaunch& launch = launch_of(node);
  const Function& function = *launch.function;
  auto& pointers = lookup<Node>(node)->argument_pointers;
  pointers.clear();
  for (const ptx::Parameter& parameter : function.info().parameters) {
    pointers.push_back(const_cast<std::byte*>(launch.arguments.data() + parameter.offset));
  }
  const auto& [grid, block, shared_bytes, attributes, multiprocessors] = launch.shape;
  return {.func = function.handle,
          .gridDimX = grid[0],
          .gridDimY = grid[1],
          .gridDimZ = grid[2],
          .blockDimX = block[0],
          .blockDimY = block[1],
          .blockDimZ = block[2],
          .sharedMemBytes = shared_bytes,
          .kernelParams = pointers.data(),
          .kern = function.kernel ? function.kernel->handle : nullptr,
          .ctx = launch.context->handle};
}

void check_node_attribute(CUkernelNodeAttrID id) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE, "a kernel node has no attribute {}", static_cast<int>(id));
  }
}

template <class Change>
void change_attributes(CUgraphNode node, Change change) {
  auto launch = std::make_shared<KernelLaunch>(launch_of(node));
  change(launch->shape.attributes);
  check_launch(*launch->function, launch->shape);
  lookup<Node>(node)->action = std::move(launch);
}

}  // namespace

extern "C" {

CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), deref(params)); });
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params)); });
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params)); });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params, nullptr)); });
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params, nullptr)); });
}

CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params)); });
}

CUresult cuGraphBatchMemOpNodeSetParams(CUgraphNode node,
                                        const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  return call(__func__, [&] { set_general_params(*lookup<Node>(node), general(params)); });
}

CUresult cuGraphEventRecordNodeSetEvent(CUgraphNode node, CUevent event) {
  return call(__func__, [&] {
    set_general_params(*lookup<Node>(node), general(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event));
  });
}

CUresult cuGraphEventWaitNodeSetEvent(CUgraphNode node, CUevent event) {
  return call(__func__, [&] {
    set_general_params(*lookup<Node>(node), general(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event));
  });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return call(__func__, [&] {
    const CUDA_KERNEL_NODE_PARAMS all = kernel_params_of(node);
    std::memcpy(&deref(params), &all, sizeof *params);
  });
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* params) {
  return call(__func__, [&] { deref(params) = kernel_params_of(node); });
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* params) {
  return call(__func__,
              [&] { deref(params) = action_of<Copy>(node, CU_GRAPH_NODE_TYPE_MEMCPY).params; });
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* params) {
  return call(__func__,
              [&] { deref(params) = action_of<Fill>(node, CU_GRAPH_NODE_TYPE_MEMSET).params; });
}

CUresult cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* params) {
  return call(__func__,
              [&] { deref(params) = action_of<HostCall>(node, CU_GRAPH_NODE_TYPE_HOST).params; });
}

CUresult cuGraphBatchMemOpNodeGetParams(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  return call(__func__, [&] {
    const auto& batch = action_of<MemoryOperations>(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
    deref(params) = {batch.context->handle, static_cast<unsigned>(batch.steps.size()),
                     const_cast<CUstreamBatchMemOpParams*>(batch.steps.data()), 0};
  });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
  return call(__func__, [&] {
    action_of<Structural>(node, CU_GRAPH_NODE_TYPE_GRAPH);
    deref(child) = lookup<Node>(node)->nested.front();
  });
}

CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* event) {
  return call(__func__, [&] {
    deref(event) = action_of<EventAction>(node, CU_GRAPH_NODE_TYPE_EVENT_RECORD).event;
  });
}

CUresult cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* event) {
  return call(__func__, [&] {
    deref(event) = action_of<EventAction>(node, CU_GRAPH_NODE_TYPE_WAIT_EVENT).event;
  });
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  return call(__func__, [&] {
    deref(params) = action_of<MemoryAction>(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC).memory->params;
  });
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  return call(__func__, [&] {
    deref(address) = action_of<MemoryAction>(node, CU_GRAPH_NODE_TYPE_MEM_FREE).memory->params.dptr;
  });
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       CUkernelNodeAttrValue* value) {
  return call(__func__, [&] {
    check_node_attribute(id);
    deref(value) = launch_of(node).shape.attribute(id);
    auto& updatable = value->deviceUpdatableKernelNode;
    if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && updatable.deviceUpdatable != 0) {
      updatable.devNode = reinterpret_cast<CUgraphDeviceNode>(node);
    }
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue* value) {
  return call(__func__, [&] {
    // This one can be set, but not read.
    if (id != CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING) check_node_attribute(id);
    const CUkernelNodeAttrValue setting = checked_attribute(id, deref(value));
    change_attributes(node, [&](auto& attributes) { attributes[id] = setting; });
  });
}

CUresult cuGraphKernelNodeCopyAttributes(CUgraphNode node, CUgraphNode source) {
  return call(__func__, [&] {
    change_attributes(node,
                      [&](auto& attributes) { attributes = launch_of(source).shape.attributes; });
  });
}

}  // extern "C"
}  // namespace cupola::sim
