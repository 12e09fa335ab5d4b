#include "driver/core/context.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

// What the driver gives as the device of memory that it does not know.
constexpr int kNoOrdinal = -2;

template <class T>
void store_attribute(void* data, T value) {
  require(data != nullptr, "the place for the value is null");
  *static_cast<T*>(data) = value;
}

/// Writes one attribute of `address`; for an unknown one, where `found` is null, the defaults.
void get_pointer_attribute(void* data, CUpointer_attribute attribute, uint64_t address,
                           const Allocation* found) {
  const Allocation unknown;
  const Allocation& memory = found != nullptr ? *found : unknown;
  const bool known = found != nullptr;
  const bool on_device = known && memory.placement == Placement::kDevice;
  const bool mapped = memory.origin == Origin::kMapped;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store_attribute(data, memory.context != nullptr ? memory.context->handle : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: {
      const bool on_host = memory.placement == Placement::kHost;
      const unsigned type = on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
      return store_attribute(data, known ? type : 0U);
    }
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store_attribute(data, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return store_attribute(data, on_device ? 0 : address);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: return store_attribute<int>(data, memory.sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID: return store_attribute(data, memory.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store_attribute<int>(data, memory.placement == Placement::kManaged);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store_attribute(data, known ? memory.device->ordinal : kNoOrdinal);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return store_attribute<int>(data, on_device && memory.origin == Origin::kAlloc);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store_attribute(data, mapped ? memory.mapping.reserved_address : memory.address);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR: return store_attribute(data, memory.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store_attribute(data, mapped ? memory.mapping.reserved_size : memory.size);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: return store_attribute(data, memory.size);
    case CU_POINTER_ATTRIBUTE_MAPPED: return store_attribute<int>(data, known);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return store_attribute<uint64_t>(data, memory.pool ? memory.pool->handle_types : 0);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE: return store_attribute(data, false);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS: {
      const bool usable = known && is_accessible(memory, *current_context());
      return store_attribute<int>(data, usable ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0);
    }
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return store_attribute(data, memory.pool ? memory.pool->handle : nullptr);
    default: break;  // Tokens for peers, and what later releases add.
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "there is no pointer attribute {}", static_cast<int>(attribute));
}

AllocationPtr known_allocation(uint64_t address) {
  auto allocation = find_allocation(address);
  if (!allocation || (allocation->origin == Origin::kGraph && allocation->released)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{:#x} is {}", address, describe_address(address));
  }
  return allocation;
}

}  // namespace

extern "C" {

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return call(__func__, [&] {
    const auto allocation = known_allocation(address);
    require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER ||
                allocation->placement != Placement::kDevice,
            "device memory has no host pointer");
    get_pointer_attribute(data, attribute, address, allocation.get());
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return call(__func__, [&] {
    require(count > 0 && attributes != nullptr && data != nullptr, "no attribute is asked for");
    const auto allocation = find_allocation(address);
    for (unsigned i = 0; i < count; ++i) {
      get_pointer_attribute(data[i], attributes[i], address, allocation.get());
    }
  });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  return call(__func__, [&] {
    require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, "only SYNC_MEMOPS can be set");
    known_allocation(address)->sync_memops = deref(static_cast<const unsigned*>(value)) != 0;
  });
}

}  // extern "C"
}  // namespace cupola::sim
