#pragma once

// The common case of a load or store: a whole warp, whose addresses follow a `Pattern`. Then only
// the first address of each run needs a check.

#include "ptx/exec/locate.hpp"

namespace cupola::sim::ptx {

/// Four lanes of a register.
using Quad = uint64_t __attribute__((vector_size(32), may_alias));

/// Where the runs of a warp go within one region, for accesses of `Size` bytes.
template <uint64_t Size>
class Runs {
 public:
  /// False if the access is not of this kind, or if a lane other than the first has a bad address.
  /// Throws Trap if the first has one.
  [[gnu::always_inline]] bool locate(Warp& warp, Space space, Access access, Addresses addresses) {
    if (warp.active() != kAllLanes || space == Space::kLocal) return false;
    step_ = (addresses.bases()[1] - addresses.bases()[0]) & addresses.mask();
    if (step_ != 0 && step_ != Size) return false;
    find_region(warp, space, access, Size, 0, addresses[0], region_);
    if (region_.lane_stride != 0) return false;

    // Whatever is wrong sets a bit of `astray`, so that one branch judges the whole warp.
    const uint64_t* bases = addresses.bases();
    const auto* quads = reinterpret_cast<const Quad*>(bases);
    const Quad low_steps = kSteps[step_ != 0][0];
    const Quad high_steps = kSteps[step_ != 0][1];
    Quad astray{};
#pragma GCC unroll 4
    for (unsigned run = 0; run < kRuns; ++run) {
      astray |= (quads[2 * run] - low_steps) ^ bases[run * kRunLanes];
      astray |= (quads[2 * run + 1] - high_steps) ^ bases[run * kRunLanes];
    }
    const Quad heads{bases[0], bases[kRunLanes], bases[2 * kRunLanes], bases[3 * kRunLanes]};
    const Quad starts = (heads + addresses.offset()) & addresses.mask();
    const Quad offsets = starts - region_.begin;
    // An offset outside the region sets the top bit of one of the two.
    const Quad room = region_.starts - 1 - (kRunLanes - 1) * step_ - offsets;
    astray = (astray & addresses.mask()) | (offsets | room) >> 63 | (starts & (Size - 1));
    offsets_ = offsets;
    const auto pair = __builtin_shufflevector(astray, astray, 0, 1) |
                      __builtin_shufflevector(astray, astray, 2, 3);
    return (pair[0] | pair[1]) == 0;
  }

  Pattern pattern() const { return step_ == 0 ? Pattern::kRepeated : Pattern::kConsecutive; }
  bool is_in_shared_memory() const { return region_.space == Space::kShared; }

  /// Calls `visit(lane, memory)` for the first lane of each run.
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
#pragma GCC unroll 4
    for (unsigned run = 0; run < kRuns; ++run) visit(run * kRunLanes, region_.host + offsets_[run]);
  }

  /// The same places lane by lane, as the checks take them.
  [[gnu::always_inline]] Reach reach(Addresses addresses) const {
    Reach reach;
    reach.region = region_;
    reach.lanes = kAllLanes;
    reach.pattern = pattern();
    uint64_t* __restrict offsets = reach.offsets.data();
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      offsets[lane] = addresses[lane] - region_.begin;
    return reach;
  }

 private:
  static constexpr unsigned kRuns = kWarpSize / kRunLanes;
  static_assert(kRuns == 4);

  /// How far each lane of a run is from the first, when repeated and when consecutive.
  static constexpr Quad kSteps[2][2] = {
      {}, {{0, Size, 2 * Size, 3 * Size}, {4 * Size, 5 * Size, 6 * Size, 7 * Size}}};

  Region region_;
  uint64_t step_ = 0;
  Quad offsets_{};  ///< By run.
};

}  // namespace cupola::sim::ptx
