#include "ptx/isa/matrix/matrix.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ptx/isa/float_format.hpp"
#include "ptx/isa/lanewise.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr FloatFormat kHalf = FloatFormat::of(Type::kF16);

void gather_warp(Warp& warp, const Instruction& instruction) { warp.gather_all(instruction); }

double half_value(uint16_t bits) {
  static const auto kValues = [] {
    std::vector<float> values(1 << 16);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(kHalf.decode(i));
    return new std::vector<float>(std::move(values));  // Kernels may still be running at exit.
  }();
  return (*kValues)[bits];
}

}  // namespace

double decode_element(Element element, uint64_t bits) {
  switch (element) {
    case Element::kF16: return half_value(bits);
    case Element::kBf16: return from_bits<float>(bits << 16);
    case Element::kTf32: return from_bits<float>(bits & ~low_bits(13));
    case Element::kF32: return from_bits<float>(bits);
    case Element::kF64: return from_bits<double>(bits);
    case Element::kE4m3: return FloatFormat::of(Type::kE4m3x2).decode(bits);
    case Element::kE5m2: return half_value(bits << 8);
    case Element::kU8:
    case Element::kU4: return static_cast<double>(bits & low_bits(bits_of(element)));
    case Element::kS32:
    case Element::kS8:
    case Element::kS4: break;
  }
  return static_cast<double>(static_cast<int64_t>(extend(bits, bits_of(element), true)));
}

uint64_t encode_element(Element element, double value, bool saturates) {
  if (element == Element::kF16) return kHalf.encode(value, {});
  if (element == Element::kF64) return to_bits(value);
  if (element != Element::kS32) return to_bits(static_cast<float>(value));
  const double limit = saturates ? 0x1p31 : 0x1p62;
  return std::isnan(value)
             ? 0
             : static_cast<int64_t>(std::clamp(value, -limit, limit - 1)) & low_bits(32);
}

Product take_shape(Decoder& decoder) {
  for (const std::string_view modifier : decoder.modifiers()) {
    const char* next = modifier.begin();
    const auto number_after = [&](char letter) {
      unsigned number = 0;
      if (next != modifier.end() && *next == letter)
        next = std::from_chars(next + 1, modifier.end(), number).ptr;
      return number;
    };
    const unsigned m = number_after('m');
    const unsigned n = number_after('n');
    const unsigned k = number_after('k');
    if (m == 0 || n == 0 || k == 0) continue;
    if (m > 64 || n > 256 || k > 64 || m % 8 != 0 || n % 8 != 0 || k % 4 != 0)
      decoder.unsupported("this shape");
    decoder.take(modifier);
    return {static_cast<uint8_t>(m), static_cast<uint8_t>(k), static_cast<uint16_t>(n)};
  }
  decoder.invalid("needs a shape");
}

std::vector<Element> take_elements(Decoder& decoder) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"f16", "bf16", "tf32", "f32", "f64", "e4m3", "e5m2", "s32", "s8", "u8", "s4", "u4"});
  if (decoder.take("b1")) decoder.unsupported("matrices of single bits");
  if (decoder.take_any({"sp", "sp::ordered_metadata"})) decoder.unsupported("sparse matrices");
  std::vector<Element> elements;
  for (const std::string_view modifier : std::vector{decoder.modifiers()}) {
    const auto* name = std::ranges::find(kNames, modifier);
    if (name != kNames.end() && decoder.take(modifier))
      elements.push_back(static_cast<Element>(name - kNames.begin()));
  }
  return elements;
}

void multiply_add(const Matrix& a, const Matrix& b, Matrix& sum) {
  for (size_t row = 0; row < sum.values.size() / sum.columns; ++row) {
    double* __restrict out = &sum.values[row * sum.columns];
    for (size_t k = 0; k < a.columns; ++k) {
      const double factor = a.values[row * a.columns + k];
      const double* __restrict in = &b.values[k * b.columns];
      for (size_t column = 0; column < b.columns; column += 8) {
        for (size_t i = 0; i < 8; ++i) out[column + i] += factor * in[column + i];
      }
    }
  }
}

// Each four lanes share a row of A and of the sum, or a column of B.

std::pair<unsigned, unsigned> layout_of_a(const Product& product, unsigned lane, unsigned index) {
  const unsigned packing = packing_of(product.a);
  const unsigned halves = product.m == 8 ? 1 : 2;
  const unsigned reg = index / packing;
  return {lane / 4 + 8 * (reg % halves), (reg / halves * 4 + lane % 4) * packing + index % packing};
}

std::pair<unsigned, unsigned> layout_of_b(const Product& product, unsigned lane, unsigned index) {
  const unsigned packing = packing_of(product.b);
  return {(index / packing * 4 + lane % 4) * packing + index % packing, lane / 4};
}

std::pair<unsigned, unsigned> layout_of_sum(const Product& product, unsigned lane, unsigned index) {
  const unsigned halves = product.m == 8 ? 1 : product.m == 32 ? 4 : 2;
  return {lane / 4 + 8 * (index / 2 % halves), index / 2 / halves * 8 + lane % 4 * 2 + index % 2};
}

void Fragment::read(const Warp& warp, const Product& product, Matrix& into) const {
  const unsigned packing = packing_of(element);
  for (unsigned index = 0; index < registers.size() * packing; ++index) {
    const uint64_t* lanes = warp.source(registers[index / packing]);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const auto [row, column] = layout(product, lane, index);
      into(row, column) =
          decode_element(element, lanes[lane] >> (index % packing * bits_of(element)));
    }
  }
}

void Fragment::write(Warp& warp, const Product& product, Matrix& from, bool saturates) const {
  const unsigned packing = packing_of(element);
  for (unsigned reg = 0; reg < registers.size(); ++reg) {
    warp.set_poison(registers[reg], warp.active(), {});
    for (const unsigned lane : Lanes{warp.active()}) {
      uint64_t bits = 0;
      for (unsigned part = 0; part < packing; ++part) {
        const auto [row, column] = layout(product, lane, reg * packing + part);
        bits |= encode_element(element, from(row, column), saturates) << (part * bits_of(element));
      }
      warp.result(registers[reg])[lane] = bits;
    }
  }
}

Instruction& emit_for_warp(Decoder& decoder, Handler handler, OperandList list,
                           uint64_t immediate) {
  Instruction& instruction = decoder.emit(gather_warp, std::move(list));
  instruction.inner = handler;
  instruction.immediate = immediate;
  return instruction;
}

}  // namespace cupola::sim::ptx
