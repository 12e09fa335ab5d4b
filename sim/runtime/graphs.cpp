// The nodes whose parameters differ between the two APIs.

#include "runtime/copies.hpp"

namespace cupola::sim::runtime {
namespace {

CUgraphNodeParams blank_node(CUgraphNodeType type) {
  CUgraphNodeParams node;
  std::memset(&node, 0, sizeof node);
  node.type = type;
  return node;
}

CUgraphNodeParams kernel_node(const auto& params) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_KERNEL);
  node.kernel = {
      function_of(params.func), params.gridDim.x,  params.gridDim.y,  params.gridDim.z,
      params.blockDim.x,        params.blockDim.y, params.blockDim.z, params.sharedMemBytes,
      params.kernelParams,      params.extra};
  return node;
}

CUgraphNodeParams copy_node(const cudaMemcpy3DParms& params) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_MEMCPY);
  node.memcpy.copyCtx = current_context();
  node.memcpy.copyParams = native_copy(params);
  return node;
}

CUgraphNodeParams fill_node(const auto& params) {
  CUgraphNodeParams node = blank_node(CU_GRAPH_NODE_TYPE_MEMSET);
  node.memset = {address_of(params.dst), params.pitch,  params.value,     params.elementSize,
                 params.width,           params.height, current_context()};
  return node;
}

CUgraphNodeParams any_node(const cudaGraphNodeParams& params) {
  if (params.type == cudaGraphNodeTypeKernel) return kernel_node(params.kernel);
  if (params.type == cudaGraphNodeTypeMemcpy) return copy_node(params.memcpy.copyParams);
  if (params.type == cudaGraphNodeTypeMemset) return fill_node(params.memset);
  auto node = std::bit_cast<CUgraphNodeParams>(params);
  if (params.type == cudaGraphNodeTypeConditional) node.conditional.ctx = current_context();
  return node;
}

void add_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
              CUgraphNodeParams params) {
  check(cuGraphAddNode(node, graph, after, nullptr, count, &params));
}

void set_node(CUgraphNode node, CUgraphNodeParams params) {
  check(cuGraphNodeSetParams(node, &params));
}

void set_node(CUgraphExec graph, CUgraphNode node, CUgraphNodeParams params) {
  check(cuGraphExecNodeSetParams(graph, node, &params));
}

}  // namespace

extern "C" {

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaKernelNodeParams* params) {
  return call([&] { add_node(node, graph, after, count, kernel_node(deref(params))); });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* params) {
  return call([&] { set_node(node, kernel_node(deref(params))); });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* params) {
  return call([&] { set_node(graph, node, kernel_node(deref(params))); });
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemcpy3DParms* params) {
  return call([&] { add_node(node, graph, after, count, copy_node(deref(params))); });
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* params) {
  return call([&] { set_node(node, copy_node(deref(params))); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* params) {
  return call([&] { set_node(graph, node, copy_node(deref(params))); });
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* after, size_t count, void* to,
                                     const void* from, size_t size, cudaMemcpyKind kind) {
  return call(
      [&] { add_node(node, graph, after, count, copy_node(linear_copy(to, from, size, kind))); });
}

cudaError_t cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* to, const void* from,
                                           size_t size, cudaMemcpyKind kind) {
  return call([&] { set_node(node, copy_node(linear_copy(to, from, size, kind))); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t graph, cudaGraphNode_t node,
                                               void* to, const void* from, size_t size,
                                               cudaMemcpyKind kind) {
  return call([&] { set_node(graph, node, copy_node(linear_copy(to, from, size, kind))); });
}

cudaError_t cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* after, size_t count,
                                           const void* symbol, const void* from, size_t size,
                                           size_t offset, cudaMemcpyKind kind) {
  return call([&] {
    add_node(node, graph, after, count,
             copy_node(copy_to_symbol(symbol, from, size, offset, kind)));
  });
}

cudaError_t cudaGraphMemcpyNodeSetParamsToSymbol(cudaGraphNode_t node, const void* symbol,
                                                 const void* from, size_t size, size_t offset,
                                                 cudaMemcpyKind kind) {
  return call([&] { set_node(node, copy_node(copy_to_symbol(symbol, from, size, offset, kind))); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t graph, cudaGraphNode_t node,
                                                     const void* symbol, const void* from,
                                                     size_t size, size_t offset,
                                                     cudaMemcpyKind kind) {
  return call(
      [&] { set_node(graph, node, copy_node(copy_to_symbol(symbol, from, size, offset, kind))); });
}

cudaError_t cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                             const cudaGraphNode_t* after, size_t count, void* to,
                                             const void* symbol, size_t size, size_t offset,
                                             cudaMemcpyKind kind) {
  return call([&] {
    add_node(node, graph, after, count,
             copy_node(copy_from_symbol(to, symbol, size, offset, kind)));
  });
}

cudaError_t cudaGraphMemcpyNodeSetParamsFromSymbol(cudaGraphNode_t node, void* to,
                                                   const void* symbol, size_t size, size_t offset,
                                                   cudaMemcpyKind kind) {
  return call([&] { set_node(node, copy_node(copy_from_symbol(to, symbol, size, offset, kind))); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t graph, cudaGraphNode_t node,
                                                       void* to, const void* symbol, size_t size,
                                                       size_t offset, cudaMemcpyKind kind) {
  return call(
      [&] { set_node(graph, node, copy_node(copy_from_symbol(to, symbol, size, offset, kind))); });
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* after, size_t count,
                                   const cudaMemsetParams* params) {
  return call([&] { add_node(node, graph, after, count, fill_node(deref(params))); });
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                             const cudaMemsetParams* params) {
  return call([&] { set_node(graph, node, fill_node(deref(params))); });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                             const cudaGraphEdgeData* edges, size_t count,
                             cudaGraphNodeParams* params) {
  return call([&] {
    CUgraphNodeParams made = any_node(deref(params));
    check(cuGraphAddNode(node, graph, after, as<const CUgraphEdgeData*>(edges), count, &made));
    if (params->type == cudaGraphNodeTypeConditional)
      params->conditional.phGraph_out = made.conditional.phGraph_out;
    if (params->type == cudaGraphNodeTypeMemAlloc)
      params->alloc.dptr = reinterpret_cast<void*>(made.alloc.dptr);
  });
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* params) {
  return call([&] { set_node(node, any_node(deref(params))); });
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t graph, cudaGraphNode_t node,
                                       cudaGraphNodeParams* params) {
  return call([&] { set_node(graph, node, any_node(deref(params))); });
}

cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* params) {
  return call([&] {
    CUDA_KERNEL_NODE_PARAMS held{};
    check(cuGraphKernelNodeGetParams(node, &held));
    deref(params) = {stub_of(held.kern),
                     {held.gridDimX, held.gridDimY, held.gridDimZ},
                     {held.blockDimX, held.blockDimY, held.blockDimZ},
                     held.sharedMemBytes,
                     held.kernelParams,
                     held.extra};
  });
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* params) {
  return call([&] {
    CUDA_MEMCPY3D held{};
    check(cuGraphMemcpyNodeGetParams(node, &held));
    const auto pointer = [](CUmemorytype type, const void* host, CUdeviceptr device) {
      return type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : reinterpret_cast<void*>(device);
    };
    deref(params) = {.srcPos = {held.srcXInBytes, held.srcY, held.srcZ},
                     .srcPtr = {pointer(held.srcMemoryType, held.srcHost, held.srcDevice),
                                held.srcPitch, 0, held.srcHeight},
                     .dstPos = {held.dstXInBytes, held.dstY, held.dstZ},
                     .dstPtr = {pointer(held.dstMemoryType, held.dstHost, held.dstDevice),
                                held.dstPitch, 0, held.dstHeight},
                     .extent = {held.WidthInBytes, held.Height, held.Depth},
                     .kind = cudaMemcpyDefault};
  });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned default_value, unsigned flags) {
  return call([&] {
    check(cuGraphConditionalHandleCreate(as<CUgraphConditionalHandle*>(handle), graph,
                                         current_context(), default_value, flags));
  });
}

}  // extern "C"
}  // namespace cupola::sim::runtime
