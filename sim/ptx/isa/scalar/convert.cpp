#include <algorithm>
#include <cmath>

#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr TypeSet kConvertibleTypes =
    kIntegerTypes | kFloatTypes | kHalfTypes |
    TypeSet{Type::kU8, Type::kS8, Type::kTf32, Type::kE4m3x2, Type::kE5m2x2};

uint64_t largest_integer(Type type) { return low_bits(bits_of(type) - is_signed(type)); }
int64_t smallest_integer(Type type) { return is_signed(type) ? ~largest_integer(type) : 0; }

uint64_t resize_integer(uint64_t a, Modes modes) {
  return extend(extend(a, modes.source_type), modes.type);
}

uint64_t clamp_integer(uint64_t a, Modes modes) {
  a = extend(a, modes.source_type);
  if (is_signed(modes.source_type) && static_cast<int64_t>(a) < 0) {
    return std::max<int64_t>(a, smallest_integer(modes.type));
  }
  return std::min(a, largest_integer(modes.type));
}

uint64_t integer_to_float(uint64_t a, Modes modes) {
  const FloatFormat format = FloatFormat::of(modes.type);
  a = extend(a, modes.source_type);
  const bool negative = is_signed(modes.source_type) && static_cast<int64_t>(a) < 0;
  if (modes.saturate) return format.encode(negative || a == 0 ? 0.0 : 1.0, modes);
  return format.encode(negative, negative ? 0 - a : a, 0, modes.rounding);
}

/// The source's value, after `.ftz` and any rounding to an integer.
double source_value(uint64_t a, Modes modes) {
  const FloatFormat format = FloatFormat::of(modes.source_type);
  const double value =
      format.decode(modes.ftz && modes.source_type == Type::kF32 ? format.flush(a) : a);
  if (!modes.integral) return value;
  switch (modes.rounding) {
    case Rounding::kTowardZero: return std::trunc(value);
    case Rounding::kDown: return std::floor(value);
    case Rounding::kUp: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

uint64_t float_to_integer(uint64_t a, Modes modes) {
  const Type type = modes.type;
  const double value = source_value(a, modes);
  if (std::isnan(value)) {
    const bool wide = modes.source_type == Type::kF64 || bits_of(type) == 64;
    return wide ? extend(uint64_t{1} << (bits_of(type) - 1), type) : 0;
  }
  if (value >= static_cast<double>(largest_integer(type))) return largest_integer(type);
  if (value <= static_cast<double>(smallest_integer(type))) return smallest_integer(type);
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                   : static_cast<uint64_t>(value);
}

/// The ISA promises only some NaN. These are the ones that hardware gives.
uint64_t convert_nan(uint64_t a, Modes modes) {
  const FloatFormat from = FloatFormat::of(modes.source_type);
  const FloatFormat to = FloatFormat::of(modes.type);
  if (modes.rounding == Rounding::kNearestAway) return (a >> 13) - modes.finite;
  if (modes.source_type == Type::kBf16 && modes.type == Type::kF32 && !modes.ftz) return a << 16;
  if (from.bits() != 64 && to.bits() != 64) return to.nan();

  if (modes.ftz && modes.source_type == Type::kF32) a = from.nan();
  const uint64_t payload = a << (64 - from.fraction_bits) >> (64 - to.fraction_bits);
  return (a & from.sign() ? to.sign() : 0) | to.infinity() | to.quiet_bit() | payload;
}

uint64_t float_to_float(uint64_t a, Modes modes) {
  const double value = source_value(a, modes);
  Modes rounding = modes;
  rounding.ftz = modes.ftz && modes.type == Type::kF32;
  const uint64_t result = std::isnan(value) && !modes.saturate
                              ? convert_nan(a, modes)
                              : FloatFormat::of(modes.type).encode(value, rounding);
  return modes.type == Type::kTf32 ? result << 13 : result;
}

/// The first source goes to the upper half.
uint64_t floats_to_pair(uint64_t high, uint64_t low, Modes modes) {
  return float_to_float(high, modes) << (bits_of(modes.type) / 2) | float_to_float(low, modes);
}

uint64_t pair_to_pair(uint64_t a, Modes modes) {
  return floats_to_pair(a >> (bits_of(modes.source_type) / 2), a, modes);
}

template <class To, class From>
To host_cast(From a) {
  return static_cast<To>(a);
}

/// The host's own instruction, for the commonest conversions.
Handler host_conversion(const Modes& modes) {
  if (modes.saturate || modes.ftz || modes.integral || modes.rounding != Rounding::kNearestEven) {
    return nullptr;
  }
  const auto is = [&](Type to, Type from) { return modes.type == to && modes.source_type == from; };
  if (is(Type::kF32, Type::kF32) || is(Type::kF64, Type::kF64))
    return lanewise_hot<host_cast<uint64_t, uint64_t>>();
  if (is(Type::kS64, Type::kS32)) return lanewise_hot<host_cast<int64_t, int32_t>>();
  if (is(Type::kU64, Type::kU32)) return lanewise_hot<host_cast<uint64_t, uint32_t>>();
  if (is(Type::kU32, Type::kU64)) return lanewise_hot<host_cast<uint32_t, uint64_t>>();
  if (is(Type::kF32, Type::kS32)) return lanewise_hot<host_cast<float, int32_t>>();
  if (is(Type::kF32, Type::kU32)) return lanewise_hot<host_cast<float, uint32_t>>();
  if (is(Type::kF64, Type::kS32)) return lanewise_hot<host_cast<double, int32_t>>();
  if (is(Type::kF64, Type::kF32)) return lanewise_hot<host_cast<double, float>>();
  if (is(Type::kF32, Type::kF64)) return lanewise_hot<host_cast<float, double>>();
  return nullptr;
}

Handler conversion_handler(const Modes& modes) {
  if (const Handler handler = host_conversion(modes)) return handler;
  if (is_float(modes.source_type)) {
    if (packed_count(modes.source_type) == 2) return lanewise<pair_to_pair>;
    return is_float(modes.type) ? lanewise<float_to_float> : lanewise<float_to_integer>;
  }
  if (is_float(modes.type)) return lanewise<integer_to_float>;
  return modes.saturate ? lanewise<clamp_integer> : lanewise_hot<resize_integer>();
}

/// `modes.variant` is the width of each of the two, and the bits of `rest` move up above them.
uint32_t pack_saturated(int32_t high, int32_t low, uint32_t rest, Modes modes) {
  const unsigned bits = modes.variant;
  const bool has_sign = is_signed(modes.type);
  const auto most = static_cast<int32_t>(low_bits(bits - has_sign));
  const auto field = [&](int32_t value) {
    return static_cast<uint32_t>(std::clamp(value, has_sign ? ~most : 0, most)) & low_bits(bits);
  };
  return (uint64_t{rest} << bits | field(high)) << bits | field(low);
}

void decode_pack(Decoder& decoder) {
  decoder.require("sat");
  const uint8_t kind = decoder.require_any({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  const bool has_rest = kind < 6;
  decoder.modes.variant = 2 << kind / 2;
  decoder.modes.type = kind % 2 != 0 ? Type::kS32 : Type::kU32;
  decoder.require("s32");
  if (has_rest) decoder.require("b32");
  decoder.expect_arguments(3 + has_rest);
  decoder.emit(lanewise<pack_saturated>, {decoder.result(0, Type::kB32)},
               {decoder.source(1, Type::kS32), decoder.source(2, Type::kS32),
                has_rest ? decoder.source(3, Type::kB32) : decoder.constant(0)});
}

void take_conversion_rounding(Decoder& decoder) {
  Modes& modes = decoder.modes;
  const Type to = modes.type;
  const Type from = modes.source_type;
  if (is_float(from) && (!is_float(to) || to == from)) {
    const Decoder::Names names{"rni", "rzi", "rmi", "rpi"};
    const auto index = to == from ? decoder.take_any(names) : decoder.require_any(names);
    modes.integral = index.has_value();
    modes.rounding = static_cast<Rounding>(index.value_or(0));
  } else if (to == Type::kTf32 && decoder.take("rna")) {
    modes.rounding = Rounding::kNearestAway;
  } else if (is_float(to) && !decoder.take_rounding() &&
             (!is_float(from) || FloatFormat::of(to).bits() < FloatFormat::of(from).bits())) {
    decoder.invalid("needs a rounding mode");
  }
}

}  // namespace

void decode_cvt(Decoder& decoder) {
  Modes& modes = decoder.modes;
  if (decoder.take("pack")) return decode_pack(decoder);
  const Type to = modes.type = decoder.take_type(kConvertibleTypes);
  const Type from = modes.source_type = decoder.take_type(kConvertibleTypes);
  take_conversion_rounding(decoder);
  modes.saturate = decoder.take("sat");
  // The instruction that narrows to half precision has no such mode.
  modes.ftz = decoder.take("ftz") && to != Type::kF16;
  modes.relu = is_float(to) && is_float(from) && decoder.take("relu");
  modes.finite = is_float(to) && is_float(from) && decoder.take("satfinite");

  if (packed_count(to) == 2 && from == Type::kF32) {
    decoder.emit_simple(lanewise<floats_to_pair>, to, {from, from});
    return;
  }
  if (packed_count(to) != packed_count(from) || from == Type::kTf32) {
    decoder.invalid("there is no such conversion");
  }
  decoder.expect_arguments(2);
  decoder
      .emit(conversion_handler(modes),
            {decoder.result(decoder.argument(0), to, Decoder::Fit::kAtLeast)},
            {decoder.source(decoder.argument(1), from, Decoder::Fit::kAtLeast)})
      .flow = is_float(to) || is_float(from) ? Flow::kCompute : Flow::kCopy;
}

}  // namespace cupola::sim::ptx
