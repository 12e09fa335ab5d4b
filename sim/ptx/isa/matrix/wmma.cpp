// The layout of these fragments is the hardware's secret. Sums have that of mma, which programs
// have come to rely on, and A and B lie row by row across the lanes, repeated if there is room.

#include "ptx/check/checks.hpp"
#include "ptx/isa/async/copy.hpp"
#include "ptx/isa/matrix/matrix.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

enum Role : uint8_t { kFactorA, kFactorB, kSum };

std::pair<unsigned, unsigned> wmma_layout_of_a(const Product& p, unsigned lane, unsigned index) {
  const unsigned place = index * kWarpSize + lane;
  return {place / p.k % p.m, place % p.k};
}

std::pair<unsigned, unsigned> wmma_layout_of_b(const Product& p, unsigned lane, unsigned index) {
  const unsigned place = index * kWarpSize + lane;
  return {place / p.n % p.k, place % p.n};
}

constexpr std::array<Layout, 3> kWmmaLayouts{wmma_layout_of_a, wmma_layout_of_b, layout_of_sum};

unsigned wmma_registers(const Product& p, Role role, Element element) {
  if (role != kSum && element == Element::kF16) return 8;
  const unsigned count = role == kFactorA ? p.m * p.k : role == kFactorB ? p.k * p.n : p.m * p.n;
  return std::max(1U, count / kWarpSize / packing_of(element));
}

/// Sources: the address, the stride, and for a store the fragment. `modes.variant` is the role,
/// `modes.count` is 1 for column-major, and `Product::d` is the element.
template <bool Stores>
void move_fragment(Warp& warp, const Instruction& instruction) {
  const Product p = Product::of(instruction);
  const auto& [results, sources] = warp.list(instruction);
  const std::span registers = Stores ? std::span{sources}.subspan(2) : std::span{results};
  const unsigned bits = bits_of(p.d);
  const unsigned packing = packing_of(p.d);
  const unsigned size = std::max(1U, bits / 8);
  Accessor memory{warp, instruction.modes.space, Stores ? Access::kWrite : Access::kRead, size};
  SharedChecker* checker = warp.block().checker();
  if (checker != nullptr) checker->order_lanes(warp, kAllLanes);
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t base = warp.source(sources[0])[lane];
    const uint64_t stride = static_cast<uint32_t>(warp.source(sources[1])[lane]);
    for (unsigned reg = 0; reg < registers.size(); ++reg) {
      uint64_t word = Stores ? warp.source(registers[reg])[lane] : 0;
      for (unsigned part = 0; part < packing; ++part) {
        auto [major, minor] =
            kWmmaLayouts[instruction.modes.variant](p, lane, reg * packing + part);
        if (instruction.modes.count == 1) std::swap(major, minor);
        const uint64_t bit = (major * stride + minor) * bits;
        std::byte* place = memory.at(lane, base + bit / 8);
        uint64_t value = word >> (part * bits);
        if constexpr (Stores) {
          note_written(memory.region(), place, size);
          write_bytes(place, reinterpret_cast<const std::byte*>(&value), size);
        } else {
          if (checker != nullptr && memory.region().block == &warp.block()) {
            checker->read_row(warp, instruction.site, lane, place, size);
          }
          read_bytes(reinterpret_cast<std::byte*>(&value), place, size);
          word |= (value >> bit % 8 & low_bits(bits)) << (part * bits);
        }
      }
      if constexpr (!Stores) {
        warp.result(registers[reg])[lane] = word;
        warp.set_poison(registers[reg], lane_bit(lane), {});
      }
    }
  }
  if (checker != nullptr) checker->order_lanes(warp, kAllLanes);
}

void multiply_wmma(Warp& warp, const Instruction& instruction) {
  const Product p = Product::of(instruction);
  const std::span sources{warp.list(instruction).sources};
  const unsigned in_a = wmma_registers(p, kFactorA, p.a);
  const unsigned in_b = wmma_registers(p, kFactorB, p.b);
  Matrix a{p.m, p.k}, b{p.k, p.n}, sum{p.m, p.n};
  Fragment{sources.first(in_a), p.a, wmma_layout_of_a}.read(warp, p, a);
  Fragment{sources.subspan(in_a, in_b), p.b, wmma_layout_of_b}.read(warp, p, b);
  Fragment{sources.subspan(in_a + in_b), p.c, layout_of_sum}.read(warp, p, sum);
  multiply_add(a, b, sum);
  Fragment{warp.list(instruction).results, p.d, layout_of_sum}.write(warp, p, sum,
                                                                     instruction.modes.finite);
}

void decode_wmma_product(Decoder& decoder, Product p, std::vector<Element> types) {
  if (types.size() == 2) types.insert(types.begin() + 1, 2, Element::kF16);
  if (types.size() != 4 || bits_of(types[0]) < 16 || bits_of(types[3]) < 16)
    decoder.invalid("needs two or four types");
  p = {p.m, p.k, p.n, types[0], types[1], types[2], types[3]};
  for (int factor = 0; factor < 2; ++factor) decoder.require_any({"row", "col"});
  decoder.modes.finite = decoder.take("satfinite");
  decoder.take("rn");
  decoder.expect_arguments(4);
  OperandList list{decoder.results(0, register_type_of(p.d), wmma_registers(p, kSum, p.d))};
  decoder.append_sources(list, 1, register_type_of(p.a), wmma_registers(p, kFactorA, p.a));
  decoder.append_sources(list, 2, register_type_of(p.b), wmma_registers(p, kFactorB, p.b));
  decoder.append_sources(list, 3, register_type_of(p.c), wmma_registers(p, kSum, p.c));
  emit_for_warp(decoder, multiply_wmma, std::move(list), std::bit_cast<uint64_t>(p));
}

}  // namespace

void decode_wmma(Decoder& decoder) {
  decoder.require("sync");
  decoder.take("aligned");
  const std::vector<Element> types = take_elements(decoder);
  Product p = take_shape(decoder);
  if (p.m != 8 && p.m != 16 && p.m != 32) decoder.invalid("there is no such shape");
  const uint8_t operation = decoder.require_any({"load", "store", "mma"});
  if (operation == 2) return decode_wmma_product(decoder, p, types);

  if (types.size() != 1) decoder.invalid("needs one type");
  p.d = types[0];
  const bool stores = operation == 1;
  const auto role =
      static_cast<Role>(std::min<int>(decoder.require_any({"a", "b", "c", "d"}), kSum));
  const bool is_column_major = decoder.require_any({"row", "col"}) == 1;
  const unsigned rows = role == kFactorB ? p.k : p.m;
  const unsigned columns = role == kFactorA ? p.k : p.n;
  decoder.take_space();
  OperandList list{.sources = {decoder.whole_address(!stores, decoder.modes.space),
                               decoder.argument_count() > 2
                                   ? decoder.source(2, Type::kU32)
                                   : decoder.constant(is_column_major ? rows : columns)}};
  const unsigned count = wmma_registers(p, role, p.d);
  if (stores) {
    decoder.append_sources(list, 1, register_type_of(p.d), count);
  } else {
    list.results = decoder.results(0, register_type_of(p.d), count);
  }
  decoder.modes.variant = role;
  decoder.modes.count = is_column_major;
  emit_for_warp(decoder, stores ? move_fragment<true> : move_fragment<false>, std::move(list),
                std::bit_cast<uint64_t>(p));
}

}  // namespace cupola::sim::ptx
