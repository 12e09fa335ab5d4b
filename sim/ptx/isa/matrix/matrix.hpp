#pragma once

// What the tensor cores' instructions share: element types, and matrices spread over a warp.

#include <span>
#include <vector>

#include "ptx/exec/warp.hpp"
#include "ptx/isa/decoder.hpp"

namespace cupola::sim::ptx {

enum class Element : uint8_t {
  kF16,
  kBf16,
  kTf32,
  kF32,
  kF64,
  kE4m3,
  kE5m2,
  kS32,
  kS8,
  kU8,
  kS4,
  kU4
};

constexpr unsigned bits_of(Element element) {
  constexpr std::array<uint8_t, 12> kBits{16, 16, 32, 32, 64, 8, 8, 32, 8, 8, 4, 4};
  return kBits[static_cast<size_t>(element)];
}
/// How many a register holds.
constexpr unsigned packing_of(Element element) { return std::max(1U, 32 / bits_of(element)); }
constexpr Type register_type_of(Element element) {
  return element == Element::kF64 ? Type::kB64 : Type::kB32;
}

/// A double holds every element exactly, and sums of integers too.
double decode_element(Element element, uint64_t bits);
uint64_t encode_element(Element element, double value, bool saturates);

/// The shape and the types of D = A B + C. It fits in an instruction's immediate.
struct Product {
  uint8_t m = 0;
  uint8_t k = 0;
  uint16_t n = 0;
  Element d{}, a{}, b{}, c{};

  static Product of(const Instruction& instruction) {
    return std::bit_cast<Product>(instruction.immediate);
  }
};

/// Takes `.m16n8k16` and the like.
Product take_shape(Decoder& decoder);
/// Takes the element types, in their order.
std::vector<Element> take_elements(Decoder& decoder);

struct Matrix {
  Matrix(unsigned row_count, unsigned column_count)
      : columns(column_count), values(size_t{row_count} * column_count) {}
  double& operator()(unsigned row, unsigned column) {
    return values[size_t{row} * columns + column];
  }

  unsigned columns;
  std::vector<double> values;
};

/// Adds A B to `sum`.
void multiply_add(const Matrix& a, const Matrix& b, Matrix& sum);

/// The row and column of the `index`th element that `lane` holds.
using Layout = std::pair<unsigned, unsigned> (*)(const Product& product, unsigned lane,
                                                 unsigned index);
std::pair<unsigned, unsigned> layout_of_a(const Product& product, unsigned lane, unsigned index);
std::pair<unsigned, unsigned> layout_of_b(const Product& product, unsigned lane, unsigned index);
std::pair<unsigned, unsigned> layout_of_sum(const Product& product, unsigned lane, unsigned index);

/// One matrix in some registers of every lane.
struct Fragment {
  std::span<const Operand> registers;
  Element element;
  Layout layout;

  void read(const Warp& warp, const Product& product, Matrix& into) const;
  void write(Warp& warp, const Product& product, Matrix& from, bool saturates) const;
};

/// Emits an instruction that all lanes of a warp execute as one.
Instruction& emit_for_warp(Decoder& decoder, Handler handler, OperandList list, uint64_t immediate);

}  // namespace cupola::sim::ptx
