#pragma once

// Finds where a warp's addresses lead. It is inline, so that each load and store gets code for its
// own size and for the host's vectors.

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

/// Finds the first of `lanes`, and all others that share its region. Throws Trap if the first has a
/// bad address.
template <uint64_t Size>
[[gnu::always_inline]] inline void locate(Warp& warp, Space space, Access access, Mask lanes,
                                          Addresses addresses, Reach& reach) {
  const unsigned first = first_lane(lanes);
  find_region(warp, space, access, Size, first, addresses[first], reach.region);
  // Checks the whole warp without a branch. An offset outside the region sets the top bit.
  const uint64_t begin = reach.region.begin;
  const uint64_t last = reach.region.starts - 1;
  uint64_t* __restrict offsets = reach.offsets.data();
  uint64_t outside = 0;
  uint64_t low = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t address = addresses[lane];
    const uint64_t offset = offsets[lane] = address - begin;
    outside |= offset | (last - offset);
    low |= address;
  }
  reach.lanes = lanes;
  if (outside >> 63 == 0 && low % Size == 0) return;
  for (const unsigned lane : Lanes{lanes}) {
    if (offsets[lane] > last || addresses[lane] % Size != 0) reach.lanes &= ~lane_bit(lane);
  }
}

}  // namespace cupola::sim::ptx
