// Single and double precision, on the host's own arithmetic.

#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

template <class T>
T flush_subnormal(T value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(T{0}, value) : value;
}

/// Single precision has one NaN.
float settle(float result, auto...) {
  // Without a branch, so that loops over lanes are vectorized.
  const uint32_t nan = std::isnan(result) ? ~0U : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(result) & ~nan) | nan >> 1);
}

/// Double precision passes on the first NaN among `sources`, made quiet. Hosts differ in this.
double settle(double result, auto... sources) {
  if (!std::isnan(result)) [[likely]]
    return result;
  constexpr uint64_t kQuiet = uint64_t{1} << 51;
  for (const double source : {sources...}) {
    if (std::isnan(source)) return from_bits<double>(to_bits(source) | kQuiet);
  }
  return from_bits<double>(0xFFF8'0000'0000'0000);
}

template <class T>
T float_add(T a, T b) {
  return settle(a + b, b, a);
}
template <class T>
T float_sub(T a, T b) {
  return settle(a - b, b, a);
}
template <class T>
T float_mul(T a, T b) {
  return settle(a * b, b, a);
}
template <class T>
T float_fma(T a, T b, T c) {
  return settle(std::fma(a, b, c), b, c, a);
}
template <class T>
T float_div(T a, T b) {
  return settle(a / b, a, b);
}
template <class T>
T float_rcp(T a) {
  return settle(1 / a, a);
}
template <class T>
T float_sqrt(T a) {
  return settle(std::sqrt(a), a);
}
template <class T>
T float_rsqrt(T a) {
  return settle(static_cast<T>(1 / std::sqrt(double{a})), a);
}
template <class T>
T float_abs(T a) {
  return settle(std::fabs(a), a);
}
template <class T>
T float_neg(T a) {
  return settle(-a, a);
}

float approximate_div(float a, float b) {
  return settle(std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b);
}

float float_sin(float a) { return settle(std::sin(a)); }
float float_cos(float a) { return settle(std::cos(a)); }
float float_ex2(float a) { return settle(std::exp2(a)); }
float float_lg2(float a) { return settle(std::log2(a)); }
float float_tanh(float a) { return settle(std::tanh(a)); }

/// The `.approx.ftz.f64` forms read and write the upper 32 bits alone.
template <double (*Operation)(double)>
uint64_t on_upper_half(uint64_t a) {
  constexpr uint64_t kUpper = ~low_bits(32);
  const double result = flush_subnormal(Operation(flush_subnormal(from_bits<double>(a & kUpper))));
  return (std::isnan(result) ? low_bits(63) : to_bits(result)) & kUpper;
}

uint64_t extreme_of(uint64_t a, uint64_t b, Modes modes) {
  return float_extreme(FloatFormat::of(modes.type), a, b, modes);
}

uint64_t with_sign_of(uint64_t sign, uint64_t value, Modes modes) {
  const uint64_t bit = FloatFormat::of(modes.type).sign();
  return (sign & bit) | (value & ~bit);
}

template <class T>
bool has_property(T a, Modes modes) {
  const int kind = std::fpclassify(a);
  const std::array answers{
      kind != FP_INFINITE && kind != FP_NAN, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
      kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
  return answers[modes.variant];
}

// Twice an operation's result, rounded with one more bit of room below the smallest normal number.
// Those left out are exact there, or approximate anyway.
float doubled(float (*operation)(float), float a) {
  return operation == float_rcp<float> ? operation(a / 2) : 2 * operation(a);
}
float doubled(float (*operation)(float, float), float a, float b) {
  const bool scales = operation == float_mul<float> || operation == float_div<float>;
  return scales ? operation(2 * a, b) : 2 * operation(a, b);
}
float doubled(float (*fma)(float, float, float), float a, float b, float c) {
  return fma(2 * a, b, 2 * c);
}

/// Adds `.ftz` and `.sat` to an operation.
template <auto Operation, class... Sources>
float modified(Sources... sources, Modes modes) {
  if (modes.ftz) ((sources = flush_subnormal(sources)), ...);
  float result = Operation(sources...);
  // Hardware rounds as if exponents had no lower limit, and then flushes.
  if (modes.ftz && std::fabs(result) <= FLT_MIN &&
      (std::fabs(result) < FLT_MIN || std::fabs(doubled(Operation, sources...)) < 2 * FLT_MIN)) {
    result = std::copysign(0.0F, result);
  }
  if (modes.saturate) result = result > 0 ? std::min(result, 1.0F) : 0;
  return result;
}

template <auto Operation, class... Sources>
constexpr Handler modified_handler(float (*)(Sources...)) {
  return lanewise<static_cast<float (*)(Sources..., Modes)>(modified<Operation, Sources...>)>;
}

template <auto Operation>
Handler single(const Modes& modes) {
  return modes.ftz || modes.saturate ? modified_handler<Operation>(Operation)
                                     : lanewise_hot<Operation>();
}

template <auto Single, auto Double>
Handler by_precision(const Modes& modes) {
  return modes.type == Type::kF32 ? single<Single>(modes) : lanewise_hot<Double>();
}

/// `by_precision`, for an operation that takes the host one quick instruction.
template <auto Single, auto Double>
Handler quick_by_precision(const Modes& modes) {
  if (modes.type != Type::kF32) return lanewise_hot<Double>();
  return modes.ftz || modes.saturate ? modified_handler<Single>(Single) : halfwise_hot<Single>();
}

/// The call through a pointer keeps the compiler from moving arithmetic out of the mode.
void in_rounding_mode(Warp& warp, const Instruction& instruction) {
  constexpr std::array kHostModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kHostModes[static_cast<int>(instruction.modes.rounding)]);
  instruction.inner(warp, instruction);
  std::fesetround(FE_TONEAREST);
}

void emit_rounded(Decoder& decoder, Handler handler, size_t sources) {
  const bool nearest = decoder.modes.rounding == Rounding::kNearestEven;
  decoder.emit_uniform(nearest ? handler : in_rounding_mode, sources).inner = handler;
}

Modes& take_precision(Decoder& decoder) {
  Modes& modes = decoder.modes;
  modes.type = decoder.take_type(kFloatTypes);
  modes.ftz = modes.type == Type::kF32 && decoder.take("ftz");
  return modes;
}

void require_rounding(Decoder& decoder) {
  if (!decoder.take_rounding()) decoder.invalid("needs a rounding mode");
}

}  // namespace

void decode_float_arithmetic(Decoder& decoder) {
  Modes& modes = take_precision(decoder);
  modes.saturate = modes.type == Type::kF32 && decoder.take("sat");
  const std::string_view opcode = decoder.opcode();
  if (opcode == "fma" || opcode == "mad") {
    require_rounding(decoder);
    return emit_rounded(decoder, quick_by_precision<float_fma<float>, float_fma<double>>(modes), 3);
  }
  decoder.take_rounding();
  Handler handler = quick_by_precision<float_mul<float>, float_mul<double>>(modes);
  if (opcode == "add") handler = quick_by_precision<float_add<float>, float_add<double>>(modes);
  if (opcode == "sub") handler = quick_by_precision<float_sub<float>, float_sub<double>>(modes);
  emit_rounded(decoder, handler, 2);
}

void decode_float_divide(Decoder& decoder) {
  const Modes& modes = take_precision(decoder);
  if (modes.type == Type::kF32 && decoder.take("approx")) {
    return emit_rounded(decoder, single<approximate_div>(modes), 2);
  }
  if (modes.type == Type::kF64 || !decoder.take("full")) require_rounding(decoder);
  emit_rounded(decoder, by_precision<float_div<float>, float_div<double>>(modes), 2);
}

void decode_root_or_reciprocal(Decoder& decoder) {
  const Modes& modes = take_precision(decoder);
  const std::string_view opcode = decoder.opcode();
  const bool approximate = decoder.take("approx");
  if (!approximate && opcode == "rsqrt") decoder.invalid("needs .approx");
  if (!approximate) require_rounding(decoder);
  const bool coarse = approximate && opcode != "sqrt" && decoder.take("ftz");

  Handler handler = by_precision<float_sqrt<float>, float_sqrt<double>>(modes);
  if (opcode == "rcp") {
    handler = coarse ? lanewise<on_upper_half<float_rcp<double>>>
                     : by_precision<float_rcp<float>, float_rcp<double>>(modes);
  } else if (opcode == "rsqrt") {
    handler = coarse ? lanewise<on_upper_half<float_rsqrt<double>>>
                     : by_precision<float_rsqrt<float>, float_rsqrt<double>>(modes);
  }
  emit_rounded(decoder, handler, 1);
}

void decode_transcendental(Decoder& decoder) {
  Modes& modes = decoder.modes;
  const std::string_view opcode = decoder.opcode();
  decoder.require("approx");
  modes.type = decoder.take_type({Type::kF32});
  modes.ftz = opcode != "tanh" && decoder.take("ftz");
  Handler handler = lanewise<float_tanh>;
  if (opcode == "sin") handler = single<float_sin>(modes);
  if (opcode == "cos") handler = single<float_cos>(modes);
  if (opcode == "ex2") handler = single<float_ex2>(modes);
  if (opcode == "lg2") handler = single<float_lg2>(modes);
  decoder.emit_uniform(handler, 1);
}

void decode_float_sign(Decoder& decoder) {
  const Modes& modes = take_precision(decoder);
  decoder.emit_uniform(decoder.opcode() == "abs"
                           ? by_precision<float_abs<float>, float_abs<double>>(modes)
                           : by_precision<float_neg<float>, float_neg<double>>(modes),
                       1);
}

void decode_float_extreme(Decoder& decoder) {
  Modes& modes = take_precision(decoder);
  modes.variant = decoder.opcode() == "max";
  modes.keep_nan = modes.type == Type::kF32 && decoder.take("NaN");
  modes.xorsign = modes.type == Type::kF32 && decoder.take("xorsign");
  if (modes.xorsign) decoder.require("abs");
  decoder.emit_uniform(lanewise<extreme_of>, 2);
}

void decode_copysign(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kFloatTypes);
  decoder.emit_uniform(lanewise<with_sign_of>, 2);
}

void decode_testp(Decoder& decoder) {
  decoder.modes.variant =
      decoder.require_any({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = decoder.take_type(kFloatTypes);
  decoder.emit_simple(
      type == Type::kF32 ? lanewise<has_property<float>> : lanewise<has_property<double>>,
      Type::kPred, {type});
}

}  // namespace cupola::sim::ptx
