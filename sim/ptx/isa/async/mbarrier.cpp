#include "ptx/isa/async/mbarrier.hpp"

#include <cstring>

#include "ptx/check/checks.hpp"
#include "ptx/exec/cluster.hpp"
#include "ptx/isa/access.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {

Mbarrier::Mbarrier(Warp& warp, unsigned lane, Space space, uint64_t address) : lane_(lane) {
  Accessor memory{warp, space, Access::kAtomic, sizeof(State)};
  const std::byte* place = memory.at(lane, address);
  block_ = memory.region().block;
  if (block_ == nullptr) {
    throw Trap{Fault::Kind::kInvalidAddressSpace, lane, "an mbarrier must be in shared memory",
               address};
  }
  offset_ = place - block_->shared().data();
}

Mbarrier Mbarrier::in(Block& other) const {
  Mbarrier twin = *this;
  twin.block_ = &other;
  return twin;
}

Mbarrier::State Mbarrier::load() const {
  State state{};
  std::memcpy(&state, &block_->shared()[offset_], sizeof state);
  return state;
}

void Mbarrier::store(State state) const {
  if (state.pending == 0 && state.bytes == 0)
    state = {state.expected, state.expected, 0, !state.phase};
  std::memcpy(&block_->shared()[offset_], &state, sizeof state);
  block_->cluster().note_progress();
}

void Mbarrier::initialize(uint32_t count) const {
  store({count, count, 0, 0});
  note_written({.block = block_}, &block_->shared()[offset_], sizeof(State));
}

uint64_t Mbarrier::arrive(uint32_t count, bool drops_out) const {
  if (load().pending < count) block_->land_deferred(offset_);  // This one is for the next phase.
  const State before = load();
  if (before.pending < count) {
    throw Trap{Fault::Kind::kIllegalInstruction, lane_,
               "more threads arrive on an mbarrier than it expects"};
  }
  State state = before;
  state.pending -= count;
  if (drops_out) state.expected -= count;
  store(state);
  return std::bit_cast<uint64_t>(before);
}

void Mbarrier::expect_arrival() const {
  State state = load();
  ++state.pending;
  store(state);
}

void Mbarrier::expect_bytes(int64_t bytes) const {
  State state = load();
  state.bytes += bytes;
  store(state);
}

bool Mbarrier::has_completed(bool parity) const {
  if (load().phase == parity) block_->land_deferred(offset_);
  return load().phase != parity;
}

namespace {

// Operands: a result or none, the barrier's address, and a count, a state or a parity.

/// Calls `use(barrier, value)` for each lane, and keeps what it returns.
void for_each_barrier(Warp& warp, const Instruction& instruction, const auto& use) {
  const auto& operands = instruction.operands;
  const Addresses addresses{warp.source(operands[1]), instruction};
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t answer = use(Mbarrier{warp, lane, instruction.modes.space, addresses[lane]},
                                warp.source(operands[2])[lane]);
    if (operands[0] != kNoOperand) warp.result(operands[0])[lane] = answer;
  }
}

enum class Change : uint8_t { kInit, kInval, kExpectBytes, kCompleteBytes };

void change_barrier(Warp& warp, const Instruction& instruction) {
  const auto change = static_cast<Change>(instruction.modes.variant);
  for_each_barrier(warp, instruction, [&](const Mbarrier& barrier, uint32_t value) {
    if (change == Change::kInit) barrier.initialize(value);
    if (change == Change::kExpectBytes) barrier.expect_bytes(value);
    if (change == Change::kCompleteBytes) barrier.expect_bytes(-int64_t{value});
    return 0;
  });
}

template <bool ExpectsBytes>
void arrive_on_barrier(Warp& warp, const Instruction& instruction) {
  note_release(warp, warp.active());
  for_each_barrier(warp, instruction, [&](const Mbarrier& barrier, uint32_t value) {
    if (ExpectsBytes) barrier.expect_bytes(value);
    return barrier.arrive(ExpectsBytes ? 1 : value, instruction.modes.variant != 0);
  });
}

template <bool ByParity>
void test_barrier(Warp& warp, const Instruction& instruction) {
  bool has_failed = false;
  for_each_barrier(warp, instruction, [&](const Mbarrier& barrier, uint64_t value) {
    const bool is_over =
        barrier.has_completed(ByParity ? value & 1 : std::bit_cast<Mbarrier::State>(value).phase);
    has_failed |= !is_over;
    return is_over;
  });
  note_acquire(warp, warp.active());
  if (has_failed) warp.stall(0);
}

uint64_t pending_in(uint64_t state) { return std::bit_cast<Mbarrier::State>(state).pending; }

void emit_on_barrier(Decoder& decoder, Handler handler, Operand result, size_t address,
                     Operand value) {
  const auto [base, offset] = decoder.address(address);
  decoder.emit(handler, {result}, {base, value}).immediate = offset;
}

}  // namespace

void decode_mbarrier(Decoder& decoder) {
  take_ordering(decoder);
  decoder.take_space();
  decoder.take_type({Type::kB64});
  if (const auto drops = decoder.take_any({"arrive", "arrive_drop"})) {
    const bool expects_bytes = decoder.take("expect_tx");
    decoder.take("noComplete");
    decoder.modes.variant = *drops;
    const Operand value =
        decoder.argument_count() > 2 ? decoder.source(2, Type::kU32) : decoder.constant(1);
    return emit_on_barrier(decoder,
                           expects_bytes ? arrive_on_barrier<true> : arrive_on_barrier<false>,
                           decoder.result(0, Type::kB64), 1, value);
  }
  if (decoder.take_any({"test_wait", "try_wait"})) {
    const bool by_parity = decoder.take("parity");
    return emit_on_barrier(decoder, by_parity ? test_barrier<true> : test_barrier<false>,
                           decoder.result(0, Type::kPred), 1,
                           decoder.source(2, by_parity ? Type::kU32 : Type::kB64));
  }
  if (decoder.take("pending_count")) {
    decoder.emit_simple(lanewise<pending_in>, Type::kU32, {Type::kB64});
    return;
  }
  decoder.modes.variant = decoder.require_any({"init", "inval", "expect_tx", "complete_tx"});
  const bool has_value = static_cast<Change>(decoder.modes.variant) != Change::kInval;
  decoder.expect_arguments(1 + has_value);
  emit_on_barrier(decoder, change_barrier, kNoOperand, 0,
                  has_value ? decoder.source(1, Type::kU32) : decoder.constant(0));
}

}  // namespace cupola::sim::ptx
