// Allocations that are not ordered in a stream: device, pinned, registered and managed memory.

#include "driver/core/context.hpp"
#include "driver/graph/capture.hpp"
#include "driver/graph/memory_nodes.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/pool.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kPitchStep = 512;

uint64_t allocate_in_context(Placement placement, size_t size, unsigned flags) {
  const auto context = current_context();
  check_unsafe_call();
  require(size > 0, "the size is 0");
  return allocate({.placement = placement,
                   .size = size,
                   .device = context->device,
                   .context = context.get(),
                   .flags = flags,
                   .sync_memops = placement == Placement::kManaged})
      ->address;
}

void allocate_pinned(void** pointer, size_t size, unsigned flags) {
  current_context();
  void*& result = deref(pointer);
  require_flags(
      flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
  result = size == 0 ? nullptr
                     : reinterpret_cast<void*>(allocate_in_context(Placement::kHost, size, flags));
}

/// These frees wait for the context's work, as the driver's do.
void free_after_work(const AllocationPtr& allocation) {
  const auto owner = lookup<Context>(allocation->context->handle);
  owner->check();
  check_unsafe_call();
  allocation->released = true;
  wait_for_context(owner);
  free_allocation(allocation);
  owner->check();
}

AllocationPtr pinned_allocation(const void* pointer) {
  current_context();
  auto allocation = find_allocation(reinterpret_cast<uint64_t>(pointer));
  require(allocation && allocation->placement == Placement::kHost, "{} is not pinned host memory",
          pointer);
  return allocation;
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call(__func__, [&] {
    const Device& device = *current_context()->device;
    set_if_wanted(free, device.free_memory());
    set_if_wanted(total, device.total_memory);
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    result = allocate_in_context(Placement::kDevice, size, 0);
  });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                            unsigned element_size) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    require(element_size == 4 || element_size == 8 || element_size == 16,
            "the element size is {}, not 4, 8 or 16", element_size);
    deref(pitch) = round_up(width, kPitchStep);
    size_t size = 0;
    if (__builtin_mul_overflow(*pitch, height, &size)) size = SIZE_MAX;
    result = allocate_in_context(Placement::kDevice, size, 0);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return call(__func__, [&] {
    CUdeviceptr& result = deref(address);
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST,
            "the flags {:#x} are neither CU_MEM_ATTACH_GLOBAL nor CU_MEM_ATTACH_HOST", flags);
    result = allocate_in_context(Placement::kManaged, size, 0);
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return call(__func__, [&] {
    check_unsafe_call();
    if (address == 0) return;
    const auto allocation = allocation_to_free(address);
    if (allocation->origin == Origin::kPool) return free_to_pool_now(allocation);
    if (allocation->origin == Origin::kGraph) {
      free_graph_memory(*allocation);
      return allocation->storage.reset();
    }
    require(allocation->origin == Origin::kAlloc && allocation->placement != Placement::kHost,
            "{:#x} was not allocated as device memory", address);
    free_after_work(allocation);
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return call(__func__, [&] {
    current_context();
    const auto allocation = find_allocation(address);
    if (!allocation)
      refuse(CUDA_ERROR_NOT_FOUND, "{:#x} is {}", address, describe_address(address));
    set_if_wanted(base, allocation->address);
    set_if_wanted(size, allocation->size);
  });
}

CUresult cuMemAllocHost_v2(void** pointer, size_t size) {
  return call(__func__, [&] { allocate_pinned(pointer, size, 0); });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return call(__func__, [&] { allocate_pinned(pointer, size, flags); });
}

CUresult cuMemFreeHost(void* pointer) {
  return call(__func__, [&] {
    if (pointer == nullptr) return;
    const auto allocation = allocation_to_free(reinterpret_cast<uint64_t>(pointer));
    require(allocation->origin == Origin::kAlloc && allocation->placement == Placement::kHost,
            "{} was not allocated as pinned host memory", pointer);
    free_after_work(allocation);
  });
}

CUresult cuMemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  return call(__func__, [&] {
    const auto context = current_context();
    const auto address = reinterpret_cast<uint64_t>(pointer);
    require_flags(flags, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                             CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY);
    require(size > 0 && !is_driver_address(address) && is_mapped_on_host(address, size),
            "the {} bytes at {} are not pageable host memory", size, pointer);
    check_unsafe_call();
    if (overlaps_allocation(address, size)) {
      refuse(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
             "some of the {} bytes at {} are already registered", size, pointer);
    }
    reserve_allocation({.placement = Placement::kHost,
                        .origin = Origin::kRegistered,
                        .size = size,
                        .device = context->device,
                        .context = context.get(),
                        .flags = flags,
                        .address = address,
                        .storage = Storage(static_cast<std::byte*>(pointer), [](std::byte*) {})});
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return call(__func__, [&] {
    require(pointer != nullptr, "the pointer is null");
    const auto allocation = find_allocation(reinterpret_cast<uint64_t>(pointer));
    if (!allocation) refuse(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "{} is not registered", pointer);
    require(allocation->origin == Origin::kRegistered, "{} was not registered but allocated",
            pointer);
    free_after_work(allocation_to_free(reinterpret_cast<uint64_t>(pointer)));
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  return call(__func__, [&] {
    require_flags(flags, 0);
    pinned_allocation(pointer);
    deref(address) = reinterpret_cast<CUdeviceptr>(pointer);
  });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return call(__func__, [&] {
    deref(flags) = pinned_allocation(pointer)->flags | CU_MEMHOSTALLOC_DEVICEMAP;
  });
}

}  // extern "C"
}  // namespace cupola::sim
