// Memory for the pool resources where the driver or the device has no pools.

#include <cupola/memory/legacy_pinned_memory_resource.hpp>

#include "memory/resources/pool_state.hpp"

namespace cupola::detail {
namespace {

bool is_pinned_on_host(const PoolState& pool) {
  return pool.type == CU_MEM_ALLOCATION_TYPE_PINNED &&
         pool.location.type != CU_MEM_LOCATION_TYPE_DEVICE;
}

}  // namespace

void require_pools(Device device, const char* feature) {
  if (device.properties().memory_pools_supported()) return;
  fail<UnavailableError>("{} needs memory pools, which device {} does not have", feature,
                         device.id());
}

void PoolState::require_handle(const char* feature) const {
  if (handle) return;
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) driver().require(13000, feature);
  fail<UnavailableError>("{} needs memory pools, which the device does not have", feature);
}

std::uintptr_t allocate_unpooled(const PoolState& pool, std::size_t size, const Stream& stream) {
  if (is_pinned_on_host(pool)) return LegacyPinnedMemoryResource{}.allocate_address(size, stream);
  const bool is_managed = pool.type == CU_MEM_ALLOCATION_TYPE_MANAGED;
  const StreamScope on{stream};
  const ContextScope scope{is_managed ? *on.context : *primary_context(pool.location.id)};
  const Driver& cuda = scope.cuda;
  CUdeviceptr address = 0;
  const CUresult status = is_managed
                              ? cuda.cuMemAllocManaged.attempt(&address, size, CU_MEM_ATTACH_GLOBAL)
                              : cuda.cuMemAlloc.attempt(&address, size);
  if (status != CUDA_SUCCESS) {
    throw_driver_error(status, is_managed ? cuda.cuMemAllocManaged.name : cuda.cuMemAlloc.name,
                       status == CUDA_ERROR_OUT_OF_MEMORY ? describe_shortage(pool, size) : "");
  }
  if (!is_managed || pool.location.type == CU_MEM_LOCATION_TYPE_NONE) return address;
  try {
    cuda.cuMemAdvise(address, size, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, pool.location);
  } catch (const Error&) {
    cuda.cuMemFree(address);
    throw;
  }
  return address;
}

void free_unpooled(const PoolState& pool, std::uintptr_t address, const Stream& stream) {
  if (is_pinned_on_host(pool)) return LegacyPinnedMemoryResource{}.deallocate(address, 0, stream);
  const StreamScope on{stream};
  on.cuda.cuStreamSynchronize(on.handle);
  on.cuda.cuMemFree(address);
}

}  // namespace cupola::detail
