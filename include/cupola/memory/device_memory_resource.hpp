#pragma once

#include <span>
#include <vector>

#include <cupola/memory/pool_memory_resource.hpp>

namespace cupola {

struct DeviceMemoryResourceOptions {
  /// Lets other processes map the pool and its buffers.
  bool ipc_enabled = false;
  /// In bytes, which the driver rounds up; 0 leaves the limit to it.
  std::size_t max_size = 0;
};

/// Stream-ordered device memory from a pool.
class DeviceMemoryResource : public PoolMemoryResource {
 public:
  /// Uses the device's current pool. Unless someone has set a release threshold on it, it is told
  /// to keep freed memory for reuse.
  explicit DeviceMemoryResource(Device device);
  /// Makes a pool of its own, which gives freed memory back at each sync.
  DeviceMemoryResource(Device device, DeviceMemoryResourceOptions options);

  /// Maps another process's pool for use on `device`, unless it is mapped already.
  static std::shared_ptr<DeviceMemoryResource> from_allocation_handle(
      Device device, const IPCAllocationHandle& handle);

  /// The other devices whose kernels may use the pool's buffers, old and new.
  std::vector<Device> peer_accessible_by() const;
  /// Takes access from the peers that are not listed. The pool's own device always has it.
  void set_peer_accessible_by(std::span<const Device> peers);

  bool is_host_accessible() const override { return false; }
  int device_id() const override { return device_.id(); }

 private:
  DeviceMemoryResource(Device device, const IPCAllocationHandle& handle);

  Device device_;
};

}  // namespace cupola
