#pragma once

#include <array>
#include <map>
#include <optional>

#include "driver/core/device.hpp"
#include "driver/core/registry.hpp"
#include "driver/memory/address_space.hpp"
#include "driver/memory/shared_file.hpp"

namespace cupola::sim {

/// A number of bytes, and the most that it has been.
struct Gauge {
  uint64_t now = 0;
  uint64_t high = 0;

  void set(uint64_t bytes) {
    now = bytes;
    if (bytes > high) high = bytes;
  }

  void reset_high(uint64_t value) {
    require(value == 0, "a high watermark can only be set to 0");
    high = now;
  }
};

/// A pool only keeps the books: each of its allocations has storage and addresses of its own.
struct Pool {
  static constexpr const char* kKind = "memory pool";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_VALUE;

  CUmemoryPool handle = nullptr;
  Placement placement = Placement::kDevice;
  Device* device = nullptr;  ///< Null for a pool on the host.
  bool is_default = false;
  unsigned handle_types = 0;
  uint64_t max_size = 0;

  std::shared_ptr<SharedFile> file;  ///< The storage of one that has a handle type.
  uint64_t file_end = SharedFile::kBlock;
  bool is_exported = false;
  bool is_imported = false;
  std::map<uint64_t, std::weak_ptr<Allocation>> imported;  ///< By their place in the file.
  std::optional<uint64_t> waits_at_last_free;

  uint64_t release_threshold = 0;
  std::array<int, 3> reuse_policies{1, 1, 1};
  std::map<CUdevice, CUmemAccess_flags> granted;
  Gauge used;
  Gauge reserved;

  CUmemAccess_flags access(CUdevice ordinal) const;
  /// Counts `size` more bytes as used, reserving them first; refuses if there is no room.
  void take(uint64_t size);
  void give_back(uint64_t size);
  /// Returns unused memory to the device, keeping at least `bytes` reserved.
  void trim(uint64_t bytes);
};

/// Where memory with these properties lives; refuses properties that name no such place.
Pool describe_pool(const CUmemPoolProps& props);

/// Trims the device's pools if `size` bytes are not free, and refuses if that is not enough.
void make_room(Device& device, uint64_t size);
/// A free that was queued on a stream has run.
void note_ordered_free(Pool& pool);
/// What a synchronisation does: trims each pool to its release threshold.
void release_idle_pool_memory();

std::shared_ptr<Pool> current_pool(Device& device);

/// `give_storage` for a pool that has a file.
void give_shared_storage(Allocation& allocation);

/// cuMemFree of memory from a pool.
void free_to_pool_now(const AllocationPtr& allocation);

}  // namespace cupola::sim
