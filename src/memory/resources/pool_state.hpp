#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include <cupola/memory/pool_memory_resource.hpp>

#include "core/failure.hpp"
#include "device/stream_state.hpp"

namespace cupola::detail {

struct BufferState;

/// An allocation that this process has exported or imported.
struct SharedAllocation {
  using Name = decltype(IPCBufferDescriptor::allocation);

  Name name{};
  /// In the exporter.
  std::weak_ptr<BufferState> buffer;
  /// In an importer. The driver's first free would end every import, so only the last is passed on,
  /// behind the work of the others.
  std::size_t imports = 0;
  std::vector<Event> earlier_frees;
};

struct PoolState final : Releasable {
  bool free() override;
  std::string describe() const override;

  /// Gives `device` access to read and write, unless this has done so before.
  void open_to(int device);
  void open_to_all();
  /// Throws if a mapped pool was taken for the other kind.
  void require_kind(bool is_on_host) const;
  /// Accounts for a free in a shared pool. False if the allocation is still in use.
  bool note_shared_free(std::uintptr_t address, const Stream& stream);
  /// Follows the driver's free of an import.
  void note_queued_free(const Stream& stream);

  /// Throws `UnavailableError` for `feature` if there is no `handle`.
  void require_handle(const char* feature) const;

  /// Null where the driver or the device has no such pools. Each buffer is then an allocation of
  /// its own, and freeing it waits for its stream.
  CUmemoryPool handle = nullptr;
  CUmemAllocationType type = CU_MEM_ALLOCATION_TYPE_PINNED;
  CUmemLocation location{};
  bool is_owned = false;
  bool is_mapped = false;
  /// A pool on the host starts out closed to every device.
  bool opens_on_use = false;
  std::atomic<std::uint64_t> open_devices{0};

  /// Set for a shared pool.
  std::optional<IPCAllocationHandle> shareable;
  /// Guards the rest.
  std::mutex mutex;
  std::optional<Uuid> uuid;
  /// From its import, or from its first buffer's export.
  Owner mark_of_sharing;
  std::map<std::uintptr_t, SharedAllocation> shared;
  std::map<SharedAllocation::Name, std::uintptr_t> shared_addresses;
  /// Destroying a mapped pool before its frees have run leaks one of the driver's descriptors.
  std::vector<Event> queued_frees;
};

using PoolPointer = std::shared_ptr<PoolState>;

/// Throws `UnavailableError` for `feature` if the device has no pools, as some virtual GPUs.
void require_pools(Device device, const char* feature);

/// The subject of the error for an allocation that found no room.
std::string describe_shortage(const PoolState& pool, std::size_t size);

/// For a `PoolState` with no handle.
std::uintptr_t allocate_unpooled(const PoolState& pool, std::size_t size, const Stream& stream);
void free_unpooled(const PoolState& pool, std::uintptr_t address, const Stream& stream);

PoolPointer current_pool(CUmemAllocationType type, CUmemLocation location);
PoolPointer create_pool(CUmemAllocationType type, CUmemLocation location, bool ipc_enabled = false,
                        std::size_t max_size = 0);
PoolPointer import_pool(CUmemLocation location, const IPCAllocationHandle& handle);

/// The mapped pool of that name, or null.
std::shared_ptr<PoolMemoryResource> find_mapped_pool(const Uuid& uuid);

/// The registered pool that `handle` stands for; failing that, the one that `import` makes.
template <class Resource, class Import>
std::shared_ptr<Resource> map_pool_once(const IPCAllocationHandle& handle, Import import) {
  const std::optional<Uuid> uuid = handle.uuid();
  std::shared_ptr<PoolMemoryResource> pool = uuid ? find_mapped_pool(*uuid) : nullptr;
  if (!pool) pool = import();
  if (uuid) pool = pool->register_as(*uuid);
  auto typed = std::dynamic_pointer_cast<Resource>(pool);
  if (!typed) fail<TypeError>("pool {} is already mapped as another kind of memory", uuid->str());
  return typed;
}

}  // namespace cupola::detail
