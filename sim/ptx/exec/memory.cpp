#include "ptx/exec/memory.hpp"

#include <fmt/core.h>

#include "ptx/exec/cluster.hpp"
#include "ptx/exec/trap.hpp"
#include "ptx/exec/warp.hpp"

namespace cupola::sim::ptx {
namespace {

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
  Grid& grid = block.grid();
  switch (space) {
    case Space::kShared: {
      const uint32_t begin = grid.program.uses_reserved_shared ? 0 : kSharedBase;
      const uint64_t rank = address >> kRankShift;
      Block& owner = rank - 1 < block.cluster().size() ? block.cluster().block(rank - 1) : block;
      const uint64_t base = rank - 1 < block.cluster().size() ? rank << kRankShift : 0;
      const uint32_t size = owner.has_exited() ? 0 : owner.shared_end() - begin;
      return {base + begin, size, owner.shared().data() + begin, 0, true, &owner};
    }
    case Space::kLocal: return {0, warp.frame().top, warp.stack().of(0), warp.stack().stride()};
    case Space::kParam:
      return {kKernelParamBase, grid.parameters.size(), grid.parameters.data(), 0, false};
    default:
      if (address >= Grid::kWorkspaceAddress && grid.launch.cooperative) {
        return {Grid::kWorkspaceAddress, sizeof grid.workspace,
                reinterpret_cast<std::byte*>(grid.workspace.data())};
      }
      UsedMapping* mapping = block.mappings().find(address);
      if (mapping == nullptr) return {};
      return {mapping->address,  mapping->size, mapping->host, 0,
              mapping->writable, nullptr,       mapping};
  }
}

std::string describe_place(Warp& warp, Space space, uint64_t address, const Extent& extent) {
  const auto within = [&](std::string_view what, uint64_t base) {
    return fmt::format("offset {} of the {} bytes of {}", static_cast<int64_t>(address - base),
                       extent.begin + extent.size - base, what);
  };
  switch (space) {
    case Space::kShared:
      if (extent.block->has_exited()) {
        return fmt::format("the shared memory of block {} of the cluster, which has exited",
                           extent.block->rank());
      }
      return within("the block's shared memory",
                    (extent.begin & ~low_bits(kRankShift)) + kSharedBase);
    case Space::kLocal: return within("the thread's local memory", 0);
    case Space::kParam: return within("the kernel's parameters", kKernelParamBase);
    default: return warp.block().grid().environment.describe(address);
  }
}

[[gnu::cold]] Trap access_trap(Fault::Kind kind, std::string_view problem, unsigned size,
                               Access access, unsigned lane, uint64_t address,
                               const std::string& place) {
  constexpr std::array kNames{"read", "write", "atomic operation"};
  return {kind, lane,
          fmt::format("{} {}-byte {} at {:#x}: {}", problem, size, kNames[static_cast<int>(access)],
                      address, place),
          address};
}

}  // namespace

UsedMapping* MappingCache::find(uint64_t address) {
  if (const uint32_t frees = grid_.frees.load(std::memory_order_acquire); frees != frees_seen_) {
    flush();
    entries_ = {};
    frees_seen_ = frees;
  }
  for (UsedMapping& entry : entries_) {
    if (address - entry.address < entry.size) return &entry;
  }
  std::optional<Mapping> found = grid_.environment.find(address);
  if (!found) return nullptr;
  UsedMapping& victim = entries_[next_victim_++ % entries_.size()];
  if (!victim.spans.empty()) grid_.add_spans(victim.spans);
  return &(victim = {std::move(*found)});
}

void MappingCache::flush() {
  for (UsedMapping& entry : entries_) {
    if (!entry.spans.empty()) grid_.add_spans(std::exchange(entry.spans, {}));
  }
}

std::byte* Accessor::range(unsigned lane, uint64_t address, uint64_t bytes) {
  std::byte* first = at(lane, address);
  const uint64_t size = region_.block != nullptr ? region_.block->shared().data() +
                                                       region_.block->shared_end() - region_.host
                                                 : region_.starts + size_ - 1;
  const uint64_t room = size - (address - region_.begin);
  if (bytes <= room) return first;
  resolve(lane, address + room / size_ * size_, region_);
  throw Trap{Fault::Kind::kIllegalAddress, lane,
             fmt::format("{} bytes from {:#x} run past the end of their memory", bytes, address),
             address};
}

void Accessor::locate(Mask lanes, Addresses addresses, Reach& reach) const {
  resolve(first_lane(lanes), addresses[first_lane(lanes)], reach.region);
  const Region& region = reach.region;
  // Checks the whole warp without a branch. An offset outside the region sets the top bit.
  const uint64_t begin = region.begin;
  const uint64_t last = region.starts - 1;
  const uint64_t size = size_;
  uint64_t* __restrict offsets = reach.offsets.data();
  uint64_t outside = 0;
  uint64_t low = 0;
  uint64_t apart = 0;
  uint64_t next = addresses[0];
  for (unsigned lane = 0; lane < kWarpSize; ++lane, next += size) {
    const uint64_t address = addresses[lane];
    const uint64_t offset = offsets[lane] = address - begin;
    outside |= offset | (last - offset);
    low |= address;
    apart |= address ^ next;
  }
  reach.lanes = lanes;
  if (outside >> 63 != 0 || (low & (size - 1)) != 0) {
    for (const unsigned lane : Lanes{lanes}) {
      if (offsets[lane] > last || (addresses[lane] & (size - 1)) != 0)
        reach.lanes &= ~lane_bit(lane);
    }
  }
  reach.is_contiguous = reach.lanes == kAllLanes && apart == 0 && region.lane_stride == 0;
}

void Accessor::resolve(unsigned lane, uint64_t address, Region& region) const {
  Warp& warp = warp_;
  const Access access = access_;
  const unsigned size = size_;
  Space space = space_;
  uint64_t window = 0;
  if (space == Space::kGeneric) {
    space = space_of(address);
    window = window_of(space);
  }
  const uint64_t own = address - window;
  if (space == Space::kParam && own < kKernelParamBase) space = Space::kLocal;
  const Extent extent = extent_around(warp, space, own);

  const auto trap = [&](Fault::Kind kind, std::string_view problem) {
    return access_trap(kind, problem, size, access, lane, address,
                       describe_place(warp, space, own, extent));
  };
  if ((address & (size - 1)) != 0) throw trap(Fault::Kind::kMisalignedAddress, "misaligned");
  // The compiler widens reads of shared memory, even past the end of an array, and a GPU allows it.
  const bool may_overhang = space == Space::kShared && access == Access::kRead && size <= 16;
  const uint64_t needed = may_overhang ? 1 : size;
  if (extent.size < needed || own - extent.begin > extent.size - needed) {
    throw trap(Fault::Kind::kIllegalAddress, "invalid");
  }
  if (access == Access::kAtomic && space == Space::kLocal) {
    throw trap(Fault::Kind::kInvalidAddressSpace, "local memory allows no");
  }
  if (access != Access::kRead && !extent.writable) {
    throw trap(Fault::Kind::kIllegalAddress, "read-only memory allows no");
  }
  region = {extent.begin + window,
            extent.size - needed + 1,
            extent.host,
            extent.lane_stride,
            space,
            extent.block,
            extent.mapping};
}

}  // namespace cupola::sim::ptx
