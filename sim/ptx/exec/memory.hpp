#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ptx/exec/grid.hpp"
#include "ptx/exec/lanes.hpp"

namespace cupola::sim::ptx {

class Block;

/// An allocation, and what one host thread's checks know of it.
struct UsedMapping : Mapping {
  std::vector<Span> spans;
  uint64_t* rewriters = nullptr;
};

/// The allocations that one host thread used last.
class MappingCache {
 public:
  explicit MappingCache(Grid& grid) : grid_(grid) {}

  /// Valid until the next call; null if no allocation holds `address`.
  UsedMapping* find(uint64_t address) {
    if (grid_.frees.load(std::memory_order_acquire) == frees_seen_) [[likely]] {
      for (UsedMapping& entry : entries_) {
        if (address - entry.address < entry.size) return &entry;
      }
    }
    return fetch(address);
  }
  /// Hands the spans to the grid.
  void flush();

 private:
  [[gnu::noinline]] UsedMapping* fetch(uint64_t address);

  Grid& grid_;
  std::array<UsedMapping, 16> entries_;
  size_t next_victim_ = 0;
  uint32_t frees_seen_ = 0;
};

enum class Access : uint8_t { kRead, kWrite, kAtomic };

/// The memory around an address.
struct Region {
  uint64_t begin = 0;
  uint64_t starts = 0;  ///< How many addresses from `begin` leave room for the access.
  std::byte* host = nullptr;
  uint64_t lane_stride = 0;
  Space space = Space::kGlobal;
  Block* block = nullptr;          ///< For shared memory.
  UsedMapping* mapping = nullptr;  ///< For an allocation.
};

/// A warp is taken in runs of so many lanes, since a block's rows are often shorter than a warp.
inline constexpr unsigned kRunLanes = 8;

/// How the addresses of a whole warp lie within every run. One run may be anywhere from the next.
enum class Pattern : uint8_t {
  kScattered,    ///< Also for part of a warp, and for local memory.
  kRepeated,     ///< One address.
  kConsecutive,  ///< Each just after the one before.
};

/// Where some lanes of a warp go within one region.
struct Reach {
  Region region;
  Mask lanes = 0;
  Pattern pattern = Pattern::kScattered;
  alignas(32) std::array<uint64_t, kWarpSize> offsets;

  /// Whether the accesses of all lanes, each of `size` bytes, make one piece.
  bool is_contiguous(uint64_t size) const {
    bool joined = pattern == Pattern::kConsecutive;
    for (unsigned lane = kRunLanes; lane < kWarpSize; lane += kRunLanes) {
      joined &= offsets[lane] == offsets[0] + lane * size;
    }
    return joined;
  }

  std::byte* of(unsigned lane) const {
    return region.host + lane * region.lane_stride + offsets[lane];
  }

  /// Calls `visit(lane, memory)` for each of `lanes`.
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    if (lanes != kAllLanes || region.lane_stride != 0) {
      for (const unsigned lane : Lanes{lanes}) visit(lane, of(lane));
      return;
    }
    std::byte* const host = region.host;
#pragma GCC unroll 8
    for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane, host + offsets[lane]);
  }
};

/// The address that an instruction reaches in each lane.
class Addresses {
 public:
  Addresses(const uint64_t* base, const Instruction& instruction)
      : base_(base),
        offset_(instruction.immediate),
        mask_(low_bits(instruction.modes.short_address ? 32 : 64)) {}

  uint64_t operator[](unsigned lane) const { return (base_[lane] + offset_) & mask_; }
  /// The registers, before the offset is added and the bits outside `mask` are dropped.
  const uint64_t* bases() const { return base_; }
  uint64_t offset() const { return offset_; }
  uint64_t mask() const { return mask_; }

 private:
  const uint64_t* base_;
  uint64_t offset_;
  uint64_t mask_;
};

/// Checks and translates accesses of one size and kind. It remembers the last region, which the
/// other lanes nearly always share. Each function throws Trap for a bad address.
class Accessor {
 public:
  /// `size` is a power of two.
  Accessor(Warp& warp, Space space, Access access, unsigned size)
      : warp_(warp), space_(space), access_(access), size_(size) {}

  std::byte* at(unsigned lane, uint64_t address) {
    if (address - region_.begin >= region_.starts || (address & (size_ - 1)) != 0) [[unlikely]] {
      resolve(lane, address);
    }
    return region_.host + lane * region_.lane_stride + (address - region_.begin);
  }

  /// The same for `bytes` in a row, a multiple of the size.
  std::byte* range(unsigned lane, uint64_t address, uint64_t bytes);

  /// That of the last address.
  const Region& region() const { return region_; }

 private:
  void resolve(unsigned lane, uint64_t address);

  Warp& warp_;
  Space space_;
  Access access_;
  unsigned size_;
  Region region_;
};

/// Where `space` starts among generic addresses.
constexpr uint64_t window_of(Space space) {
  switch (space) {
    case Space::kShared: return kSharedWindow;
    case Space::kLocal: return kLocalWindow;
    case Space::kParam: return kParamWindow;
    default: return 0;
  }
}

/// The space of a generic address. Constants count as global.
constexpr Space space_of(uint64_t address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParam}) {
    if (address - window_of(space) < kWindowSize) return space;
  }
  return Space::kGlobal;
}

}  // namespace cupola::sim::ptx
