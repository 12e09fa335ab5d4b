#pragma once

#include <cupola/memory/pool_memory_resource.hpp>

namespace cupola {

struct PinnedMemoryResourceOptions {
  /// Lets other processes map the pool and its buffers.
  bool ipc_enabled = false;
  /// In bytes, which the driver rounds up; 0 leaves the limit to it.
  std::size_t max_size = 0;
  /// By default the system chooses, but a shared pool is on the node of the current device.
  std::optional<int> numa_id{};
};

/// Page-locked host memory from a pool, open to every device. Freeing it does not wait; instead
/// `Buffer::host_bytes` and DLPack wait for the work that is queued on it.
class PinnedMemoryResource : public PoolMemoryResource {
 public:
  /// Uses the host's current pool.
  PinnedMemoryResource();
  /// Makes a pool of its own.
  explicit PinnedMemoryResource(PinnedMemoryResourceOptions options);

  /// Maps another process's pool, unless it is mapped already.
  static std::shared_ptr<PinnedMemoryResource> from_allocation_handle(
      const IPCAllocationHandle& handle);

  /// -1 if the system chooses, and for a mapped pool.
  int numa_id() const noexcept;
  Buffer allocate(std::size_t size, const Stream& stream) override;

  /// Throws if `device` cannot use the pool's buffers.
  void allow_access(Device device);

  bool is_host_accessible() const override { return true; }
  int device_id() const override { return -1; }

 private:
  explicit PinnedMemoryResource(const IPCAllocationHandle& handle);
};

}  // namespace cupola
