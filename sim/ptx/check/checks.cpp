// The checks of global memory, and the way to those of shared memory.

#include "ptx/check/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "ptx/check/local_overruns.hpp"

namespace cupola::sim::ptx {
namespace {

bool is_word_written(const Mapping& mapping, uint64_t word) {
  return std::atomic_ref{mapping.written.get()[word]}.load(std::memory_order_relaxed) == kWritten;
}

void mark_words(const Mapping& mapping, uint64_t offset, uint64_t size,
                WordState state = kWritten) {
  uint8_t* const written = mapping.written.get();
  for (uint64_t word = offset / 4; word * 4 < offset + size; ++word) {
    std::atomic_ref{written[word]}.store(state, std::memory_order_relaxed);
  }
}

/// Keeps a few spans, and grows them where it can. What does not fit is left out.
void note_span(UsedMapping& mapping, Span span) {
  constexpr size_t kMostSpans = 16;
  // NOLINTNEXTLINE(modernize-loop-convert): the newest is the likeliest to match
  for (auto known = mapping.spans.rbegin(); known != mapping.spans.rend(); ++known) {
    if (known->is_write != span.is_write || span.begin > known->end || span.end < known->begin)
      continue;
    known->begin = std::min(known->begin, span.begin);
    known->end = std::max(known->end, span.end);
    return;
  }
  if (std::ranges::count(mapping.spans, span.is_write, &Span::is_write) <
      std::ptrdiff_t{kMostSpans}) {
    mapping.spans.push_back(span);
  }
}

void note_access(const Instruction& instruction, const Reach& reach, bool is_write) {
  const uint64_t size = bytes_of(instruction.modes.type) * instruction.modes.count;
  const uint64_t begin = reach.region.begin + reach.offsets[first_lane(reach.lanes)];
  note_span(*reach.region.mapping,
            {begin, begin + (reach.is_contiguous(size) ? kWarpSize : 1) * size, instruction.site,
             is_write});
}

[[noreturn]] void refuse_unwritten(Warp& warp, unsigned lane, const char* doing, uint64_t address) {
  throw Trap{Fault::Kind::kUndefinedValue, lane,
             fmt::format("it {} memory that was never written: {}", doing,
                         warp.block().grid().environment.describe(address)),
             address};
}

void check_written(Warp& warp, const Instruction& instruction, const Reach& reach) {
  constexpr uint64_t kLongestPadding = 8;  // In words.
  const Mapping& mapping = *reach.region.mapping;
  const uint64_t size = bytes_of(instruction.modes.type);
  for (unsigned element = 0; element < instruction.modes.count; ++element) {
    if ((instruction.unread >> element & 1) != 0) continue;
    Mask unwritten = 0;
    reach.for_each([&](unsigned lane, const std::byte*) {
      if (!is_word_written(mapping, (reach.offsets[lane] + element * size) / 4)) [[unlikely]] {
        unwritten |= lane_bit(lane);
      }
    });
    for (const unsigned lane : Lanes{unwritten}) {
      const uint64_t offset = reach.offsets[lane] + element * size;
      const uint64_t end = std::min((mapping.size + 3) / 4, offset / 4 + kLongestPadding + 1);
      uint64_t word = offset / 4 - std::min(offset / 4, kLongestPadding);
      while (word < end && !is_word_written(mapping, word)) ++word;
      if (word < end) continue;
      if (!instruction.modes.is_stored_next)
        refuse_unwritten(warp, lane, "reads", mapping.address + offset);
      warp.unwritten_reads.emplace_back(lane, mapping.address + offset);
      unwritten &= ~lane_bit(lane);
    }
    if (unwritten != 0) {
      warp.set_poison(instruction.operands[element], unwritten, {unwritten, 0, instruction.site});
    }
  }
}

void blame_undefined(Warp& warp, const Instruction& update, uint64_t address) {
  Grid& grid = warp.block().grid();
  if (grid.has_blamed.exchange(true, std::memory_order_relaxed)) return;
  grid.environment.blame_undefined(address, grid.program.place_of(update.site));
}

/// Follows the store that takes what those reads gave. Only one that puts it back is let pass.
void settle_unwritten_reads(Warp& warp, const Instruction& store, const Reach& reach) {
  const Mapping* mapping = reach.region.mapping;
  const uint64_t size = bytes_of(store.modes.type) * store.modes.count;
  for (const auto& [lane, address] : warp.unwritten_reads) {
    if ((reach.lanes & lane_bit(lane)) == 0) continue;
    if (mapping == nullptr || address - (mapping->address + reach.offsets[lane]) >= size) {
      refuse_unwritten(warp, lane, "reads", address);
    }
    mark_words(*mapping, address - mapping->address, bytes_of(store.modes.type), kUndefined);
  }
  blame_undefined(warp, store, warp.unwritten_reads[0].second);
  warp.unwritten_reads.clear();
}

void refuse_if_undefined(Warp& warp, Operand value, Mask lanes) {
  constexpr std::array kCauses{
      "a read of memory that was never written",
      "a read past the end of a shared array",
      "a shuffle from a lane that had left or was not in the mask",
      "a wgmma that has not been waited for",
      "a read outside a local array",
  };
  const Poison poison = warp.poison_in(value);
  if ((poison.firm & lanes) == 0) return;
  warp.block().suspect(warp,
                       {Fault::Kind::kUndefinedValue, first_lane(poison.firm & lanes),
                        fmt::format("it stores an undefined value, which comes from {}, at {}",
                                    kCauses[static_cast<int>(poison.cause)],
                                    warp.block().grid().program.place_of(poison.site))});
}

/// Who last rewrote a word of global memory.
struct Rewriter {
  static constexpr uint32_t kOldest = (1 << 12) - 1;
  static constexpr uint64_t kBlocks = (1 << 22) - 1;

  uint64_t block : 22;  ///< Plus one.
  uint64_t site : 20;
  uint64_t thread : 10;
  uint64_t age : 12;  ///< Its block's.
};

/// Finds two threads that each load a word and store it back, with no order between them.
void check_rewrite(Warp& warp, const Instruction& instruction, const Reach& reach) {
  Block& block = warp.block();
  const SharedChecker& clock = *block.checker();
  const unsigned size = bytes_of(instruction.modes.type);
  if (size < 4 || instruction.site >> 20 != 0) return;
  UsedMapping& mapping = *reach.region.mapping;
  if (mapping.rewriters == nullptr) mapping.rewriters = block.grid().rewriters_of(mapping);
  const uint64_t* values = warp.source(instruction.operands[1]);
  Rewriter now{block.index() % Rewriter::kBlocks + 1, instruction.site, 0,
               std::min(clock.age(), Rewriter::kOldest)};
  // A fresh page that is read before it is written faults twice.
  std::atomic_ref{mapping.rewriters[reach.offsets[first_lane(reach.lanes)] / 4]}.fetch_or(
      0, std::memory_order_relaxed);
  for (const unsigned lane : Lanes{reach.lanes}) {
    const std::atomic_ref cell{mapping.rewriters[reach.offsets[lane] / 4]};
    now.thread = warp.index() * kWarpSize + lane;
    const auto before = std::bit_cast<Rewriter>(cell.load(std::memory_order_relaxed));
    cell.store(std::bit_cast<uint64_t>(now), std::memory_order_relaxed);
    if (before.block == 0) [[likely]] {
      continue;
    }
    const bool is_same_block = before.block == now.block;
    if (is_same_block ? before.age == Rewriter::kOldest ||
                            clock.is_ordered(before.age, before.thread, warp, lane)
                      : clock.has_acquired()) {
      continue;
    }
    // Threads that only agree on a value, such as a flag, lose nothing.
    const uint64_t held =
        size == 4 ? std::atomic_ref{*reinterpret_cast<uint32_t*>(reach.of(lane))}.load()
                  : std::atomic_ref{*reinterpret_cast<uint64_t*>(reach.of(lane))}.load();
    const bool is_in_this_store = is_same_block && before.thread / kWarpSize == warp.index() &&
                                  (reach.lanes & lane_bit(before.thread % kWarpSize)) != 0;
    const uint64_t value = values[lane] & low_bits(8 * size);
    if (held == value || (is_in_this_store && !instruction.modes.accumulates &&
                          (values[before.thread % kWarpSize] & low_bits(8 * size)) == value)) {
      continue;
    }
    const Launch& launch = block.grid().launch;
    const Dim3 other_block = position_in(launch.grid, before.block - 1);
    const Dim3 other = position_in(launch.block, before.thread);
    const uint64_t address = mapping.address + reach.offsets[lane];
    throw Trap{Fault::Kind::kRace, lane,
               fmt::format("lost update: it and block ({}, {}, {}), thread ({}, {}, {}) at {} each "
                           "read and write {}, with no atomic and no order between them",
                           other_block[0], other_block[1], other_block[2], other[0], other[1],
                           other[2], block.grid().program.place_of(before.site),
                           block.grid().environment.describe(address)),
               address};
  }
}

/// What a load or a store addresses, as far as its code tells.
std::array<uint64_t, 3> address_of(const std::vector<Instruction>& code, size_t pc) {
  const Instruction& access = code[pc];
  const Operand base = access.operands[access.results];
  // A variable's address is made anew by the step just before.
  const bool is_named = pc > 0 && !code[pc - 1].counted && code[pc - 1].operands[0] == base;
  return {is_named ? code[pc - 1].operands[1] : base, is_named ? code[pc - 1].immediate : 0,
          access.immediate};
}

bool depends_on(std::span<const Instruction> from_load_to_store) {
  const Instruction& load = from_load_to_store.front();
  std::vector<Operand> derived(load.operands.begin(), load.operands.begin() + load.results);
  bool reads_derived = false;
  for (const Instruction& each : from_load_to_store.subspan(1)) {
    const auto sources = std::span{each.operands}.subspan(each.results);
    reads_derived = std::ranges::find_first_of(sources, derived) != sources.end();
    for (size_t i = 0; reads_derived && i < each.results; ++i) {
      if (each.operands[i] != kNoOperand) derived.push_back(each.operands[i]);
    }
  }
  return reads_derived;
}

}  // namespace

void check_load(Warp& warp, const Instruction& instruction, const Reach& reach) {
  const Region& region = reach.region;
  if (region.block == &warp.block()) return region.block->checker()->load(warp, instruction, reach);
  if (region.space == Space::kLocal) return check_local_load(warp, instruction, reach);
  if (region.mapping == nullptr) return;
  if (instruction.modes.ordered) {
    warp.block().grid().has_polled.store(true, std::memory_order_relaxed);
    return;
  }
  if (instruction.unread == 0) note_access(instruction, reach, false);
  if (region.mapping->written) check_written(warp, instruction, reach);
}

bool check_store(Warp& warp, const Instruction& instruction, const Reach& reach) {
  const Region& region = reach.region;
  if (!warp.unwritten_reads.empty() && (region.mapping == nullptr || !region.mapping->written)) {
    settle_unwritten_reads(warp, instruction, reach);
  }
  if (region.space == Space::kLocal) check_local_store(warp, instruction, reach);
  if (region.block == &warp.block()) {
    region.block->checker()->store(warp, instruction, reach);
    return true;
  }
  if (region.mapping != nullptr) {
    for (unsigned i = 0; warp.has_poison() && i < instruction.modes.count; ++i) {
      refuse_if_undefined(warp, instruction.operands[1 + i], reach.lanes);
    }
    if (!instruction.modes.ordered) note_access(instruction, reach, true);
    if (instruction.modes.rewrites) check_rewrite(warp, instruction, reach);
  }
  if (region.block == nullptr && (region.mapping == nullptr || !region.mapping->written))
    return false;
  const size_t size = bytes_of(instruction.modes.type) * instruction.modes.count;
  if (reach.is_contiguous(size)) {
    note_written(region, reach.of(0), kWarpSize * size);
  } else {
    for (const unsigned lane : Lanes{reach.lanes}) note_written(region, reach.of(lane), size);
  }
  if (!warp.unwritten_reads.empty()) settle_unwritten_reads(warp, instruction, reach);
  return false;
}

void check_atomic(Warp& warp, const Instruction& instruction, unsigned lane, const Region& region,
                  const std::byte* memory, AtomicUse use) {
  if (region.block == &warp.block()) {
    return region.block->checker()->atomic(warp, instruction, lane, memory,
                                           use == AtomicUse::kCounter);
  }
  if (const Mapping* mapping = region.mapping) {
    refuse_if_undefined(warp, instruction.operands[2], lane_bit(lane));
    const uint64_t offset = memory - mapping->host;
    if (use != AtomicUse::kReplacement && mapping->written &&
        !is_word_written(*mapping, offset / 4)) {
      if (instruction.operands[0] != kNoOperand && instruction.unread == 0)
        refuse_unwritten(warp, lane, "updates", mapping->address + offset);
      mark_words(*mapping, offset, bytes_of(instruction.modes.type), kUndefined);
      return blame_undefined(warp, instruction, mapping->address + offset);
    }
  }
  note_written(region, memory, bytes_of(instruction.modes.type));
}

void note_written(const Region& region, const std::byte* memory, size_t size) {
  if (region.block != nullptr && region.block->checker() != nullptr) {
    region.block->checker()->mark_written(memory, size);
  } else if (region.mapping != nullptr && region.mapping->written) {
    mark_words(*region.mapping, memory - region.mapping->host, size);
  }
}

void note_release(Warp& warp, Mask lanes) {
  if (SharedChecker* checker = warp.block().checker()) checker->release(warp, lanes);
}

void note_acquire(Warp& warp, Mask lanes) {
  if (SharedChecker* checker = warp.block().checker()) checker->acquire(warp, lanes);
}

void mark_rewrites(Function& function) {
  constexpr size_t kFarthestLoad = 96;
  std::vector<Instruction>& code = function.code;
  for (size_t pc = 0; pc < code.size(); ++pc) {
    Modes& modes = code[pc].modes;
    const bool may_be_global = modes.space == Space::kGlobal || modes.space == Space::kGeneric;
    if (code[pc].flow != Flow::kStore || !may_be_global || modes.ordered) continue;
    for (size_t load = pc; load-- > pc - std::min(pc, kFarthestLoad);) {
      if (code[load].flow == Flow::kOther || code[load].flow == Flow::kStore) break;
      if (code[load].flow != Flow::kLoad) continue;
      code[load].modes.is_stored_next = depends_on(std::span{code}.subspan(load, pc - load + 1));
    }
    const auto address = address_of(code, pc);
    for (size_t load = pc; load-- > pc - std::min(pc, kFarthestLoad) && !modes.rewrites;) {
      if (code[load].flow != Flow::kLoad || address_of(code, load) != address) continue;
      modes.rewrites = true;
      modes.accumulates = depends_on(std::span{code}.subspan(load, pc - load + 1));
    }
  }
}

}  // namespace cupola::sim::ptx
