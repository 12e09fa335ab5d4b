// Half precision and bfloat16, alone or in pairs.

#include <cmath>

#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

/// One element of each source.
struct Elements {
  FloatFormat format;
  Modes modes;
  std::array<uint64_t, 3> bits;

  double operator[](size_t i) const {
    return format.decode(modes.ftz ? format.flush(bits[i]) : bits[i]);
  }
  uint64_t fma(double a, double b, double c) const { return narrow_fma(format, a, b, c, modes); }
  uint64_t round(double value) const { return fma(value, 1, -0.0); }
};

uint64_t half_add(const Elements& x) { return x.fma(x[0], 1, x[1]); }
uint64_t half_sub(const Elements& x) { return x.fma(x[0], 1, -x[1]); }
uint64_t half_mul(const Elements& x) { return x.round(x[0] * x[1]); }
uint64_t half_fma(const Elements& x) { return x.fma(x[0], x[1], x[2]); }
uint64_t half_abs(const Elements& x) { return x.round(std::fabs(x[0])); }
uint64_t half_neg(const Elements& x) { return x.round(-x[0]); }
uint64_t half_ex2(const Elements& x) { return x.round(std::exp2(x[0])); }
uint64_t half_tanh(const Elements& x) { return x.round(std::tanh(x[0])); }
uint64_t half_extreme(const Elements& x) {
  return float_extreme(x.format, x.bits[0], x.bits[1], x.modes);
}

template <uint64_t (*Operation)(const Elements&)>
void elementwise(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  Elements elements{FloatFormat::of(instruction.modes.type), instruction.modes, {}};
  for (const unsigned lane : Lanes{warp.active()}) {
    uint64_t result = 0;
    for (unsigned shift = 0; shift < bits_of(instruction.modes.type); shift += 16) {
      for (size_t i = 0; i < 3 && operands[i + 1] != kNoOperand; ++i) {
        elements.bits[i] = (warp.source(operands[i + 1])[lane] >> shift) & 0xFFFF;
      }
      result |= Operation(elements) << shift;
    }
    warp.result(operands[0])[lane] = result;
  }
}

/// Returns whether the type is IEEE half precision, which alone has `.ftz` and `.sat`.
bool take_half_type(Decoder& decoder) {
  Modes& modes = decoder.modes;
  modes.type = decoder.take_type(kHalfTypes);
  const bool ieee = modes.type == Type::kF16 || modes.type == Type::kF16x2;
  modes.ftz = ieee && decoder.take("ftz");
  return ieee;
}

}  // namespace

void decode_half_arithmetic(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  decoder.modes.saturate = take_half_type(decoder) && decoder.take("sat");
  if (opcode == "fma") {
    decoder.require("rn");
    decoder.modes.relu = decoder.take("relu");
    decoder.emit_uniform(elementwise<half_fma>, 3);
    return;
  }
  decoder.take("rn");
  Handler handler = elementwise<half_mul>;
  if (opcode == "add") handler = elementwise<half_add>;
  if (opcode == "sub") handler = elementwise<half_sub>;
  decoder.emit_uniform(handler, 2);
}

void decode_half_sign(Decoder& decoder) {
  take_half_type(decoder);
  decoder.emit_uniform(decoder.opcode() == "abs" ? elementwise<half_abs> : elementwise<half_neg>,
                       1);
}

void decode_half_extreme(Decoder& decoder) {
  Modes& modes = decoder.modes;
  take_half_type(decoder);
  modes.variant = decoder.opcode() == "max";
  modes.keep_nan = decoder.take("NaN");
  modes.xorsign = decoder.take("xorsign");
  if (modes.xorsign) decoder.require("abs");
  decoder.emit_uniform(elementwise<half_extreme>, 2);
}

void decode_half_transcendental(Decoder& decoder) {
  const bool exponential = decoder.opcode() == "ex2";
  decoder.require("approx");
  if (!take_half_type(decoder) && exponential) {
    decoder.require("ftz");
    decoder.modes.ftz = true;
  }
  decoder.emit_uniform(exponential ? elementwise<half_ex2> : elementwise<half_tanh>, 1);
}

}  // namespace cupola::sim::ptx
