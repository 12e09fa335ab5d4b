#include "ptx/isa/matrix/matrix.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

/// How many registers of each lane hold a matrix.
unsigned registers_for(unsigned rows, unsigned columns, Element element) {
  return rows * columns / kWarpSize / packing_of(element);
}

void multiply_fragments(Warp& warp, const Instruction& instruction) {
  const Product p = Product::of(instruction);
  const std::span sources{warp.list(instruction).sources};
  const unsigned in_a = registers_for(p.m, p.k, p.a);
  const unsigned in_b = registers_for(p.k, p.n, p.b);
  Matrix a{p.m, p.k}, b{p.k, p.n}, sum{p.m, p.n};
  Fragment{sources.first(in_a), p.a, layout_of_a}.read(warp, p, a);
  Fragment{sources.subspan(in_a, in_b), p.b, layout_of_b}.read(warp, p, b);
  Fragment{sources.subspan(in_a + in_b), p.c, layout_of_sum}.read(warp, p, sum);
  multiply_add(a, b, sum);
  Fragment{warp.list(instruction).results, p.d, layout_of_sum}.write(warp, p, sum,
                                                                     instruction.modes.finite);
}

}  // namespace

void decode_mma(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned"}) decoder.require(modifier);
  const std::vector<Element> types = take_elements(decoder);
  Product p = take_shape(decoder);
  if (types.size() != 4) decoder.invalid("needs four types");
  p = {p.m, p.k, p.n, types[0], types[1], types[2], types[3]};
  if (p.m > 16 || p.n != 8 || p.k % (4 * packing_of(p.a)) != 0 || bits_of(p.a) != bits_of(p.b) ||
      bits_of(p.c) < 16 || bits_of(p.d) < 16) {
    decoder.unsupported("this shape with these types");
  }
  for (const char* modifier : {"row", "col"}) decoder.require(modifier);
  decoder.modes.finite = decoder.take("satfinite");
  decoder.take("rn");
  decoder.expect_arguments(4);
  OperandList list{decoder.results(0, register_type_of(p.d), registers_for(p.m, p.n, p.d))};
  decoder.append_sources(list, 1, register_type_of(p.a), registers_for(p.m, p.k, p.a));
  decoder.append_sources(list, 2, register_type_of(p.b), registers_for(p.k, p.n, p.b));
  decoder.append_sources(list, 3, register_type_of(p.c), registers_for(p.m, p.n, p.c));
  emit_for_warp(decoder, multiply_fragments, std::move(list), std::bit_cast<uint64_t>(p));
}

}  // namespace cupola::sim::ptx
