#include <cupola/memory/managed_memory_resource.hpp>

#include "memory/native_location.hpp"
#include "memory/resources/pool_state.hpp"

namespace cupola {

ManagedMemoryResource::ManagedMemoryResource()
    : PoolMemoryResource(detail::current_pool(CU_MEM_ALLOCATION_TYPE_MANAGED, {})) {}

ManagedMemoryResource::ManagedMemoryResource(const ManagedMemoryResourceOptions& options)
    : PoolMemoryResource(detail::create_pool(
          CU_MEM_ALLOCATION_TYPE_MANAGED,
          detail::fixed_location(detail::to_native(options.preferred_location)))) {}

std::optional<Location> ManagedMemoryResource::preferred_location() const {
  return detail::from_native(pool_->location);
}

int ManagedMemoryResource::device_id() const {
  return pool_->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? pool_->location.id : -1;
}

}  // namespace cupola
