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

/// Page-locked host memory from a pool. Freeing it does not wait, but like any stream-ordered
/// memory it is there only once the stream has reached the allocation: sync before the host's
/// first use.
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
  /// Lets kernels of `device` use the pool's buffers. Allocating on one of its streams does too.
  void allow_access(Device device);

  bool is_host_accessible() const override { return true; }
  int device_id() const override { return -1; }

 private:
  explicit PinnedMemoryResource(const IPCAllocationHandle& handle);
};

}  // namespace cupola
