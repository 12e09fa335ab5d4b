#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ptx/check/shared_checker.hpp"
#include "ptx/exec/grid.hpp"
#include "ptx/exec/memory.hpp"
#include "ptx/exec/warp.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim::ptx {

class Cluster;

/// The warps, shared memory and barriers of a block. One object runs many blocks in turn.
class Block {
 public:
  /// `kStalled`: it waits for something that only its cluster can do.
  enum class Status { kRunning, kPolling, kStalled, kFinished };

  Block(Grid& grid, MappingCache& mappings, Cluster& cluster, unsigned rank);
  Block(const Block&) = delete;

  void start(Dim3 position);
  /// Gives each warp a turn. A fault goes to the grid, and finishes the block.
  Status run();
  uint64_t take_instruction_count();
  bool has_exited() const { return live_ == 0; }
  /// Fails the launch for a wait that can never end.
  void report_stall();
  /// For what a race may yet explain better. Otherwise it is reported when the block ends.
  void suspect(const Warp& warp, const Trap& trap);

  Grid& grid() { return grid_; }
  MappingCache& mappings() { return mappings_; }
  Cluster& cluster() { return cluster_; }
  unsigned rank() const { return rank_; }
  std::span<Warp> warps() { return warps_; }
  /// Whole 16-byte pieces, though the last may reach past `shared_end`.
  std::span<std::byte> shared() { return shared_; }
  /// The lowest address that the kernel may use.
  uint32_t shared_begin() const { return shared_begin_; }
  uint32_t shared_end() const { return shared_end_; }
  /// Null if checks are off.
  SharedChecker* checker() { return checker_.get(); }
  uint64_t index() const { return index_; }
  const Dim3& position() const { return position_; }
  Dim3 thread_position(const Warp& warp, unsigned lane) const;

  void arrive(Warp& warp, Arrival arrival);
  std::string describe_barrier(uint32_t barrier) const;

  /// Keeps work until a thread waits on the mbarrier at `barrier`, an offset in `shared`.
  void defer(uint32_t barrier, Landing land) { deferred_.emplace_back(barrier, std::move(land)); }
  void land_deferred(uint32_t barrier);

 private:
  /// Like the hardware's, it counts whole warps.
  struct Barrier {
    uint32_t arrived = 0;
    uint32_t expected = 0;  ///< 0 for all that have not exited.
    uint32_t waiting = 0;   ///< A bit for each warp.
    Tally tally;
  };

  uint32_t expected_warps(const Barrier& barrier) const;
  void release_if_complete(Barrier& barrier);
  void report(const Warp& warp, const Trap& trap);
  Fault fault_of(const Warp& warp, const Trap& trap) const;

  Grid& grid_;
  MappingCache& mappings_;
  Cluster& cluster_;
  unsigned rank_;
  uint32_t shared_begin_;
  uint32_t shared_end_;
  std::vector<Warp> warps_;
  std::vector<std::byte> shared_;
  std::unique_ptr<SharedChecker> checker_;
  std::vector<std::pair<uint32_t, Landing>> deferred_;
  std::array<Barrier, kBarriers> barriers_;
  uint32_t live_ = 0;  ///< A bit for each warp.
  uint32_t blocked_ = 0;
  uint64_t index_ = 0;
  Dim3 position_{};
  std::optional<Fault> suspicion_;
};

}  // namespace cupola::sim::ptx
