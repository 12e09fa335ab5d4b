#include "graph/nodes/native_params.hpp"

#include <cstring>

#include "code/code_state.hpp"
#include "device/stream_state.hpp"
#include "graph/nodes/node_kinds.hpp"
#include "launch/callback_runner.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {
namespace {

std::uintptr_t operand_address(const MemoryOperand& operand, const ContextState& context) {
  if (!operand.buffer || !is_input_address(operand.address)) return operand.address;
  return stand_in_address(*operand.buffer, Device{context.device});
}

/// An address that the driver does not know, such as a graph's own allocation, counts as device.
CUmemorytype memory_type_at(std::uintptr_t address) {
  const PointerFacts facts = pointer_facts(address);
  return facts.is_known && facts.is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

CUDA_MEMCPY3D linear_copy(std::uintptr_t dst, std::uintptr_t src, std::size_t size) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = memory_type_at(src);
  copy.dstMemoryType = memory_type_at(dst);
  if (copy.srcMemoryType == CU_MEMORYTYPE_HOST) {
    copy.srcHost = reinterpret_cast<const void*>(src);
  } else {
    copy.srcDevice = src;
  }
  if (copy.dstMemoryType == CU_MEMORYTYPE_HOST) {
    copy.dstHost = reinterpret_cast<void*>(dst);
  } else {
    copy.dstDevice = dst;
  }
  copy.WidthInBytes = size;
  copy.Height = copy.Depth = 1;
  return copy;
}

}  // namespace

NativeParams::NativeParams(const NodeParams& params, const ContextState& context) {
  std::memset(&native, 0, sizeof native);  // The driver checks the padding too.
  std::visit(
      Overloaded{
          [&](const node::Kernel& call) {
            native.type = CU_GRAPH_NODE_TYPE_KERNEL;
            CUfunction function =
                state_of(call.kernel()).function_in(context, call.config.shmem_size);
            native.kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v3>(
                native_kernel_params(call.config, function, nullptr));
            point_to_arguments(call);
          },
          [&](const node::Allocate& allocation) { describe_allocation(allocation, context); },
          [&](const node::Free& free) {
            native.type = CU_GRAPH_NODE_TYPE_MEM_FREE;
            native.free.dptr = free.address;
          },
          [&](const node::Memset& fill) {
            native.type = CU_GRAPH_NODE_TYPE_MEMSET;
            native.memset = {operand_address(fill.dst, context),
                             fill.pitch,
                             fill.value,
                             fill.element_size,
                             fill.width,
                             fill.height,
                             context.handle};
          },
          [&](const node::Memcpy& copy) {
            native.type = CU_GRAPH_NODE_TYPE_MEMCPY;
            native.memcpy.copyCtx = context.handle;
            native.memcpy.copyParams = linear_copy(operand_address(copy.dst, context),
                                                   operand_address(copy.src, context), copy.size);
          },
          [&](const node::EventRecord& mark) {
            native.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD;
            native.eventRecord.event = state_of(mark.event).handle;
          },
          [&](const node::EventWait& mark) {
            native.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT;
            native.eventWait.event = state_of(mark.event).handle;
          },
          [&](const node::Callback& call) {
            native.type = CU_GRAPH_NODE_TYPE_HOST;
            native.host.fn = [](void* data) {
              run_host_callback(*static_cast<HostCallback*>(data));
            };
            native.host.userData = const_cast<HostCallback*>(&call.function);
          },
          [&](const node::Conditional& branch) {
            native.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
            native.conditional.handle = branch.condition->handle();
            native.conditional.type = static_cast<CUgraphConditionalNodeType>(branch.type);
            native.conditional.size = branch.branch_count;
            native.conditional.ctx = context.handle;
          },
          [&](const auto&) { native.type = CU_GRAPH_NODE_TYPE_EMPTY; },
      },
      params);
}

void NativeParams::point_to_arguments(const KernelCall& call) {
  const std::vector<Parameter>& parameters = state_of(call.kernel()).signature.parameters;
  if (parameters.size() > few_arguments_.size()) many_arguments_.resize(parameters.size());
  void** arguments = many_arguments_.empty() ? few_arguments_.data() : many_arguments_.data();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    arguments[i] = const_cast<std::byte*>(&call.block()[parameters[i].offset]);
  }
  native.kernel.kernelParams = arguments;
}

void NativeParams::describe_allocation(const node::Allocate& allocation,
                                       const ContextState& context) {
  native.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
  const int device = allocation.device ? allocation.device->id() : context.device;
  const bool is_host = allocation.memory_type == GraphMemoryType::Host;
  CUmemPoolProps& pool = native.alloc.poolProps;
  pool.allocType = allocation.memory_type == GraphMemoryType::Managed
                       ? CU_MEM_ALLOCATION_TYPE_MANAGED
                       : CU_MEM_ALLOCATION_TYPE_PINNED;
  pool.location = {is_host ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
                   is_host ? 0 : device};
  for (const Device peer : allocation.peer_access) {
    access_.push_back(
        {{CU_MEM_LOCATION_TYPE_DEVICE, peer.id()}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  }
  native.alloc.accessDescs = access_.data();
  native.alloc.accessDescCount = access_.size();
  native.alloc.bytesize = allocation.size;
}

void set_kernel_attributes(CUgraphNode node, const LaunchConfig& current,
                           const LaunchConfig& wanted) {
  const auto set = [node](CUkernelNodeAttrID id, CUkernelNodeAttrValue value) {
    driver().cuGraphKernelNodeSetAttribute(node, id, &value);
  };
  if (wanted.cluster != current.cluster) {
    const Dim3 size = wanted.cluster.value_or(Dim3{0, 0, 0});
    set(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {.clusterDim = {size.x, size.y, size.z}});
  }
  if (wanted.is_cooperative != current.is_cooperative) {
    set(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = wanted.is_cooperative});
  }
  if (wanted.priority != current.priority) {
    set(CU_LAUNCH_ATTRIBUTE_PRIORITY, {.priority = wanted.priority.value_or(0)});
  }
  if (const auto& policy = wanted.cluster_scheduling_policy_preference;
      policy != current.cluster_scheduling_policy_preference) {
    set(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
        {.clusterSchedulingPolicyPreference =
             static_cast<CUclusterSchedulingPolicy>(policy.value_or(ClusterScheduling::Default))});
  }
}

void keep_declared_memory_types(CUgraphNode node, CUgraphNodeParams& native) {
  if (native.type != CU_GRAPH_NODE_TYPE_MEMCPY) return;
  CUDA_MEMCPY3D declared{};
  driver().cuGraphMemcpyNodeGetParams(node, &declared);
  const auto keep = [](CUmemorytype before, CUmemorytype& type, auto& host, CUdeviceptr& device) {
    if (before != CU_MEMORYTYPE_UNIFIED) return;
    if (type == CU_MEMORYTYPE_HOST)
      device = reinterpret_cast<CUdeviceptr>(std::exchange(host, nullptr));
    type = CU_MEMORYTYPE_UNIFIED;
  };
  CUDA_MEMCPY3D& copy = native.memcpy.copyParams;
  keep(declared.srcMemoryType, copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  keep(declared.dstMemoryType, copy.dstMemoryType, copy.dstHost, copy.dstDevice);
}

CUgraphNodeParams native_child_params(CUgraph child) {
  CUgraphNodeParams native;
  std::memset(&native, 0, sizeof native);
  native.type = CU_GRAPH_NODE_TYPE_GRAPH;
  native.graph.graph = child;
  return native;
}

}  // namespace cupola::detail
