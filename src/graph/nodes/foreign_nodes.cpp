// Reading back nodes that Cupola did not make, as far as the driver tells.

#include <cstring>

#include "code/code_state.hpp"
#include "graph/tree.hpp"

namespace cupola::detail {
namespace {

LaunchConfig read_config(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& native) {
  LaunchConfig config{.grid = {native.gridDimX, native.gridDimY, native.gridDimZ},
                      .block = {native.blockDimX, native.blockDimY, native.blockDimZ},
                      .shmem_size = native.sharedMemBytes};
  CUkernelNodeAttrValue value{};
  driver().cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value);
  config.is_cooperative = value.cooperative != 0;
  driver().cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
  if (const auto [x, y, z] = value.clusterDim; x > 0 && y > 0 && z > 0) {
    config.cluster = {x, y, z};
    config.grid = {config.grid.x / x, config.grid.y / y, config.grid.z / z};
  }
  return config;
}

KernelCall read_kernel(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS native{};
  driver().cuGraphKernelNodeGetParams(node, &native);
  Kernel kernel = Access::wrap<Kernel>(std::shared_ptr<KernelState>{});
  std::vector<std::byte> block;
  if (native.kern && native.kernelParams) {
    kernel = Kernel::borrow(native.kern);
    void** argument = native.kernelParams;
    for (const Parameter& parameter : kernel.signature().parameters) {
      block.resize(parameter.offset + parameter.size);
      std::memcpy(&block[parameter.offset], *argument++, parameter.size);
    }
  }
  return Access::assemble<KernelCall>(read_config(node, native), kernel, std::move(block),
                                      std::vector<KernelCall::Reference>{}, true);
}

node::Memcpy read_memcpy(CUgraphNode node) {
  CUDA_MEMCPY3D copy{};
  driver().cuGraphMemcpyNodeGetParams(node, &copy);
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uintptr_t>(host)
                                      : std::uintptr_t{device};
  };
  // A captured linear copy has pitches too, so those say nothing.
  const bool is_linear =
      copy.Height <= 1 && copy.Depth <= 1 && copy.srcMemoryType != CU_MEMORYTYPE_ARRAY &&
      copy.dstMemoryType != CU_MEMORYTYPE_ARRAY &&
      (copy.srcXInBytes | copy.srcY | copy.srcZ | copy.dstXInBytes | copy.dstY | copy.dstZ) == 0;
  return {address(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
          address(copy.srcMemoryType, copy.srcHost, copy.srcDevice), copy.WidthInBytes, is_linear};
}

node::Allocate read_allocation(CUgraphNode node) {
  CUDA_MEM_ALLOC_NODE_PARAMS native{};
  driver().cuGraphMemAllocNodeGetParams(node, &native);
  node::Allocate allocation{.size = native.bytesize, .address = native.dptr};
  if (native.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
    allocation.device = Device{native.poolProps.location.id};
  } else {
    allocation.memory_type = GraphMemoryType::Host;
  }
  if (native.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) {
    allocation.memory_type = GraphMemoryType::Managed;
  }
  for (const CUmemAccessDesc& access : std::span{native.accessDescs, native.accessDescCount}) {
    if (access.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
        Device{access.location.id} != allocation.device) {
      allocation.peer_access.emplace_back(access.location.id);
    }
  }
  return allocation;
}

NodeParams read_params(CUgraphNode node, const ContextPointer& context) {
  const Driver& cuda = driver();
  const auto event_from = [&](const auto& get) {
    CUevent event = nullptr;
    get(node, &event);
    return Event::borrow(event, Access::wrap<Context>(context));
  };
  CUgraphNodeType type{};
  cuda.cuGraphNodeGetType(node, &type);
  switch (type) {
    case CU_GRAPH_NODE_TYPE_EMPTY: return node::Empty{};
    case CU_GRAPH_NODE_TYPE_KERNEL: return read_kernel(node);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return read_memcpy(node);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return read_allocation(node);
    case CU_GRAPH_NODE_TYPE_GRAPH: return node::ChildGraph{};
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return node::Conditional{.branch_count = 0};
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return node::EventRecord{event_from(cuda.cuGraphEventRecordNodeGetEvent)};
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return node::EventWait{event_from(cuda.cuGraphEventWaitNodeGetEvent)};
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      CUDA_MEMSET_NODE_PARAMS fill{};
      cuda.cuGraphMemsetNodeGetParams(node, &fill);
      return node::Memset{fill.dst,   fill.value,  fill.elementSize,
                          fill.width, fill.height, fill.pitch};
    }
    case CU_GRAPH_NODE_TYPE_HOST: {
      CUDA_HOST_NODE_PARAMS host{};
      cuda.cuGraphHostNodeGetParams(node, &host);
      return node::Callback{HostFunction{host.fn, host.userData}};
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE: {
      CUdeviceptr address = 0;
      cuda.cuGraphMemFreeNodeGetParams(node, &address);
      return node::Free{address};
    }
    default: return node::Opaque{type};
  }
}

}  // namespace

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

}  // namespace cupola::detail
