#include <cupola/memory/pinned_memory_resource.hpp>

#include "memory/buffer_state.hpp"
#include "memory/native_location.hpp"
#include "memory/resources/pool_state.hpp"

namespace cupola {
namespace {

Host place_of_pool(const PinnedMemoryResourceOptions& options) {
  if (options.numa_id) return Host{*options.numa_id};
  // The driver shares only pools that are of one node.
  return options.ipc_enabled ? nearest_host(Device::current()) : Host{};
}

}  // namespace

PinnedMemoryResource::PinnedMemoryResource()
    : PoolMemoryResource(
          detail::current_pool(CU_MEM_ALLOCATION_TYPE_PINNED, detail::to_native(Host{}))) {
  pool_->open_to_all();
}

PinnedMemoryResource::PinnedMemoryResource(PinnedMemoryResourceOptions options)
    : PoolMemoryResource(detail::create_pool(CU_MEM_ALLOCATION_TYPE_PINNED,
                                             detail::to_native(place_of_pool(options)),
                                             options.ipc_enabled, options.max_size)) {
  pool_->open_to_all();
}

PinnedMemoryResource::PinnedMemoryResource(const IPCAllocationHandle& handle)
    : PoolMemoryResource(detail::import_pool(detail::to_native(Host{}), handle)) {
  pool_->open_to_all();
}

std::shared_ptr<PinnedMemoryResource> PinnedMemoryResource::from_allocation_handle(
    const IPCAllocationHandle& handle) {
  return detail::map_pool_once<PinnedMemoryResource>(handle, [&] {
    return std::shared_ptr<PinnedMemoryResource>{new PinnedMemoryResource{handle}};
  });
}

Buffer PinnedMemoryResource::allocate(std::size_t size, const Stream& stream) {
  const Buffer buffer = PoolMemoryResource::allocate(size, stream);
  if (size > 0) detail::state_of(buffer).track_each_use();
  return buffer;
}

int PinnedMemoryResource::numa_id() const noexcept {
  return pool_->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ? pool_->location.id : -1;
}

void PinnedMemoryResource::allow_access(Device device) { pool_->open_to(device.id()); }

}  // namespace cupola
