// ldmatrix, stmatrix and movmatrix, on matrices of 8 by 8 elements of 16 bits.

#include <cstring>

#include "ptx/exec/block.hpp"
#include "ptx/isa/matrix/matrix.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

using Square = std::array<std::array<uint16_t, 8>, 8>;

/// The element of a square that is the `half`th of `lane`'s register.
uint16_t& element_of(Square& square, unsigned lane, unsigned half, bool is_transposed) {
  const unsigned along = lane % 4 * 2 + half;
  return is_transposed ? square[along][lane / 4] : square[lane / 4][along];
}

Square read_square(const Warp& warp, Operand source, bool is_transposed) {
  Square square{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (const unsigned half : {0, 1}) {
      element_of(square, lane, half, is_transposed) = warp.source(source)[lane] >> (16 * half);
    }
  }
  return square;
}

void write_square(Warp& warp, Operand result, Square& square, bool is_transposed) {
  warp.set_poison(result, warp.active(), {});
  for (const unsigned lane : Lanes{warp.active()}) {
    warp.result(result)[lane] = element_of(square, lane, 0, is_transposed) |
                                uint32_t{element_of(square, lane, 1, is_transposed)} << 16;
  }
}

/// Each eight lanes give the addresses of one square's rows. `modes.variant` transposes.
template <bool Stores>
void move_squares(Warp& warp, const Instruction& instruction) {
  const auto& [results, sources] = warp.list(instruction);
  const bool is_transposed = instruction.modes.variant != 0;
  Accessor memory{warp, instruction.modes.space, Stores ? Access::kWrite : Access::kRead, 16};
  SharedChecker* checker = warp.block().checker();
  if (checker != nullptr) checker->order_lanes(warp, kAllLanes);
  for (unsigned i = 0; i < instruction.modes.count; ++i) {
    Square square = Stores ? read_square(warp, sources[1 + i], is_transposed) : Square{};
    for (unsigned row = 0; row < 8; ++row) {
      const unsigned lane = 8 * i + row;
      std::byte* place = memory.at(lane, warp.source(sources[0])[lane]);
      if (memory.region().block != &warp.block()) {
        throw Trap{Fault::Kind::kInvalidAddressSpace, lane,
                   "a matrix's row must be in the block's shared memory"};
      }
      if constexpr (Stores) {
        if (checker != nullptr) checker->write_row(warp, instruction.site, lane, place, 16);
        std::memcpy(place, &square[row], 16);
      } else {
        if (checker != nullptr) checker->read_row(warp, instruction.site, lane, place, 16);
        std::memcpy(&square[row], place, 16);
      }
    }
    if constexpr (!Stores) write_square(warp, results[i], square, is_transposed);
  }
  if (checker != nullptr) checker->order_lanes(warp, kAllLanes);
}

void transpose_square(Warp& warp, const Instruction& instruction) {
  Square square = read_square(warp, warp.list(instruction).sources[0], true);
  write_square(warp, warp.list(instruction).results[0], square, false);
}

}  // namespace

void decode_matrix_move(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) decoder.require(modifier);
  const bool stores = decoder.opcode() == "stmatrix";
  const uint8_t count = decoder.modes.count = 1 << decoder.require_any({"x1", "x2", "x4"});
  decoder.modes.variant = decoder.take("trans");
  decoder.take_space();
  decoder.expect_arguments(2);
  OperandList list{.sources = {decoder.whole_address(!stores, decoder.modes.space)}};
  if (stores) {
    decoder.append_sources(list, 1, Type::kB32, count);
  } else {
    list.results = decoder.results(0, Type::kB32, count);
  }
  emit_for_warp(decoder, stores ? move_squares<true> : move_squares<false>, std::move(list), 0);
}

void decode_movmatrix(Decoder& decoder) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "trans", "b16"})
    decoder.require(modifier);
  decoder.expect_arguments(2);
  emit_for_warp(decoder, transpose_square,
                {{decoder.result(0, Type::kB32)}, {decoder.source(1, Type::kB32)}}, 0);
}

}  // namespace cupola::sim::ptx
