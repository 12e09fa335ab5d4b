#include <sched.h>

#include <algorithm>

#include "core/failure.hpp"
#include "memory/native_location.hpp"

namespace cupola {

Host::Host(int numa_id) : numa_id_(numa_id) {
  if (numa_id < 0) detail::fail<ValueError>("numa_id must be >= 0, got {}", numa_id);
}

// A system without NUMA says -1, and its one node is then called 0.
Host nearest_host(Device device) { return Host{std::max(device.properties().host_numa_id(), 0)}; }

namespace detail {

CUmemLocation to_native(const std::optional<Location>& location) {
  if (!location) return {};
  if (const auto* device = std::get_if<Device>(&*location)) {
    return {CU_MEM_LOCATION_TYPE_DEVICE, device->id()};
  }
  const auto& host = std::get<Host>(*location);
  if (host.numa_id()) return {CU_MEM_LOCATION_TYPE_HOST_NUMA, *host.numa_id()};
  return {
      host.is_numa_current() ? CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT : CU_MEM_LOCATION_TYPE_HOST,
      0};
}

std::optional<Location> from_native(CUmemLocation location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE: return Device{location.id};
    case CU_MEM_LOCATION_TYPE_HOST: return Host{};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA: return Host{location.id};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT: return Host::numa_current();
    default: return std::nullopt;
  }
}

CUmemLocation fixed_location(CUmemLocation location) {
  if (location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT) return location;
  unsigned node = 0;
  if (getcpu(nullptr, &node) != 0) node = 0;
  return {CU_MEM_LOCATION_TYPE_HOST_NUMA, static_cast<int>(node)};
}

CUmemLocation pinned_location(CUmemLocation location) {
  if (location.type == CU_MEM_LOCATION_TYPE_HOST && driver().version < 13000)
    location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
  return fixed_location(location);
}

}  // namespace detail
}  // namespace cupola
