#include <cupola/memory/device_memory_resource.hpp>

#include <algorithm>
#include <limits>

#include "device/capture.hpp"
#include "memory/native_location.hpp"
#include "memory/resources/pool_state.hpp"

namespace cupola {

DeviceMemoryResource::DeviceMemoryResource(Device device)
    : PoolMemoryResource(
          detail::current_pool(CU_MEM_ALLOCATION_TYPE_PINNED, detail::to_native(device))),
      device_(device) {
  if (!handle()) return;
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*detail::primary_context(device.id())};
  // At 0 the pool hands everything back at each sync, and the next allocation is slow.
  cuuint64_t threshold = 0;
  scope.cuda.cuMemPoolGetAttribute(handle(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
  if (threshold == 0) {
    threshold = std::numeric_limits<cuuint64_t>::max();
    scope.cuda.cuMemPoolSetAttribute(handle(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
  }
}

DeviceMemoryResource::DeviceMemoryResource(Device device, DeviceMemoryResourceOptions options)
    : PoolMemoryResource(detail::create_pool(CU_MEM_ALLOCATION_TYPE_PINNED,
                                             detail::to_native(device), options.ipc_enabled,
                                             options.max_size)),
      device_(device) {}

DeviceMemoryResource::DeviceMemoryResource(Device device, const IPCAllocationHandle& handle)
    : PoolMemoryResource(detail::import_pool(detail::to_native(device), handle)), device_(device) {}

std::shared_ptr<DeviceMemoryResource> DeviceMemoryResource::from_allocation_handle(
    Device device, const IPCAllocationHandle& handle) {
  auto pool = detail::map_pool_once<DeviceMemoryResource>(handle, [&] {
    return std::shared_ptr<DeviceMemoryResource>{new DeviceMemoryResource{device, handle}};
  });
  if (pool->device_ != device) {
    detail::fail<ValueError>(
        "the pool is already mapped for device {}: add device {} to its peer_accessible_by",
        pool->device_id(), device.id());
  }
  return pool;
}

std::vector<Device> DeviceMemoryResource::peer_accessible_by() const {
  if (!handle()) return {};
  const detail::RelaxedCapture relaxed;
  std::vector<Device> peers = Device::all();
  std::erase_if(peers, [&](Device peer) {
    if (peer == device_) return true;
    CUmemLocation location = detail::to_native(peer);
    CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    detail::driver().cuMemPoolGetAccess(&flags, handle(), &location);
    return flags == CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
  return peers;
}

void DeviceMemoryResource::set_peer_accessible_by(std::span<const Device> peers) {
  const std::vector<Device> before = peer_accessible_by();
  std::vector<CUmemAccessDesc> changes;
  for (const Device peer : Device::all()) {
    const bool is_wanted = std::ranges::count(peers, peer) > 0;
    if (peer == device_ || is_wanted == (std::ranges::count(before, peer) > 0)) continue;
    if (is_wanted && !peer.can_access_peer(device_)) {
      detail::fail<ValueError>("device {} cannot access the memory of device {}: copy it instead",
                               peer.id(), device_.id());
    }
    changes.push_back({detail::to_native(peer), is_wanted ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                          : CU_MEM_ACCESS_FLAGS_PROT_NONE});
  }
  if (changes.empty()) return;
  pool_->require_handle("peer_accessible_by");
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*detail::primary_context(device_.id())};
  scope.cuda.cuMemPoolSetAccess(handle(), changes.data(), changes.size());
}

}  // namespace cupola
