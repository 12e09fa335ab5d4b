// Instructions that the lanes of a warp, or the warps of a block, execute together.

#include <fmt/core.h>

#include <algorithm>

#include "ptx/exec/block.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"
#include "ptx/limits.hpp"

namespace cupola::sim::ptx {
namespace {

// A warp operation's operands. Its second result is a predicate, and either may be missing.
enum Slot : uint8_t { kResult, kFlag, kMembers, kValue, kSelector, kBounds };

enum class Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };
enum class Reduction : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor };

/// Shows each lane's value to the others, and waits for them.
void gather_lanes(Warp& warp, const Instruction& instruction) {
  Exchange& exchange = warp.exchange();
  const uint64_t* members = warp.source(instruction.operands[kMembers]);
  const uint64_t* values = warp.source(instruction.operands[kValue]);
  const Type type = instruction.modes.type;
  for (const unsigned lane : Lanes{warp.active()}) {
    const auto mask = static_cast<Mask>(members[lane]);
    if ((mask & lane_bit(lane)) == 0) {
      throw Trap{Fault::Kind::kIllegalInstruction, lane,
                 fmt::format("lane {} is not in its own member mask {:#010x}", lane, mask)};
    }
    exchange.members[lane] = mask;
    exchange.values[lane] = extend(values[lane], type);
    exchange.operations[lane] = instruction.inner;
  }
  if (instruction.flow == Flow::kShuffle) {
    const Poison own = warp.poison_in(instruction.operands[kValue]);
    const Mask active = warp.active();
    const Poison& origin = (own.lanes & active) != 0 ? own : exchange.poison;
    exchange.poison = {(exchange.poison.lanes & ~active) | (own.lanes & active),
                       (exchange.poison.firm & ~active) | (own.firm & active), origin.site,
                       origin.cause};
  }
  warp.gather(instruction);
}

struct Answer {
  uint64_t value = 0;
  bool flag = false;
  uint8_t from = 0;  ///< For a shuffle: the lane that the value comes from.
};

/// What one lane sees once all have gathered.
struct View {
  const Warp& warp;
  const Instruction& instruction;
  const std::array<uint64_t, kWarpSize>& values;
  unsigned lane;
  Mask members;

  uint64_t own(Slot slot) const { return warp.source(instruction.operands[slot])[lane]; }

  Mask holding(uint64_t value) const {
    Mask mask = 0;
    // Without a branch, which could not be predicted.
    for (const unsigned other : Lanes{members}) mask |= Mask{values[other] == value} << other;
    return mask;
  }
};

/// With `SameForAll`, the answer depends on the members alone and is worked out once for them.
template <Answer (*Compute)(const View&), bool SameForAll = true>
void answer_lanes(Warp& warp, const Instruction& instruction) {
  const Exchange& exchange = warp.exchange();
  const auto& operands = instruction.operands;
  Answer answer;
  Mask answered = 0;
  SharedChecker* checker = warp.block().checker();
  const bool follows_poison = checker != nullptr && instruction.flow == Flow::kShuffle;
  Poison poison{.site = exchange.poison.site, .cause = exchange.poison.cause};
  for (const unsigned lane : Lanes{warp.active()}) {
    const Mask members = exchange.members[lane] & warp.alive();
    if (!SameForAll || members != answered) {
      answer = Compute({warp, instruction, exchange.values, lane, members});
      answered = members;
    }
    if (follows_poison && (members & lane_bit(answer.from)) == 0) {
      poison = {poison.lanes | lane_bit(lane), poison.firm | lane_bit(lane), instruction.site,
                Poison::Cause::kShuffle};
    } else if (follows_poison) {
      poison.lanes |= (exchange.poison.lanes >> answer.from & 1) << lane;
      poison.firm |= (exchange.poison.firm >> answer.from & 1) << lane;
    }
    if (operands[kResult] != kNoOperand) warp.result(operands[kResult])[lane] = answer.value;
    if (operands[kFlag] != kNoOperand) warp.result(operands[kFlag])[lane] = answer.flag;
  }
  if (follows_poison) warp.set_poison(operands[kResult], warp.active(), poison);
  // Only `__syncwarp` promises to order memory, but in practice every one of these does.
  if (checker != nullptr) checker->order_lanes(warp, warp.active() | answered);
}

template <Shuffle Mode>
Answer shuffle(const View& view) {
  const int lane = static_cast<int>(view.lane);
  const int selector = static_cast<int>(view.own(kSelector) & 31);
  const int segment = static_cast<int>(view.own(kBounds) >> 8 & 31);
  const int bound = (lane & segment) | (static_cast<int>(view.own(kBounds) & 31) & ~segment);
  int from = (lane & segment) | (selector & ~segment);
  if (Mode == Shuffle::kUp) from = lane - selector;
  if (Mode == Shuffle::kDown) from = lane + selector;
  if (Mode == Shuffle::kButterfly) from = lane ^ selector;
  const bool in_range = Mode == Shuffle::kUp ? from >= bound : from <= bound;
  if (!in_range) return {view.values[lane], false, static_cast<uint8_t>(lane)};
  // What a lane outside the mask holds is undefined, and a correct kernel does not use it.
  return {view.members & lane_bit(from) ? view.values[from] : 0xCDCDCDCD, true,
          static_cast<uint8_t>(from)};
}

Answer ballot(const View& view) { return {view.holding(1)}; }
Answer vote_all(const View& view) { return {view.holding(0) == 0}; }
Answer vote_any(const View& view) { return {view.holding(1) != 0}; }
Answer match_any(const View& view) { return {view.holding(view.values[view.lane])}; }
Answer vote_uniform(const View& view) { return {match_any(view).value == view.members}; }
Answer match_all(const View& view) {
  const bool same = match_any(view).value == view.members;
  return {same ? view.members : 0, same};
}
Answer just_wait(const View&) { return {}; }

Answer elect_first(const View& view) {
  return {first_lane(view.members), first_lane(view.members) == view.lane};
}

template <Reduction Mode>
Answer reduce(const View& view) {
  auto total = static_cast<int64_t>(view.values[view.lane]);
  for (const unsigned other : Lanes{view.members & ~lane_bit(view.lane)}) {
    const auto value = static_cast<int64_t>(view.values[other]);
    if (Mode == Reduction::kAdd) total += value;
    if (Mode == Reduction::kMin) total = std::min(total, value);
    if (Mode == Reduction::kMax) total = std::max(total, value);
    if (Mode == Reduction::kAnd) total &= value;
    if (Mode == Reduction::kOr) total |= value;
    if (Mode == Reduction::kXor) total ^= value;
  }
  return {static_cast<uint64_t>(total)};
}

/// For the form `d|p, a, membermask`, where `a` has `modes.type`.
void emit_gathering(Decoder& decoder, Handler answer, Type result) {
  decoder.require("sync");
  decoder.expect_arguments(3);
  decoder
      .emit(gather_lanes, decoder.result_pair(0, result),
            std::array{decoder.source(2, Type::kB32), decoder.source(1, decoder.modes.type)})
      .inner = answer;
}

void read_active_mask(Warp& warp, const Instruction& instruction) {
  broadcast(warp, instruction.operands[0], warp.active());
}

/// Operands: a reduction's result, the barrier, the number of threads and a reduction's predicate.
template <bool Waits>
void arrive_at_barrier(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const unsigned lane = first_lane(warp.active());
  Arrival arrival{.barrier = static_cast<uint32_t>(warp.source(operands[1])[lane]),
                  .threads = static_cast<uint32_t>(warp.source(operands[2])[lane]),
                  .waits = Waits};
  if (arrival.barrier >= kBarriers || arrival.threads % kWarpSize != 0) {
    throw Trap{
        Fault::Kind::kIllegalInstruction, lane,
        fmt::format("barrier {} for {} threads: there are {} barriers, which count whole warps",
                    arrival.barrier, arrival.threads, kBarriers)};
  }
  if (operands[3] != kNoOperand)
    arrival.votes = true_lanes(warp.source(operands[3])) & warp.active();
  warp.arrive(arrival);
}

void answer_barrier(Warp& warp, const Instruction& instruction) {
  const auto [votes, voters] = warp.tally();
  const std::array<uint64_t, 3> answers{votes, votes == voters, votes != 0};
  broadcast(warp, instruction.operands[0], answers[instruction.modes.variant]);
}

}  // namespace

void decode_barrier(Decoder& decoder) {
  if (decoder.take("cluster")) return decode_cluster_barrier(decoder);
  if (decoder.take("warp")) {
    decoder.require("sync");
    decoder.expect_arguments(1);
    decoder
        .emit(gather_lanes, {kNoOperand, kNoOperand},
              {decoder.source(0, Type::kB32), decoder.constant(0)})
        .inner = answer_lanes<just_wait>;
    return;
  }
  decoder.take("cta");
  decoder.take("aligned");
  const uint8_t kind = decoder.require_any({"sync", "arrive", "red"});
  const bool waits = kind != 1;
  const bool reduces = kind == 2;
  const size_t uncounted = reduces ? 3 : 1;
  const bool counted = !waits || decoder.argument_count() > uncounted;
  decoder.expect_arguments(uncounted + counted);

  Operand result = kNoOperand;
  Operand vote = kNoOperand;
  if (reduces) {
    decoder.modes.variant = decoder.require_any({"popc", "and", "or"});
    result = decoder.result(
        0, decoder.take_type({decoder.modes.variant == 0 ? Type::kU32 : Type::kPred}));
    vote = decoder.source(2 + counted, Type::kPred);
  }
  const Operand barrier = decoder.source(size_t{reduces}, Type::kU32);
  const Operand threads = counted ? decoder.source(reduces + 1, Type::kU32) : decoder.constant(0);
  decoder
      .emit(waits ? arrive_at_barrier<true> : arrive_at_barrier<false>, {result},
            {barrier, threads, vote})
      .inner = reduces ? answer_barrier : nullptr;
}

void decode_shfl(Decoder& decoder) {
  constexpr std::array<Handler, 4> kAnswers{answer_lanes<shuffle<Shuffle::kUp>, false>,
                                            answer_lanes<shuffle<Shuffle::kDown>, false>,
                                            answer_lanes<shuffle<Shuffle::kButterfly>, false>,
                                            answer_lanes<shuffle<Shuffle::kIndex>, false>};
  decoder.require("sync");
  const Handler answer = kAnswers[decoder.require_any({"up", "down", "bfly", "idx"})];
  const Type type = decoder.modes.type = decoder.take_type({Type::kB32});
  decoder.expect_arguments(5);
  decoder
      .emit(gather_lanes, decoder.result_pair(0, type),
            std::array{decoder.source(4, type), decoder.source(1, type), decoder.source(2, type),
                       decoder.source(3, type)})
      .inner = answer;
}

void decode_vote(Decoder& decoder) {
  constexpr std::array<Handler, 4> kAnswers{answer_lanes<ballot>, answer_lanes<vote_all>,
                                            answer_lanes<vote_any>, answer_lanes<vote_uniform>};
  const uint8_t mode = decoder.require_any({"ballot", "all", "any", "uni"});
  decoder.modes.type = Type::kPred;
  emit_gathering(decoder, kAnswers[mode],
                 decoder.take_type({mode == 0 ? Type::kB32 : Type::kPred}));
}

void decode_match(Decoder& decoder) {
  const bool any = decoder.require_any({"any", "all"}) == 0;
  decoder.modes.type = decoder.take_type({Type::kB32, Type::kB64});
  emit_gathering(decoder, any ? answer_lanes<match_any, false> : answer_lanes<match_all>,
                 Type::kB32);
}

void decode_redux(Decoder& decoder) {
  constexpr std::array<Handler, 6> kAnswers{
      answer_lanes<reduce<Reduction::kAdd>>, answer_lanes<reduce<Reduction::kMin>>,
      answer_lanes<reduce<Reduction::kMax>>, answer_lanes<reduce<Reduction::kAnd>>,
      answer_lanes<reduce<Reduction::kOr>>,  answer_lanes<reduce<Reduction::kXor>>};
  const uint8_t mode = decoder.require_any({"add", "min", "max", "and", "or", "xor"});
  decoder.modes.type = decoder.take_type(mode < 3 ? kWordTypes : TypeSet{Type::kB32});
  emit_gathering(decoder, kAnswers[mode], decoder.modes.type);
}

void decode_elect(Decoder& decoder) {
  decoder.require("sync");
  decoder.expect_arguments(2);
  decoder
      .emit(gather_lanes, decoder.result_pair(0, Type::kB32),
            std::array{decoder.source(1, Type::kB32), decoder.constant(0)})
      .inner = answer_lanes<elect_first, false>;
}

void decode_activemask(Decoder& decoder) {
  decoder.emit_simple(read_active_mask, decoder.take_type({Type::kB32}), {});
}

}  // namespace cupola::sim::ptx
