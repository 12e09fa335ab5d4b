#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include <cupola/checkpoint/parkable_memory_resource.hpp>

#include "checkpoint/pinned_pages.hpp"
#include "checkpoint/segment.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

/// All that is behind a `ParkableMemoryResource`.
class ParkingState final : public Releasable {
 public:
  static std::shared_ptr<ParkingState> make(Device device);
  /// Every one in the process.
  static std::vector<std::shared_ptr<ParkingState>> all();

  explicit ParkingState(Device device);
  bool free() override;
  std::string describe() const override { return "a ParkableMemoryResource"; }

  std::uintptr_t allocate(std::size_t size, const Stream& stream);
  void deallocate(std::uintptr_t address, const Stream& stream);
  void mark_scratch(std::uintptr_t address, bool is_scratch);
  void set_tenant(std::shared_ptr<checkpoint::Tenant> tenant);
  std::shared_ptr<checkpoint::Tenant> tenant() const;

  void park();
  void unpark();
  void reserve_host_memory(std::size_t bytes);
  void trim();
  void release_unused();
  checkpoint::ParkingUsage usage() const;

  const ContextPointer context;
  const Uuid gpu;
  /// Buffers read this without the lock.
  Absence is_parked{"is parked: unpark its memory resource first"};
  std::atomic<bool> is_all_scratch{false};

 private:
  /// A stretch of device memory, and where on the host it waits.
  struct Saved {
    BlockMap::Range range;
    std::uintptr_t host;
  };

  Segment& segment_at(std::uintptr_t address);
  std::uintptr_t allocate_in_new_segment(std::size_t size);
  void drop_empty_segments();
  /// What the tenant needs no copy of, sorted. Called without the lock.
  std::vector<AddressRange> dropped_by_tenant(bool with_unused) const;
  /// The allocated bytes that are to be saved, in order.
  std::vector<AddressRange> kept(const std::vector<AddressRange>& dropped) const;
  void copy_out(const std::vector<AddressRange>& ranges);
  void set_parked(bool parked);

  mutable std::mutex mutex_;
  std::shared_ptr<checkpoint::Tenant> tenant_;
  BlockMap blocks_;
  std::map<std::uintptr_t, Segment> segments_;
  PinnedPages host_;
  std::size_t host_reserved_ = 0;                       ///< What the caller asked to have pinned.
  std::map<std::uintptr_t, std::vector<Saved>> saved_;  ///< By segment, while parked.
};

}  // namespace cupola::detail
