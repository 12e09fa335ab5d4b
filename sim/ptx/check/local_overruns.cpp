#include "ptx/check/local_overruns.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cupola::sim::ptx {
namespace {

/// Looks for gaps in a thread's stack. It remembers the last stretch without one, which the other
/// lanes nearly always share.
class GapFinder {
 public:
  explicit GapFinder(const Frame& innermost) : innermost_(innermost) {}

  /// The gap that holds the local `address`, if one does.
  const LocalGap* find(uint64_t address) {
    if (address >= clear_begin_ && address < clear_end_) return nullptr;
    owner_ = &innermost_;
    while (address < owner_->base) owner_ = owner_->caller;
    const std::vector<LocalGap>& gaps = owner_->function->local_gaps;
    const uint64_t offset = address - owner_->base;
    const auto next = std::ranges::upper_bound(gaps, offset, {}, &LocalGap::end);
    if (next != gaps.end() && offset >= next->begin) return &*next;
    clear_begin_ = owner_->base + (next == gaps.begin() ? 0 : std::prev(next)->end);
    clear_end_ = next == gaps.end() ? owner_->top : owner_->base + next->begin;
    return nullptr;
  }

  /// The frame of the gap that was just found.
  const Frame& owner() const { return *owner_; }

 private:
  const Frame& innermost_;
  const Frame* owner_ = nullptr;
  uint64_t clear_begin_ = 0;
  uint64_t clear_end_ = 0;
};

bool may_reach_gap(const Warp& warp, const Instruction& instruction) {
  return warp.frame().gap_bytes != 0 && instruction.modes.space != Space::kParam;
}

}  // namespace

void check_local_load(Warp& warp, const Instruction& instruction, const Reach& reach) {
  if (!may_reach_gap(warp, instruction)) return;
  GapFinder gaps{warp.frame()};
  for (unsigned element = 0; element < instruction.modes.count; ++element) {
    const uint64_t offset = element * bytes_of(instruction.modes.type);
    Mask overrun = 0;
    for (const unsigned lane : Lanes{reach.lanes}) {
      if (gaps.find(reach.offsets[lane] + offset) != nullptr) overrun |= lane_bit(lane);
    }
    if (overrun == 0 || (instruction.unread >> element & 1) != 0) continue;
    warp.set_poison(instruction.operands[element], overrun,
                    {overrun, overrun, instruction.site, Poison::Cause::kLocalOverrun});
  }
}

void check_local_store(Warp& warp, const Instruction& instruction, const Reach& reach) {
  if (!may_reach_gap(warp, instruction)) return;
  GapFinder gaps{warp.frame()};
  const uint64_t last_element = (instruction.modes.count - 1) * bytes_of(instruction.modes.type);
  for (const unsigned lane : Lanes{reach.lanes}) {
    uint64_t address = reach.offsets[lane];
    const LocalGap* gap = gaps.find(address);
    if (gap == nullptr && last_element != 0) gap = gaps.find(address += last_element);
    if (gap == nullptr) continue;
    const Frame& owner = gaps.owner();
    throw Trap{Fault::Kind::kIllegalAddress, lane,
               fmt::format("invalid write outside a local array: {} bytes past the {} bytes of one "
                           "variable of {}, and {} before what follows it",
                           address - owner.base - gap->begin, gap->begin - gap->variable,
                           demangled(owner.function->name), owner.base + gap->end - address),
               address};
  }
}

}  // namespace cupola::sim::ptx
