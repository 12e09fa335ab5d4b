#pragma once

#include <array>
#include <bit>
#include <string>
#include <vector>

#include "ptx/exec/memory.hpp"
#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {

/// Finds races, overruns and undefined reads in one block's shared memory.
///
/// Each access is stamped with a time that ticks at every synchronization. Wherever the order of
/// two accesses is in doubt they count as ordered, so it misses a bug rather than invent one.
class SharedChecker {
 public:
  explicit SharedChecker(Block& block);

  void start();

  // Order between threads. All flags, fences and named barriers count as one object, which a thread
  // releases after its work and acquires before it.

  void order_all() { all_ordered_ = tick(); }
  /// `lanes` are also ordered within their warp.
  void release(const Warp& warp, Mask lanes);
  void acquire(const Warp& warp, Mask lanes);
  void order_lanes(const Warp& warp, Mask lanes);

  /// Whether the block has acquired anything, which other blocks may have released.
  bool has_acquired() const { return has_acquired_; }
  /// The ticks since the block started.
  uint32_t age() const { return now_ - started_; }
  /// Whether what `thread` did at that age is ordered before what `lane` does now.
  bool is_ordered(uint32_t age, unsigned thread, const Warp& warp, unsigned lane) const {
    return happened_before(started_ + age, thread, warp, lane);
  }

  // Accesses. They throw Trap.

  void load(Warp& warp, const Instruction& instruction, const Reach& reach);
  /// It also does the store, since each lane's is judged by the value that it replaces.
  void store(Warp& warp, const Instruction& instruction, const Reach& reach);
  void atomic(Warp& warp, const Instruction& instruction, unsigned lane, const std::byte* memory,
              bool is_counter);
  /// For instructions that move whole rows, whose values are not followed.
  void read_row(Warp& warp, uint32_t site, unsigned lane, const std::byte* memory, size_t size);
  void write_row(const Warp& warp, uint32_t site, unsigned lane, const std::byte* memory,
                 size_t size);
  /// For a write that is ordered by other means: from another block, or by a bulk copy.
  void mark_written(const std::byte* memory, size_t size);

 private:
  enum Kind : uint8_t {
    kPlain,
    kQuiet,     ///< It races with nothing: a flag, or one value that many threads wrote.
    kLockstep,  ///< A volatile write by several lanes at once.
    kCounter,   ///< An atomic addition, which races only with plain accesses.
    kGap,
  };

  struct Stamp {
    uint64_t thread : 10 = 0;
    uint64_t bytes : 4 = 0;  ///< Which of the word's.
    uint64_t kind : 3 = kPlain;
    uint64_t poison : 2 = 0;  ///< 1 for an undefined value, and 2 if that is firm.
    uint64_t site : 20 = 0;
    uint64_t time : 25 = 0;

    /// For a stamp of a warp's first lane and a whole word. One addition is quicker than
    /// bit-fields.
    Stamp of_lane(unsigned lane, unsigned covered) const {
      const Stamp left_out{.bytes = 15 - covered};
      return std::bit_cast<Stamp>(std::bit_cast<uint64_t>(*this) -
                                  std::bit_cast<uint64_t>(left_out) + lane);
    }
  };

  /// The last write and the last read of 4 bytes.
  struct Cell {
    Stamp write;
    Stamp read;
  };

  struct WarpClock {
    std::array<uint32_t, kWarpSize> knows{};     ///< By warp: what it did before then is ordered.
    std::array<uint32_t, kWarpSize> released{};  ///< By lane.
    std::array<uint32_t, kWarpSize> acquired{};
  };

  template <size_t Size>
  void store_elements(Warp& warp, const Instruction& instruction, const Reach& reach);
  uint32_t tick();
  Stamp stamp(const Warp& warp, uint32_t site, Kind kind) const;
  size_t offset_of(const std::byte* memory) const { return memory - memory_; }
  bool is_written(const Cell& cell) const { return cell.write.time >= started_; }
  bool happened_before(uint32_t time, unsigned thread, const Warp& warp, unsigned lane) const;
  bool conflicts(Stamp earlier, Stamp now, const Warp& warp) const;
  void check_read(Warp& warp, size_t word, Stamp now, bool is_volatile, Poison& poison) const;
  bool has_written_neighbour(size_t word) const;
  void check_write(const Warp& warp, size_t word, Stamp now) const;
  [[noreturn]] void report_race(size_t word, Stamp now, const char* doing, Stamp earlier,
                                const char* did) const;

  Block& block_;
  const std::byte* memory_;
  std::vector<Cell> cells_;
  std::vector<WarpClock> clocks_;
  std::array<uint32_t, kWarpSize> released_{};  ///< By warp.
  uint32_t now_ = 0;
  uint32_t started_ = 0;
  uint32_t all_ordered_ = 0;
  bool has_acquired_ = false;
};

}  // namespace cupola::sim::ptx
