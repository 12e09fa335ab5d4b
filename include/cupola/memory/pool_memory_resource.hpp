#pragma once

#include <cupola/memory/buffer.hpp>
#include <cupola/memory/ipc.hpp>

struct CUmemPoolHandle_st;

namespace cupola {

namespace detail {
struct PoolState;
}

/// A pool's settings and figures at one moment. Sizes are in bytes.
struct PoolAttributes {
  bool reuse_follow_event_dependencies = false;
  bool reuse_allow_opportunistic = false;
  bool reuse_allow_internal_dependencies = false;
  /// How much the pool keeps for reuse at a sync.
  std::uint64_t release_threshold = 0;
  std::uint64_t reserved_mem_current = 0;
  std::uint64_t reserved_mem_high = 0;
  std::uint64_t used_mem_current = 0;
  std::uint64_t used_mem_high = 0;
};

/// What the device, pinned and managed resources have in common: a stream-ordered driver pool.
///
/// To share buffers, make a pool with `ipc_enabled`, send its `allocation_handle` once, and then a
/// descriptor for each buffer. A buffer must stay open until every importer has freed it.
class PoolMemoryResource : public MemoryResource {
 public:
  CUmemPoolHandle_st* handle() const noexcept;
  /// False for the driver's own pools, which are never destroyed.
  bool is_handle_owned() const noexcept;
  PoolAttributes attributes() const;
  /// Gives unused memory back, down to `min_bytes_to_keep`. Freed memory counts after a sync.
  void trim(std::size_t min_bytes_to_keep = 0);

  bool is_ipc_enabled() const noexcept;
  /// Whether it stands for another process's pool. Such a one only imports.
  bool is_mapped() const noexcept;
  /// What a shared pool is called in every process; none for one imported without it.
  std::optional<Uuid> uuid() const;
  /// From now on, `from_registry` finds a pool of this process's own too.
  IPCAllocationHandle allocation_handle();

  /// The live pool of that name, mapped or this process's own; null if there is none.
  static std::shared_ptr<PoolMemoryResource> from_registry(const Uuid& uuid);
  /// Gives a mapped pool its name. If another already has it, that one is returned.
  std::shared_ptr<PoolMemoryResource> register_as(const Uuid& uuid);

  /// Describes one of this pool's buffers, or a slice of one.
  IPCBufferDescriptor export_buffer(const Buffer& buffer);
  /// The memory may be used once its allocation has run in the exporter's stream, and is freed in
  /// `stream`'s order. The exporter itself gets another reference to its buffer.
  Buffer import_buffer(const IPCBufferDescriptor& descriptor, const Stream& stream);

  std::uintptr_t allocate_address(std::size_t size, const Stream& stream) override;
  void deallocate(std::uintptr_t address, std::size_t size, const Stream& stream) override;
  bool is_device_accessible() const override { return true; }

 protected:
  explicit PoolMemoryResource(std::shared_ptr<detail::PoolState> pool) : pool_(std::move(pool)) {}

  std::shared_ptr<detail::PoolState> pool_;
};

}  // namespace cupola
