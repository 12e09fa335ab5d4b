#include "ptx/check/shared_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ptx/exec/block.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr uint32_t kLastTime = (1 << 25) - 1;
constexpr uint32_t kStampedSites = 1 << 20;

/// The bytes of its word that an access of `size` at `offset` covers.
constexpr unsigned bytes_in_word(size_t offset, size_t size) {
  return size >= 4 ? 15 : low_bits(size) << (offset & 3);
}

}  // namespace

SharedChecker::SharedChecker(Block& block)
    : block_(block),
      memory_(block.shared().data()),
      cells_(block.shared().size() / 4),
      clocks_(align_up(volume(block.grid().launch.block), kWarpSize) / kWarpSize) {
  for (const Gap& gap : block.grid().kernel.gaps) {
    for (size_t word = (gap.begin + 3) / 4; word < gap.end / 4; ++word)
      cells_[word].write.kind = kGap;
  }
}

void SharedChecker::start() {
  // Stamps from before the start count as absent, so nothing is cleared until time runs short.
  if (now_ > kLastTime / 2) {
    for (Cell& cell : cells_) cell.write.time = cell.read.time = 0;
    std::ranges::fill(clocks_, WarpClock{});
    released_ = {};
    now_ = 0;
  }
  started_ = all_ordered_ = tick();
  has_acquired_ = false;
}

uint32_t SharedChecker::tick() {
  if (now_ < kLastTime) return ++now_;
  return all_ordered_ = UINT32_MAX;  // The rest of this block goes unchecked.
}

void SharedChecker::release(const Warp& warp, Mask lanes) {
  WarpClock& clock = clocks_[warp.index()];
  const uint32_t now = tick();
  for (size_t i = 0; i < kWarpSize; ++i) released_[i] = std::max(released_[i], clock.knows[i]);
  released_[warp.index()] = now;
  for (const unsigned lane : Lanes{lanes}) clock.released[lane] = now;
}

void SharedChecker::acquire(const Warp& warp, Mask lanes) {
  WarpClock& clock = clocks_[warp.index()];
  for (size_t i = 0; i < kWarpSize; ++i) clock.knows[i] = std::max(released_[i], clock.knows[i]);
  for (const unsigned lane : Lanes{lanes}) clock.acquired[lane] = now_;
  has_acquired_ = true;
}

void SharedChecker::order_lanes(const Warp& warp, Mask lanes) {
  WarpClock& clock = clocks_[warp.index()];
  const uint32_t now = tick();
  if (lanes == kAllLanes) {
    clock.released.fill(now);
    clock.acquired.fill(now);
    return;
  }
  for (const unsigned lane : Lanes{lanes}) clock.released[lane] = clock.acquired[lane] = now;
}

SharedChecker::Stamp SharedChecker::stamp(const Warp& warp, uint32_t site, Kind kind) const {
  return {warp.index() * kWarpSize, 15, kind, 0, site < kStampedSites ? site : 0, now_};
}

bool SharedChecker::happened_before(uint32_t time, unsigned thread, const Warp& warp,
                                    unsigned lane) const {
  if (time < all_ordered_) return true;
  const WarpClock& clock = clocks_[warp.index()];
  const unsigned other = thread % kWarpSize;
  if (thread / kWarpSize != warp.index()) return time < clock.knows[thread / kWarpSize];
  // A lane that has exited takes part in the warp's later synchronizations.
  const bool has_released = time < clock.released[other] || (warp.alive() & lane_bit(other)) == 0;
  return other == lane || (has_released && time < clock.acquired[lane]);
}

bool SharedChecker::conflicts(Stamp earlier, Stamp now, const Warp& warp) const {
  return (earlier.bytes & now.bytes) != 0 &&
         !happened_before(earlier.time, earlier.thread, warp, now.thread % kWarpSize);
}

bool SharedChecker::has_written_neighbour(size_t word) const {
  constexpr size_t kLongestPadding = 4;
  const size_t end = std::min(cells_.size(), word + kLongestPadding + 1);
  for (size_t i = word - std::min(word, kLongestPadding); i < end; ++i) {
    if (is_written(cells_[i])) return true;
  }
  return false;
}

void SharedChecker::check_read(Warp& warp, size_t word, Stamp now, bool is_volatile,
                               Poison& poison) const {
  const Stamp write = cells_[word].write;
  const Mask lane = lane_bit(now.thread % kWarpSize);
  if (!is_written(cells_[word])) {
    const bool is_overrun = write.kind == kGap || word * 4 >= block_.shared_end();
    poison = {poison.lanes | lane, poison.firm, static_cast<uint32_t>(now.site),
              is_overrun ? Poison::Cause::kOverrun : Poison::Cause::kNeverWritten};
    if (is_overrun || !has_written_neighbour(word)) poison.firm |= lane;
    return;
  }
  if (write.poison != 0) {
    poison = {poison.lanes | lane, poison.firm | (write.poison == 2 ? lane : 0),
              static_cast<uint32_t>(write.site), Poison::Cause::kNeverWritten};
    return;
  }
  const bool is_plain = now.kind == kPlain && (write.kind == kPlain || write.kind == kCounter);
  // Lanes that all write and then all read count on running in step, unlike one that sets a flag.
  const bool assumes_lockstep = is_volatile && write.kind == kLockstep &&
                                write.thread / kWarpSize == warp.index() &&
                                (warp.active() & lane_bit(write.thread % kWarpSize)) != 0;
  if ((is_plain || assumes_lockstep) && conflicts(write, now, warp)) {
    report_race(word, now, "reads", write, "wrote");
  }
}

void SharedChecker::load(Warp& warp, const Instruction& instruction, const Reach& reach) {
  const Modes& modes = instruction.modes;
  const size_t size = bytes_of(modes.type);
  const Stamp first = stamp(warp, instruction.site, modes.ordered ? kQuiet : kPlain);
  const uint32_t started = started_;
  const uint32_t settled = all_ordered_ - started;
  Cell* const cells = cells_.data();
  for (unsigned element = 0; element < modes.count; ++element) {
    if ((instruction.unread >> element & 1) != 0) continue;
    Poison poison;
    const size_t base = offset_of(reach.region.host) + element * size;
    const auto is_settled = [=](size_t offset) {
      const Stamp write = cells[offset / 4].write;
      return static_cast<uint32_t>(write.time) - started < settled && write.poison == 0;
    };
    // Only the first word of a wider value is judged, since the rest may be padding.
    const auto visit = [&](unsigned lane, size_t offset, unsigned bytes) {
      const Stamp now = first.of_lane(lane, bytes);
      if (!is_settled(offset)) [[unlikely]] {
        check_read(warp, offset / 4, now, modes.is_volatile, poison);
      }
      cells[offset / 4].read = now;
    };
    Mask rest = reach.lanes;
    if (reach.pattern == Pattern::kRepeated) {
      // Only the last reader of a word is remembered.
      for (unsigned lane = 0; lane < kWarpSize; lane += kRunLanes) {
        const size_t offset = base + reach.offsets[lane];
        if (!is_settled(offset)) break;
        cells[offset / 4].read = first.of_lane(lane + kRunLanes - 1, bytes_in_word(offset, size));
        rest &= ~(low_bits(kRunLanes) << lane);
      }
    }
    if (size >= 4 && rest == kAllLanes) {
#pragma GCC unroll 4
      for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane, base + reach.offsets[lane], 15);
    } else {
      for (const unsigned lane : Lanes{rest}) {
        const size_t offset = base + reach.offsets[lane];
        visit(lane, offset, bytes_in_word(offset, size));
      }
    }
    if (poison.lanes != 0) warp.set_poison(instruction.operands[element], poison.lanes, poison);
  }
}

void SharedChecker::check_write(const Warp& warp, size_t word, Stamp now) const {
  const auto& [write, read] = cells_[word];
  if (write.kind == kGap) {
    const std::vector<Gap>& gaps = block_.grid().kernel.gaps;
    const Gap& gap =
        *std::ranges::find_if(gaps, [&](const Gap& each) { return word * 4 < each.end; });
    throw Trap{Fault::Kind::kIllegalAddress, static_cast<unsigned>(now.thread % kWarpSize),
               fmt::format("invalid write {} bytes past the end of the shared variable {}",
                           word * 4 - gap.begin, demangled(gap.variable)),
               word * 4};
  }
  if (now.kind != kPlain && now.kind != kCounter) return;
  const bool write_matters = write.kind == kPlain || (write.kind == kCounter && now.kind == kPlain);
  if (write_matters && write.poison == 0 && conflicts(write, now, warp)) {
    report_race(word, now, "writes", write, "wrote");
  }
  if (read.kind == kPlain && conflicts(read, now, warp))
    report_race(word, now, "writes", read, "read");
}

template <size_t Size>
void SharedChecker::store_elements(Warp& warp, const Instruction& instruction, const Reach& reach) {
  const Modes& modes = instruction.modes;
  const bool in_step = modes.is_volatile && !std::has_single_bit(warp.active());
  const Stamp first = stamp(warp, instruction.site,
                            in_step         ? kLockstep
                            : modes.ordered ? kQuiet
                                            : kPlain);
  for (unsigned element = 0; element < modes.count; ++element) {
    const uint64_t* values = warp.source(instruction.operands[1 + element]);
    const Poison poison = warp.poison_in(instruction.operands[1 + element]);
    for (const unsigned lane : Lanes{reach.lanes}) {
      std::byte* memory = reach.region.host + reach.offsets[lane] + element * Size;
      const size_t offset = offset_of(memory);
      const bool is_undefined = (poison.lanes & lane_bit(lane)) != 0;
      const bool is_same = std::memcmp(memory, &values[lane], Size) == 0;
      const Stamp now = first.of_lane(lane, bytes_in_word(offset, Size));
      for (size_t word = offset / 4; word < offset / 4 + (Size + 3) / 4; ++word) {
        Cell& cell = cells_[word];
        const bool is_write_recent = cell.write.time >= all_ordered_;
        if (is_same && is_written(cell) && (cell.write.poison != 0) == is_undefined) {
          // A write that changes nothing can hurt no reader.
          if (is_write_recent && conflicts(cell.write, now, warp)) cell.write.kind = kQuiet;
          continue;
        }
        if (is_write_recent || cell.read.time >= all_ordered_ || cell.write.kind == kGap) {
          check_write(warp, word, now);
        }
        cell.write = now;
        if (is_undefined && Size >= 4 && poison.site < kStampedSites) {
          cell.write.poison = (poison.firm & lane_bit(lane)) != 0 ? 2 : 1;
          cell.write.site = poison.site;
        }
      }
      std::memcpy(memory, &values[lane], Size);
    }
  }
}

void SharedChecker::store(Warp& warp, const Instruction& instruction, const Reach& reach) {
  switch (bytes_of(instruction.modes.type)) {
    case 1: return store_elements<1>(warp, instruction, reach);
    case 2: return store_elements<2>(warp, instruction, reach);
    case 4: return store_elements<4>(warp, instruction, reach);
    default: return store_elements<8>(warp, instruction, reach);
  }
}

void SharedChecker::atomic(Warp& warp, const Instruction& instruction, unsigned lane,
                           const std::byte* memory, bool is_counter) {
  const size_t offset = offset_of(memory);
  Stamp now = stamp(warp, instruction.site, is_counter ? kCounter : kQuiet)
                  .of_lane(lane, bytes_in_word(offset, bytes_of(instruction.modes.type)));
  check_write(warp, offset / 4, now);
  Cell& cell = cells_[offset / 4];
  if (is_counter && (!is_written(cell) || cell.write.poison != 0)) now.poison = 2;
  cell.write = now;
  if (bytes_of(instruction.modes.type) == 8) mark_written(memory + 4, 4);
}

void SharedChecker::read_row(Warp& warp, uint32_t site, unsigned lane, const std::byte* memory,
                             size_t size) {
  Stamp now = stamp(warp, site, kPlain);
  now.thread += lane;
  Poison ignored;
  for (size_t word = offset_of(memory) / 4; word * 4 < offset_of(memory) + size; ++word) {
    check_read(warp, word, now, false, ignored);
    cells_[word].read = now;
  }
}

void SharedChecker::write_row(const Warp& warp, uint32_t site, unsigned lane,
                              const std::byte* memory, size_t size) {
  Stamp now = stamp(warp, site, kQuiet);
  now.thread += lane;
  for (size_t word = offset_of(memory) / 4; word * 4 < offset_of(memory) + size; ++word) {
    now.kind = kQuiet;
    check_write(warp, word, now);
    now.kind = conflicts(cells_[word].write, now, warp) ? kQuiet : kPlain;
    cells_[word].write = now;
  }
}

void SharedChecker::mark_written(const std::byte* memory, size_t size) {
  for (size_t word = offset_of(memory) / 4; word * 4 < offset_of(memory) + size; ++word) {
    if (cells_[word].write.kind != kGap) cells_[word] = {{.kind = kQuiet, .time = started_}};
  }
}

void SharedChecker::report_race(size_t word, Stamp now, const char* doing, Stamp earlier,
                                const char* did) const {
  const Grid& grid = block_.grid();
  const Dim3 other = position_in(grid.launch.block, earlier.thread);
  throw Trap{
      Fault::Kind::kRace, static_cast<unsigned>(now.thread % kWarpSize),
      fmt::format("race in shared memory: it {} what thread ({}, {}, {}) {} at {}, with no "
                  "{} between them",
                  doing, other[0], other[1], other[2], did, grid.program.place_of(earlier.site),
                  now.thread / kWarpSize == earlier.thread / kWarpSize ? "__syncwarp()"
                                                                       : "__syncthreads()"),
      word * 4};
}

}  // namespace cupola::sim::ptx
