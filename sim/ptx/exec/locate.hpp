#pragma once

// Finds where a warp's addresses lead. It is inline, so that each load and store gets code for its
// own size and for the host's vectors.

#include <cstring>

#include "ptx/exec/cluster.hpp"
#include "ptx/exec/memory.hpp"

namespace cupola::sim::ptx {

/// The memory around an address, in the addresses of its own space.
struct Extent {
  uint64_t begin = 0;
  uint64_t size = 0;
  std::byte* host = nullptr;
  uint64_t lane_stride = 0;
  bool writable = true;
  Block* block = nullptr;
  UsedMapping* mapping = nullptr;
};

[[gnu::always_inline]] inline Extent extent_around(Warp& warp, Space space, uint64_t address) {
  Block& block = warp.block();
  if (space == Space::kShared) {
    const uint32_t begin = block.shared_begin();
    const uint64_t rank = address >> kRankShift;
    if (rank == 0 || rank > block.cluster().size()) [[likely]] {
      return {begin, block.shared_end() - begin, block.shared().data() + begin, 0, true, &block};
    }
    Block& owner = block.cluster().block(rank - 1);
    const uint32_t size = owner.has_exited() ? 0 : owner.shared_end() - begin;
    return {(rank << kRankShift) + begin, size, owner.shared().data() + begin, 0, true, &owner};
  }
  if (space == Space::kLocal) {
    return {0, warp.frame().top, warp.stack().of(0), warp.stack().stride()};
  }
  Grid& grid = block.grid();
  if (space == Space::kParam) {
    return {kKernelParamBase, grid.parameters.size(), grid.parameters.data(), 0, false};
  }
  if (address >= Grid::kWorkspaceAddress && grid.launch.cooperative) {
    return {Grid::kWorkspaceAddress, sizeof grid.workspace,
            reinterpret_cast<std::byte*>(grid.workspace.data())};
  }
  UsedMapping* mapping = block.mappings().find(address);
  if (mapping == nullptr) return {};
  return {mapping->address, mapping->size, mapping->host, 0, mapping->writable, nullptr, mapping};
}

/// An address within its own space, which is never generic.
struct OwnAddress {
  OwnAddress(Space named, uint64_t address)
      : space(named == Space::kGeneric ? space_of(address) : named),
        value(named == Space::kGeneric ? address - window_of(space) : address) {
    if (space == Space::kParam && value < kKernelParamBase) space = Space::kLocal;
  }

  Space space;
  uint64_t value;
};

enum class BadAccess : uint8_t { kMisaligned, kOutside, kAtomicOnLocal, kReadOnly };

/// Throws the Trap that describes it.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_access(Warp& warp, BadAccess problem,
                                                          Space space, Access access, unsigned size,
                                                          unsigned lane, uint64_t address);

/// Fills `region` in place: copying a result that was just written stalls the processor.
[[gnu::always_inline]] inline void find_region(Warp& warp, Space space, Access access,
                                               unsigned size, unsigned lane, uint64_t address,
                                               Region& region) {
  const auto require = [&](bool holds, BadAccess problem) {
    if (!holds) refuse_access(warp, problem, space, access, size, lane, address);
  };
  require((address & (size - 1)) == 0, BadAccess::kMisaligned);
  const OwnAddress own{space, address};
  const Extent extent = extent_around(warp, own.space, own.value);
  // The compiler widens reads of shared memory, even past the end of an array, and a GPU allows it.
  const bool may_overhang = own.space == Space::kShared && access == Access::kRead && size <= 16;
  const uint64_t needed = may_overhang ? 1 : size;
  require(extent.size >= needed && own.value - extent.begin <= extent.size - needed,
          BadAccess::kOutside);
  require(access != Access::kAtomic || own.space != Space::kLocal, BadAccess::kAtomicOnLocal);
  require(access == Access::kRead || extent.writable, BadAccess::kReadOnly);
  region = {extent.begin + (address - own.value),
            extent.size - needed + 1,
            extent.host,
            extent.lane_stride,
            own.space,
            extent.block,
            extent.mapping};
}

/// Four lanes of a register.
using Quad = uint64_t __attribute__((vector_size(32)));

namespace detail {

inline uint64_t any_bits(const Quad& quad) {
  const auto pair =
      __builtin_shufflevector(quad, quad, 0, 1) | __builtin_shufflevector(quad, quad, 2, 3);
  return pair[0] | pair[1];
}

/// Fills `reach.offsets`, and returns their pattern, whether or not they lie in the region.
template <uint64_t Size>
[[gnu::always_inline]] inline Pattern find_offsets(const Addresses& addresses, Reach& reach) {
  static_assert(kRunLanes == 8);
  constexpr Quad kSteps{0, Size, 2 * Size, 3 * Size};
  const uint64_t begin = reach.region.begin;
  Quad unequal{};
  Quad apart{};
#pragma GCC unroll 4
  for (unsigned lane = 0; lane < kWarpSize; lane += kRunLanes) {
    Quad low;
    Quad high;
    addresses.read(lane, low);
    addresses.read(lane + 4, high);
    const Quad first = __builtin_shufflevector(low, low, 0, 0, 0, 0);
    unequal |= (low - first) | (high - first);
    apart |= ((low - first) ^ kSteps) | ((high - first) ^ (kSteps + 4 * Size));
    low -= begin;
    high -= begin;
    std::memcpy(&reach.offsets[lane], &low, sizeof low);
    std::memcpy(&reach.offsets[lane + 4], &high, sizeof high);
  }
  if (any_bits(apart) == 0) return Pattern::kConsecutive;
  return any_bits(unequal) == 0 ? Pattern::kRepeated : Pattern::kScattered;
}

/// Whether every `Stride`th offset, and `length` bytes further, is surely aligned and in the
/// region.
template <uint64_t Size, unsigned Stride>
[[gnu::always_inline]] inline bool are_valid(const Reach& reach, uint64_t length) {
  const uint64_t last = reach.region.starts - 1 - length;
  // An offset outside the region sets the top bit of one of these.
  uint64_t offsets = 0;
  uint64_t room = last;
#pragma GCC unroll 4
  for (unsigned lane = 0; lane < kWarpSize; lane += Stride) {
    offsets |= reach.offsets[lane];
    room |= last - reach.offsets[lane];
  }
  return (offsets | room) >> 63 == 0 && (offsets | reach.region.begin) % Size == 0;
}

}  // namespace detail

/// Finds the first of `lanes`, and all others that share its region. Throws Trap if the first has a
/// bad address.
template <uint64_t Size>
[[gnu::always_inline]] inline void locate(Warp& warp, Space space, Access access, Mask lanes,
                                          const Addresses& addresses, Reach& reach) {
  const unsigned first = first_lane(lanes);
  find_region(warp, space, access, Size, first, addresses[first], reach.region);
  reach.lanes = lanes;
  reach.pattern = detail::find_offsets<Size>(addresses, reach);
  if (reach.pattern != Pattern::kScattered && lanes == kAllLanes && reach.region.lane_stride == 0) {
    const uint64_t length = reach.pattern == Pattern::kConsecutive ? (kRunLanes - 1) * Size : 0;
    if (detail::are_valid<Size, kRunLanes>(reach, length)) return;
  }
  reach.pattern = Pattern::kScattered;
  if (detail::are_valid<Size, 1>(reach, 0)) return;
  for (const unsigned lane : Lanes{lanes}) {
    if (reach.offsets[lane] >= reach.region.starts || addresses[lane] % Size != 0) {
      reach.lanes &= ~lane_bit(lane);
    }
  }
}

}  // namespace cupola::sim::ptx
