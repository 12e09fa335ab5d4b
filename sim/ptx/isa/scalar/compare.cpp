#include <cmath>

#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcomes : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

enum Combination : uint8_t { kWithAnd, kWithOr, kWithXor };

/// Returns 1 or 0, as a word and without a branch, so that loops over lanes are vectorized.
template <class T>
uint32_t compare_values(T a, T b, Modes modes) {
  const auto answer_for = [&](Outcomes outcome) { return modes.variant / outcome & 1U; };
  // At most one other outcome happens, and it turns the answer for equal values into its own.
  const auto change = [&](Outcomes outcome, bool happens) {
    return (answer_for(outcome) ^ answer_for(kEqual)) & (0U - happens);
  };
  uint32_t answer = answer_for(kEqual) ^ change(kLess, a < b) ^ change(kGreater, a > b);
  if constexpr (std::is_floating_point_v<T>) answer ^= change(kUnordered, std::isunordered(a, b));
  return answer;
}

template <unsigned Shift>
bool compare_encoded(uint64_t a, uint64_t b, Modes modes) {
  const FloatFormat format = FloatFormat::of(modes.source_type);
  const auto value = [&](uint64_t bits) {
    return format.decode(modes.ftz ? format.flush(bits >> Shift) : bits >> Shift);
  };
  return compare_values(value(a), value(b), modes) != 0;
}

/// Operands: two results, the answers for the two halves, and the predicate to combine them with.
void combine_answers(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const Modes modes = instruction.modes;
  const uint64_t invert = packed_count(modes.source_type) == 1;
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t with = warp.source(operands[4])[lane];
    const auto combined = [&](uint64_t answer) {
      if (modes.variant == kWithAnd) return answer & with;
      return modes.variant == kWithOr ? answer | with : answer ^ with;
    };
    warp.result(operands[0])[lane] = combined(warp.source(operands[2])[lane]);
    if (operands[1] == kNoOperand) continue;
    warp.result(operands[1])[lane] = combined(warp.source(operands[3])[lane] ^ invert);
  }
}

uint64_t choose_by_predicate(uint64_t a, uint64_t b, uint64_t predicate) {
  return b ^ ((a ^ b) & (0 - (predicate & 1)));
}

uint64_t choose_halves(bool low, bool high, uint64_t value) {
  return (low ? value : 0) | (high ? value << 16 : 0);
}

uint8_t take_comparison(Decoder& decoder, Type type) {
  // In the order of their sets of outcomes, from 1.
  if (is_float(type)) {
    return 1 + decoder.require_any({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                    "leu", "gtu", "neu", "geu"});
  }
  if (kBitTypes.contains(type))
    return decoder.require_any({"eq", "ne"}) == 0 ? kEqual : kLess | kGreater;
  if (!is_signed(type)) {
    if (const auto index = decoder.take_any({"lo", "eq", "ls", "hi", "ne", "hs"}))
      return 1 + *index;
  }
  return 1 + decoder.require_any({"lt", "eq", "le", "gt", "ne", "ge"});
}

Handler comparison_handler(const Modes& modes) {
  const Type type = modes.source_type;
  if (type == Type::kF32 && !modes.ftz) return halfwise_hot<compare_values<float>>();
  if (type == Type::kF64) return lanewise_hot<compare_values<double>>();
  if (is_float(type)) return lanewise<compare_encoded<0>>;
  return for_integer(type, []<class T>(T) -> Handler {
    if constexpr (sizeof(T) == 4)
      return halfwise_hot<compare_values<T>>();
    else
      return lanewise_hot<compare_values<T>>();
  });
}

/// Emits what `setp` and `set` share. `second` gets the upper half's answer or, where there is only
/// one value, the opposite answer; it may be `kNoOperand`.
void emit_comparison(Decoder& decoder, Operand first, Operand second) {
  Modes& modes = decoder.modes;
  const Type type = modes.source_type = decoder.take_type(kScalarTypes | kHalfTypes);
  modes.ftz = decoder.take("ftz");
  modes.variant = take_comparison(decoder, type);
  const auto combination = decoder.take_any({"and", "or", "xor"});
  decoder.expect_arguments(combination ? 4 : 3);
  const Operand a = decoder.source(1, type);
  const Operand b = decoder.source(2, type);
  if (!combination && second == kNoOperand) {
    decoder.emit(comparison_handler(modes), {first}, {a, b});
    return;
  }

  const bool packed = packed_count(type) == 2;
  const Operand low = decoder.temporary();
  const Operand high = packed ? decoder.temporary() : low;
  const Operand with = combination ? decoder.source(3, Type::kPred) : decoder.constant(1);
  decoder.emit(comparison_handler(modes), {low}, {a, b});
  if (packed) decoder.emit(lanewise<compare_encoded<16>>, {high}, {a, b});
  modes.variant = combination.value_or(kWithAnd);
  decoder.emit(combine_answers, {first, second}, {low, high, with});
}

}  // namespace

void decode_setp(Decoder& decoder) {
  const auto [first, second] = decoder.result_pair(0, Type::kPred);
  emit_comparison(decoder, first, second);
}

void decode_set(Decoder& decoder) {
  const Type type =
      decoder.take_type(kWordTypes | kHalfTypes | TypeSet{Type::kU16, Type::kS16, Type::kF32});
  const Operand result = decoder.result(0, type);
  const Operand low = decoder.temporary();
  const Operand high = decoder.temporary();
  emit_comparison(decoder, low, high);

  const uint64_t truth = is_float(type) ? FloatFormat::of(type).encode(1.0, {}) : ~uint64_t{0};
  if (packed_count(decoder.modes.source_type) == 2) {
    decoder.emit(lanewise<choose_halves>, {result}, {low, high, decoder.constant(truth & 0xFFFF)});
  } else {
    decoder.emit(lanewise_hot<choose_by_predicate>(), {result},
                 {decoder.constant(truth), decoder.constant(0), low});
  }
}

void decode_selp(Decoder& decoder) {
  const Type type = decoder.take_type(kScalarTypes);
  decoder.emit_simple(lanewise_hot<choose_by_predicate>(), type, {type, type, Type::kPred});
}

void decode_slct(Decoder& decoder) {
  Modes& modes = decoder.modes;
  const Type type = decoder.take_type(kScalarTypes);
  modes.source_type = decoder.take_type({Type::kS32, Type::kF32});
  modes.ftz = modes.source_type == Type::kF32 && decoder.take("ftz");
  modes.variant = kGreater | kEqual;
  decoder.expect_arguments(4);
  const Operand holds = decoder.temporary();
  decoder.emit(comparison_handler(modes), {holds},
               {decoder.source(3, modes.source_type), decoder.constant(0)});
  decoder.emit(lanewise_hot<choose_by_predicate>(), {decoder.result(0, type)},
               {decoder.source(1, type), decoder.source(2, type), holds});
}

}  // namespace cupola::sim::ptx
