// The calls that add a node.

#include "driver/graph/memory_nodes.hpp"
#include "driver/graph/node_params.hpp"

namespace cupola::sim {
namespace {

void add_described(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                   const CUgraphEdgeData* data, size_t count, CUgraphNodeParams& params) {
  CUgraphNode& result = deref(node);
  result = add_general_node(*lookup<Graph>(graph), Dependencies::from(after, data, count), params)
               .handle;
}

template <class... Description>
CUresult add_typed(const char* function, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                   size_t count, Description... description) {
  return call(function, [&] {
    CUgraphNodeParams params = general(description...);
    add_described(node, graph, after, nullptr, count, params);
  });
}

}  // namespace

extern "C" {

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                        CUgraphNodeParams* params) {
  return call(__func__, [&] { add_described(node, graph, after, nullptr, count, deref(params)); });
}

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                           const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* params) {
  return call(__func__, [&] { add_described(node, graph, after, data, count, deref(params)); });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count) {
  CUgraphNodeParams params{.type = CU_GRAPH_NODE_TYPE_EMPTY};
  return call(__func__, [&] { add_described(node, graph, after, nullptr, count, params); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return add_typed(__func__, node, graph, after, count, params);
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS* params) {
  return add_typed(__func__, node, graph, after, count, params);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* params, CUcontext context) {
  return add_typed(__func__, node, graph, after, count, params, context);
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* params,
                              CUcontext context) {
  return add_typed(__func__, node, graph, after, count, params, context);
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                            size_t count, const CUDA_HOST_NODE_PARAMS* params) {
  return add_typed(__func__, node, graph, after, count, params);
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  return add_typed(__func__, node, graph, after, count, params);
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, CUgraph child) {
  return add_typed(__func__, node, graph, after, count, child);
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                   size_t count, CUevent event) {
  return add_typed(__func__, node, graph, after, count, CU_GRAPH_NODE_TYPE_EVENT_RECORD, event);
}

CUresult cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                 size_t count, CUevent event) {
  return add_typed(__func__, node, graph, after, count, CU_GRAPH_NODE_TYPE_WAIT_EVENT, event);
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  return call(__func__, [&] {
    CUgraphNode& result = deref(node);
    result = add_allocation_node(*lookup<Graph>(graph), Dependencies::from(after, nullptr, count),
                                 deref(params))
                 .handle;
  });
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                               size_t count, CUdeviceptr address) {
  CUgraphNodeParams params{.type = CU_GRAPH_NODE_TYPE_MEM_FREE};
  params.free.dptr = address;
  return call(__func__, [&] { add_described(node, graph, after, nullptr, count, params); });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph,
                                        CUcontext context, unsigned default_value, unsigned flags) {
  return call(__func__, [&] {
    CUgraphConditionalHandle& result = deref(handle);
    auto& conditions = lookup<Graph>(graph)->conditions;
    require_flags(flags, CU_GRAPH_COND_ASSIGN_DEFAULT);
    Condition condition{.context = context_named(context)};
    if (flags != 0) condition.default_value = default_value;
    result = next_handle();
    conditions[result] = std::move(condition);
  });
}

}  // extern "C"
}  // namespace cupola::sim
