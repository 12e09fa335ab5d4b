#include <algorithm>
#include <bit>
#include <optional>

#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

constexpr TypeSet kPackedTypes{Type::kU16x2, Type::kS16x2};

enum Half : uint8_t { kLow, kHigh, kWide };

// The low bits of these do not depend on the width or the sign.
uint64_t wrapping_add(uint64_t a, uint64_t b) { return a + b; }
uint64_t wrapping_sub(uint64_t a, uint64_t b) { return a - b; }
uint64_t wrapping_neg(uint64_t a) { return 0 - a; }
uint64_t wrapping_mad(uint64_t a, uint64_t b, uint64_t c) { return a * b + c; }
uint32_t wrapping_mad32(uint32_t a, uint32_t b, uint32_t c) { return a * b + c; }

int32_t saturate32(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }
int32_t saturating_add(int32_t a, int32_t b) { return saturate32(int64_t{a} + b); }
int32_t saturating_sub(int32_t a, int32_t b) { return saturate32(int64_t{a} - b); }

uint32_t packed_add(uint32_t a, uint32_t b) {
  return ((a + b) & 0xFFFF) | ((a >> 16) + (b >> 16)) << 16;
}

template <class T>
uint64_t wide_mad(T a, T b, uint64_t c) {
  return static_cast<uint64_t>(a) * static_cast<uint64_t>(b) + c;
}

/// `wide_mad` by a power of two, which is how an index becomes an address.
template <class T>
uint64_t wide_shift_add(uint64_t a, uint64_t shift, uint64_t c) {
  // AVX2 has no shift that extends the sign of 64 bits.
  constexpr uint64_t kSign = std::is_signed_v<T> ? uint64_t{1} << (8 * sizeof(T) - 1) : 0;
  return ((((a & low_bits(8 * sizeof(T))) ^ kSign) - kSign) << shift) + c;
}

template <class T>
uint64_t high_mad(T a, T b, uint64_t c) {
  using Product = std::conditional_t<std::is_signed_v<T>, Int128, Uint128>;
  return static_cast<uint64_t>(Product{a} * b >> (8 * sizeof(T))) + c;
}

int32_t saturating_high_mad(int32_t a, int32_t b, int32_t c) {
  return saturate32((int64_t{a} * b >> 32) + c);
}

uint64_t mad24(uint64_t a, uint64_t b, int32_t c, Modes modes) {
  const bool with_sign = is_signed(modes.type);
  const uint64_t product = extend(a, 24, with_sign) * extend(b, 24, with_sign);
  const int64_t sum =
      int64_t{static_cast<int32_t>(product >> (modes.variant == kHigh ? 16 : 0))} + c;
  return modes.saturate ? saturate32(sum) : sum;
}

// The ISA leaves division by zero open. These are the hardware's answers.
template <class T>
uint64_t quotient(T a, T b) {
  if (b == 0) return ~uint64_t{0};
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0 - static_cast<uint64_t>(a);
  return a / b;
}

template <class T>
uint64_t remainder_of(T a, T b) {
  if (b == 0) return ~uint64_t{0};
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
  return a % b;
}

uint64_t magnitude(uint64_t a, Modes modes) {
  const uint64_t value = extend(a, modes.type);
  return static_cast<int64_t>(value) < 0 ? 0 - value : value;
}

template <class T>
uint64_t sum_of_difference(T a, T b, uint64_t c) {
  return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b)) + c;
}

template <class T>
T integer_extreme(T a, T b, Modes modes) {
  const T result = modes.variant != 0 ? std::max(a, b) : std::min(a, b);
  return modes.relu ? std::max<T>(result, 0) : result;
}

template <class T>
uint32_t packed_extreme(uint32_t a, uint32_t b, Modes modes) {
  const auto part = [&](unsigned shift) -> uint32_t {
    return static_cast<uint16_t>(integer_extreme<T>(a >> shift, b >> shift, modes));
  };
  return part(0) | part(16) << 16;
}

/// `a` has `modes.count` parts, which multiply the bytes of `b` from byte `modes.variant` on.
uint64_t dot_product(uint64_t a, uint64_t b, uint64_t sum, Modes modes) {
  const unsigned width = 32 / modes.count;
  for (unsigned i = 0; i < modes.count; ++i) {
    sum += extend(a >> (i * width), width, is_signed(modes.type)) *
           extend(b >> (8 * (i + modes.variant)), 8, is_signed(modes.source_type));
  }
  return sum;
}

/// Operands: the sum, the carry out, a, b and the carry in. As on a GPU, a subtraction adds the
/// complement, so its carry is set when it does not borrow.
template <bool Subtract>
void add_with_carry(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const unsigned bits = bits_of(instruction.modes.type);
  for (const unsigned lane : Lanes{warp.active()}) {
    const Uint128 a = warp.source(operands[2])[lane] & low_bits(bits);
    const Uint128 b = warp.source(operands[3])[lane] & low_bits(bits);
    const uint64_t carry = warp.source(operands[4])[lane] & 1;
    const Uint128 sum = a + (Subtract ? b ^ low_bits(bits) : b) + carry;
    warp.result(operands[0])[lane] = static_cast<uint64_t>(sum);
    warp.result(operands[1])[lane] = static_cast<uint64_t>(sum >> bits);
  }
}

void emit_with_carry(Decoder& decoder, Handler handler, Operand a, Operand b, bool carry_out) {
  const Operand carry = decoder.builder().carry(decoder.line());
  decoder.emit(
      handler, {decoder.result(0, decoder.modes.type), carry_out ? carry : decoder.temporary()},
      {a, b,
       decoder.opcode().ends_with('c') ? carry : decoder.constant(decoder.opcode() == "sub")});
}

Type widened(Decoder& decoder, Type type) {
  if (bits_of(type) == 64) decoder.invalid("a 64-bit product cannot be .wide");
  return bits_of(type) == 16 ? Type::kB32 : Type::kB64;
}

/// The exponent, if `factor` is a constant power of two that is positive in any `type`.
std::optional<unsigned> exponent_of(const Argument& factor, Type type) {
  const uint64_t bits = factor.literal.bits;
  if (factor.kind != Argument::Kind::kLiteral || !std::has_single_bit(bits) ||
      bits >> (bits_of(type) - 1) != 0) {
    return std::nullopt;
  }
  return std::countr_zero(bits);
}

}  // namespace

void decode_integer_add(Decoder& decoder) {
  const bool subtract = decoder.opcode().starts_with("sub");
  const bool carry_out = decoder.take("cc");
  if (carry_out || decoder.opcode().ends_with('c')) {
    const Type type = decoder.modes.type = decoder.take_type(kWordTypes | kLongTypes);
    decoder.expect_arguments(3);
    return emit_with_carry(decoder, subtract ? add_with_carry<true> : add_with_carry<false>,
                           decoder.source(1, type), decoder.source(2, type), carry_out);
  }
  const Type type = decoder.modes.type =
      decoder.take_type(subtract ? kIntegerTypes : kIntegerTypes | kPackedTypes);
  Handler handler = subtract ? lanewise_hot<wrapping_sub>() : lanewise_hot<wrapping_add>();
  if (kPackedTypes.contains(type)) handler = lanewise<packed_add>;
  if (type == Type::kS32 && decoder.take("sat")) {
    handler = subtract ? lanewise<saturating_sub> : lanewise<saturating_add>;
  }
  decoder.emit_uniform(handler, 2);
}

void decode_integer_multiply(Decoder& decoder) {
  const bool adds = decoder.opcode() != "mul";
  const uint8_t half = decoder.require_any({"lo", "hi", "wide"});
  const Type type = decoder.modes.type = decoder.take_type(kIntegerTypes);
  const Type result = half == kWide ? widened(decoder, type) : type;

  Handler handler =
      bits_of(type) == 64 ? lanewise_hot<wrapping_mad>() : halfwise_hot<wrapping_mad32>();
  if (half == kWide) {
    handler = for_integer(type, []<class T>(T) -> Handler { return lanewise_hot<wide_mad<T>>(); });
  } else if (half == kHigh && adds && type == Type::kS32 && decoder.take("sat")) {
    handler = lanewise<saturating_high_mad>;
  } else if (half == kHigh) {
    handler = for_integer(type, []<class T>(T) -> Handler { return lanewise<high_mad<T>>; });
  }

  decoder.expect_arguments(adds ? 4 : 3);
  const Operand a = decoder.source(1, type);
  Operand b = decoder.source(2, type);
  if (const auto exponent = exponent_of(decoder.argument(2), type); exponent && half == kWide) {
    b = decoder.constant(*exponent);
    handler =
        for_integer(type, []<class T>(T) -> Handler { return lanewise_hot<wide_shift_add<T>>(); });
  }
  const Operand zero = decoder.constant(0);
  const Operand c = adds ? decoder.source(3, result) : zero;
  const bool carry_out = adds && half != kWide && decoder.take("cc");
  if (carry_out || decoder.opcode() == "madc") {
    const Operand product = decoder.temporary();
    decoder.emit(handler, {product}, {a, b, zero});
    emit_with_carry(decoder, add_with_carry<false>, product, c, carry_out);
  } else {
    decoder.emit(handler, {decoder.result(0, result)}, {a, b, c});
  }
}

void decode_multiply24(Decoder& decoder) {
  Modes& modes = decoder.modes;
  const bool adds = decoder.opcode() == "mad24";
  modes.variant = decoder.require_any({"lo", "hi"});
  const Type type = modes.type = decoder.take_type(kWordTypes);
  modes.saturate = adds && modes.variant == kHigh && type == Type::kS32 && decoder.take("sat");
  decoder.expect_arguments(adds ? 4 : 3);
  decoder.emit(lanewise<mad24>, {decoder.result(0, type)},
               {decoder.source(1, type), decoder.source(2, type),
                adds ? decoder.source(3, type) : decoder.constant(0)});
}

void decode_integer_divide(Decoder& decoder) {
  const bool divides = decoder.opcode() == "div";
  decoder.modes.type = decoder.take_type(kIntegerTypes);
  const auto choose = [=]<class T>(T) -> Handler {
    return divides ? lanewise<quotient<T>> : lanewise<remainder_of<T>>;
  };
  decoder.emit_uniform(for_integer(decoder.modes.type, choose), 2);
}

void decode_integer_sign(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kSignedTypes);
  decoder.emit_uniform(decoder.opcode() == "abs" ? lanewise<magnitude> : lanewise<wrapping_neg>, 1);
}

void decode_integer_extreme(Decoder& decoder) {
  Modes& modes = decoder.modes;
  modes.variant = decoder.opcode() == "max";
  modes.type = decoder.take_type(kIntegerTypes | kPackedTypes);
  modes.relu = (modes.type == Type::kS32 || modes.type == Type::kS16x2) && decoder.take("relu");
  Handler handler =
      for_integer(modes.type, []<class T>(T) -> Handler { return lanewise<integer_extreme<T>>; });
  if (modes.type == Type::kU16x2) handler = lanewise<packed_extreme<uint16_t>>;
  if (modes.type == Type::kS16x2) handler = lanewise<packed_extreme<int16_t>>;
  decoder.emit_uniform(handler, 2);
}

void decode_sad(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kIntegerTypes);
  const auto choose = []<class T>(T) -> Handler { return lanewise<sum_of_difference<T>>; };
  decoder.emit_uniform(for_integer(decoder.modes.type, choose), 3);
}

void decode_dot_product(Decoder& decoder) {
  Modes& modes = decoder.modes;
  modes.count = decoder.opcode() == "dp4a" ? 4 : 2;
  if (modes.count == 2) modes.variant = 2 * decoder.require_any({"lo", "hi"});
  modes.type = decoder.take_type(kWordTypes);
  modes.source_type = decoder.take_type(kWordTypes);
  decoder.emit_uniform(lanewise<dot_product>, 3);
}

}  // namespace cupola::sim::ptx
