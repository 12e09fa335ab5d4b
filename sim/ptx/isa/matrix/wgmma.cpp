// Each warp of a warpgroup computes its own 16 rows, at once. Until they are waited for, the
// results count as undefined: holding them back would lose them where PTX moves them between
// registers.

#include <cstring>

#include "ptx/exec/block.hpp"
#include "ptx/isa/matrix/matrix.hpp"
#include "ptx/isa/opcodes.hpp"
#include "ptx/tensor_map.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr unsigned kRowsPerWarp = 16;

enum WgmmaSource : uint8_t {
  kDescriptorB,
  kKeepsSum,
  kScaleA,
  kScaleB,
  kTransposeA,
  kTransposeB,
  kFirstOfA
};

/// A matrix in shared memory, as its descriptor lays it out.
class SharedMatrix {
 public:
  SharedMatrix(Warp& warp, uint64_t descriptor, Element element, bool is_transposed)
      : memory_(warp, Space::kShared, Access::kRead, bits_of(element) / 8),
        start_((descriptor & 0x3FFF) << 4),
        leading_((descriptor >> 16 & 0x3FFF) << 4),
        stride_((descriptor >> 32 & 0x3FFF) << 4),
        swizzle_(descriptor >> 62 == 0 ? 0 : 256 >> (descriptor >> 62)),
        element_(element),
        is_transposed_(is_transposed) {}

  /// `outer` is the row of A or the column of B.
  double at(uint64_t outer, uint64_t k) {
    const uint64_t size = bits_of(element_) / 8;
    const uint64_t width = std::max(swizzle_, 16U);
    const uint64_t across = is_transposed_ ? k : outer;
    const uint64_t along = (is_transposed_ ? outer : k) * size;
    const bool swaps_strides = is_transposed_ && swizzle_ == 0;
    const uint64_t offset = across % 8 * width + across / 8 * (swaps_strides ? leading_ : stride_) +
                            along % width + along / width * (swaps_strides ? stride_ : leading_);
    uint32_t bits = 0;
    const std::byte* place = memory_.at(0, swizzled(start_ + offset, swizzle_));
    size == 2 ? std::memcpy(&bits, place, 2) : std::memcpy(&bits, place, size);
    return decode_element(element_, bits);
  }

 private:
  Accessor memory_;
  uint64_t start_;
  uint64_t leading_;
  uint64_t stride_;
  unsigned swizzle_;
  Element element_;
  bool is_transposed_;
};

/// `modes.variant` says that A is in shared memory.
void multiply_for_warpgroup(Warp& warp, const Instruction& instruction) {
  const Product p = Product::of(instruction);
  const OperandList& list = warp.list(instruction);
  const auto given = [&](size_t index) {
    return warp.source(list.sources[index])[first_lane(warp.active())];
  };
  Matrix a{kRowsPerWarp, p.k}, b{p.k, p.n}, sum{kRowsPerWarp, p.n};
  if (instruction.modes.variant != 0) {
    SharedMatrix shared{warp, given(kFirstOfA), p.a, given(kTransposeA) != 0};
    for (unsigned row = 0; row < kRowsPerWarp; ++row) {
      for (unsigned k = 0; k < p.k; ++k)
        a(row, k) = shared.at(warp.index() % 4 * kRowsPerWarp + row, k);
    }
  } else {
    Fragment{std::span{list.sources}.subspan(kFirstOfA), p.a, layout_of_a}.read(warp, p, a);
  }
  if (static_cast<int32_t>(given(kScaleA)) != static_cast<int32_t>(given(kScaleB))) {
    for (double& value : a.values) value = -value;
  }
  SharedMatrix shared{warp, given(kDescriptorB), p.b, given(kTransposeB) != 0};
  for (unsigned k = 0; k < p.k; ++k) {
    for (unsigned column = 0; column < p.n; ++column) b(k, column) = shared.at(column, k);
  }
  const Fragment accumulator{list.results, p.d, layout_of_sum};
  if ((given(kKeepsSum) & 1) != 0) accumulator.read(warp, p, sum);
  multiply_add(a, b, sum);
  accumulator.write(warp, p, sum, instruction.modes.finite);
  if (warp.block().checker() == nullptr) return;
  for (const Operand result : list.results) {
    warp.set_poison(result, kAllLanes,
                    {kAllLanes, kAllLanes, instruction.site, Poison::Cause::kNotAwaited});
  }
}

void await_products(Warp& warp, const Instruction&) {
  warp.clear_poison(Poison::Cause::kNotAwaited);
}

}  // namespace

void decode_wgmma(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned"}) decoder.require(modifier);
  if (decoder.take_any({"fence", "commit_group"})) return;
  if (decoder.take("wait_group")) {
    decoder.emit(await_products, {}, {});
    return;
  }
  decoder.require("mma_async");
  const std::vector<Element> types = take_elements(decoder);
  Product p = take_shape(decoder);
  if (types.size() != 3 || p.m != 64 || bits_of(types[0]) < 16 || bits_of(types[0]) > 32 ||
      p.k * bits_of(types[1]) != 256 || bits_of(types[1]) != bits_of(types[2]) ||
      bits_of(types[1]) - 8 > 24) {
    decoder.invalid("there is no such shape with these types");
  }
  p = {p.m, p.k, p.n, types[0], types[1], types[2], types[0]};
  decoder.modes.finite = decoder.take("satfinite");
  const bool is_shared = decoder.argument(1).kind != Argument::Kind::kVector;
  decoder.modes.variant = is_shared;
  const auto optional = [&](size_t index, uint64_t otherwise) {
    return index < decoder.argument_count() ? decoder.source(index, Type::kS32)
                                            : decoder.constant(otherwise);
  };
  OperandList list{decoder.results(0, Type::kB32, p.n / 2 / packing_of(p.d)),
                   {decoder.source(2, Type::kB64), decoder.source(3, Type::kPred), optional(4, 1),
                    optional(5, 1), optional(6, 0), optional(6 + is_shared, 0)}};
  decoder.append_sources(list, 1, is_shared ? Type::kB64 : Type::kB32, is_shared ? 1 : 4);
  emit_for_warp(decoder, multiply_for_warpgroup, std::move(list), std::bit_cast<uint64_t>(p));
}

}  // namespace cupola::sim::ptx
