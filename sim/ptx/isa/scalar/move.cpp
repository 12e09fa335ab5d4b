// Moves between registers, and between kinds of address.

#include "ptx/exec/memory.hpp"
#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

uint64_t same_bits(uint64_t a) { return a; }
uint64_t offset_address(uint64_t address, uint64_t offset) { return address + offset; }

bool is_in_space(uint64_t address, Modes modes) {
  const Space space = space_of(address);
  // A kernel's parameters lie within the global window.
  return space == modes.space || (space == Space::kParam && modes.space == Space::kGlobal);
}

void pack_parts(Warp& warp, const Instruction& instruction) {
  const unsigned width = bits_of(instruction.modes.source_type);
  for (const unsigned lane : Lanes{warp.active()}) {
    uint64_t whole = 0;
    for (unsigned i = 0; i < instruction.modes.count; ++i) {
      whole |= (warp.source(instruction.operands[1 + i])[lane] & low_bits(width)) << (i * width);
    }
    warp.result(instruction.operands[0])[lane] = whole;
  }
}

void unpack_parts(Warp& warp, const Instruction& instruction) {
  const unsigned width = bits_of(instruction.modes.source_type);
  const uint64_t* whole = warp.source(instruction.operands[instruction.modes.count]);
  for (unsigned i = 0; i < instruction.modes.count; ++i) {
    uint64_t* part = warp.result(instruction.operands[i]);
    for_each_lane(warp.active(), [=](unsigned lane) { part[lane] = whole[lane] >> (i * width); });
  }
}

/// `mov.b64 d, {a, b}` if `vector` is 1, and `mov.b64 {a, b}, d` if it is 0.
void decode_vector_move(Decoder& decoder, Type type, size_t vector) {
  const std::vector<Argument>& items = decoder.argument(vector).items;
  if ((items.size() != 2 && items.size() != 4) || bits_of(type) < 8 * items.size()) {
    decoder.invalid("the vector cannot make up the type");
  }
  const unsigned width = bits_of(type) / items.size();
  const Type part = width == 8 ? Type::kB8 : (width == 16 ? Type::kB16 : Type::kB32);
  decoder.modes.source_type = part;
  decoder.modes.count = items.size();
  std::vector<Operand> parts;
  parts.reserve(items.size());
  for (const Argument& item : items) {
    parts.push_back(vector == 0 ? decoder.result(item, part) : decoder.source(item, part));
  }
  if (vector == 0) {
    decoder.emit(unpack_parts, parts, std::array{decoder.source(1, type)});
  } else {
    // A part may be padding, and the whole then counts as defined.
    decoder.emit(pack_parts, std::array{decoder.result(0, type)}, parts).flow = Flow::kOther;
  }
}

/// Through temporaries, since the two sides may share registers.
void decode_elementwise_move(Decoder& decoder, Type type) {
  std::vector<Operand> held;
  for (const Argument& item : decoder.elements(1)) {
    decoder.emit(lanewise_hot<same_bits>(), {held.emplace_back(decoder.temporary())},
                 {decoder.source(item, type)});
  }
  for (size_t i = 0; i < held.size(); ++i) {
    decoder.emit(lanewise_hot<same_bits>(), {decoder.result(decoder.elements(0)[i], type)},
                 {held[i]});
  }
}

Space require_space(Decoder& decoder) {
  decoder.take_space();
  if (decoder.modes.space == Space::kGeneric) decoder.invalid("needs a state space");
  return decoder.modes.space;
}

}  // namespace

void decode_mov(Decoder& decoder) {
  decoder.take_vector();
  const Type type = decoder.modes.type = decoder.take_type(kScalarTypes | TypeSet{Type::kPred});
  decoder.expect_arguments(2);
  if (decoder.modes.count > 1) return decode_elementwise_move(decoder, type);
  for (const size_t index : {0, 1}) {
    if (decoder.argument(index).kind == Argument::Kind::kVector) {
      return decode_vector_move(decoder, type, index);
    }
  }
  const Argument& source = decoder.argument(1);
  const auto read =
      source.negated ? std::nullopt : decoder.read_name(source, type, decoder.result(0, type));
  if (read) {
    decoder.emit(*read);
  } else {
    decoder.emit_uniform(lanewise_hot<same_bits>(), 1);
  }
}

void decode_cvta(Decoder& decoder) {
  const bool from_generic = decoder.take("to");
  const uint64_t window = window_of(require_space(decoder));
  const Type type = decoder.take_type({Type::kU32, Type::kU64});
  if (type == Type::kU32) decoder.unsupported("32-bit generic addresses");
  decoder.expect_arguments(2);
  if (window == 0) {
    decoder.emit_simple(lanewise_hot<same_bits>(), type, {type});
    return;
  }
  decoder.emit(lanewise_hot<offset_address>(), {decoder.result(0, type)},
               {decoder.source(1, type), decoder.constant(from_generic ? 0 - window : window)});
}

void decode_isspacep(Decoder& decoder) {
  if (require_space(decoder) == Space::kConst)
    decoder.unsupported("telling constants from globals");
  decoder.emit_simple(lanewise<is_in_space>, Type::kPred, {Type::kU64});
}

}  // namespace cupola::sim::ptx
