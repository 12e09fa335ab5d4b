#include <algorithm>
#include <bit>

#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

constexpr TypeSet kLogicTypes = kBitTypes | TypeSet{Type::kPred};
constexpr TypeSet kWideBitTypes{Type::kB32, Type::kB64};
constexpr uint32_t kNotFound = ~uint32_t{0};

uint64_t bit_and(uint64_t a, uint64_t b) { return a & b; }
uint64_t bit_or(uint64_t a, uint64_t b) { return a | b; }
uint64_t bit_xor(uint64_t a, uint64_t b) { return a ^ b; }
uint64_t bit_not(uint64_t a) { return ~a; }
bool is_zero(uint64_t a, Modes modes) { return extend(a, modes.type) == 0; }

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    if ((table >> row) & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

uint64_t shift_left(uint64_t a, uint32_t count) { return count < 64 ? a << count : 0; }

template <class T>
uint64_t shift_right(T a, uint32_t count) {
  if constexpr (std::is_signed_v<T>) {
    return int64_t{a} >> std::min(count, 63U);
  } else {
    return count < 64 ? uint64_t{a} >> count : 0;
  }
}

/// `.clamp`, held in `modes.saturate`, or `.wrap`.
uint32_t bit_position(uint32_t value, Modes modes) {
  return modes.saturate ? std::min(value, 32U) : value % 32;
}

void take_clamp_or_wrap(Decoder& decoder) {
  decoder.modes.saturate = decoder.require_any({"clamp", "wrap"}) == 0;
}

uint32_t funnel_shift(uint32_t low, uint32_t high, uint32_t count, Modes modes) {
  const uint64_t both = uint64_t{high} << 32 | low;
  count = bit_position(count, modes);
  return both >> (modes.variant == 0 ? 32 - count : count);
}

// `Index` is how much of a position and a length the hardware reads: a byte for 32-bit types.
template <class Index>
uint64_t extract_field(uint64_t a, Index position, Index length, Modes modes) {
  if (length == 0) return 0;
  a = extend(a, modes.type);
  const uint64_t shifted = is_signed(modes.type) ? shift_right<int64_t>(a, position)
                                                 : shift_right<uint64_t>(a, position);
  return extend(shifted, std::min<unsigned>(length, 64), is_signed(modes.type));
}

template <class Index>
uint64_t insert_field(uint64_t field, uint64_t into, Index position, Index length) {
  const uint64_t mask = shift_left(low_bits(length), position);
  return (into & ~mask) | (shift_left(field, position) & mask);
}

uint32_t find_top_bit(uint64_t a, Modes modes) {
  a = extend(a, modes.type);
  if (is_signed(modes.type) && static_cast<int64_t>(a) < 0) a = ~a;
  if (a == 0) return kNotFound;
  const uint32_t position = std::bit_width(a) - 1;
  return modes.variant != 0 ? bits_of(modes.type) - 1 - position : position;
}

uint64_t make_mask(uint32_t position, uint32_t length, Modes modes) {
  return low_bits(bit_position(length, modes)) << bit_position(position, modes);
}

uint64_t extend_from(uint32_t a, uint32_t length, Modes modes) {
  length = bit_position(length, modes);
  return length == 0 ? 0 : extend(a, length, is_signed(modes.type));
}

uint64_t reverse_bits(uint64_t a, Modes modes) {
  a = __builtin_bswap64(a);
  a = (a & 0x0F0F0F0F0F0F0F0F) << 4 | (a >> 4 & 0x0F0F0F0F0F0F0F0F);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
  return a >> (64 - bits_of(modes.type));
}

uint32_t count_ones(uint64_t a, Modes modes) { return std::popcount(extend(a, modes.type)); }

uint32_t count_leading_zeros(uint64_t a, Modes modes) {
  return bits_of(modes.type) - std::bit_width(extend(a, modes.type));
}

uint32_t find_nth_one(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && ((mask >> base) & 1) ? base : kNotFound;
  const int step = offset > 0 ? 1 : -1;
  for (uint32_t position = base; position < 32; position += step) {
    if (((mask >> position) & 1) == 0) continue;
    offset -= step;
    if (offset == 0) return position;
  }
  return kNotFound;
}

uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selector, Modes modes) {
  // Each named mode is four ordinary selectors, of which the operand picks one.
  static constexpr std::array<std::array<uint16_t, 4>, 6> kSelectors{{
      {0x3210, 0x4321, 0x5432, 0x6543},  // f4e
      {0x5670, 0x6701, 0x7012, 0x0123},  // b4e
      {0x0000, 0x1111, 0x2222, 0x3333},  // rc8
      {0x3210, 0x3211, 0x3222, 0x3333},  // ecl
      {0x0000, 0x1110, 0x2210, 0x3210},  // ecr
      {0x1010, 0x3232, 0x1010, 0x3232},  // rc16
  }};
  if (modes.variant < kSelectors.size()) selector = kSelectors[modes.variant][selector % 4];
  const uint64_t bytes = uint64_t{b} << 32 | a;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i, selector >>= 4) {
    uint32_t byte = (bytes >> (8 * (selector & 7))) & 0xFF;
    if (selector & 8) byte = byte & 0x80 ? 0xFF : 0;
    result |= byte << (8 * i);
  }
  return result;
}

}  // namespace

void decode_logic(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kLogicTypes);
  Handler handler = lanewise_hot<bit_xor>();
  if (decoder.opcode() == "and") handler = lanewise_hot<bit_and>();
  if (decoder.opcode() == "or") handler = lanewise_hot<bit_or>();
  decoder.emit_uniform(handler, 2);
}

void decode_not(Decoder& decoder) {
  const bool logical = decoder.opcode() == "cnot";
  decoder.modes.type = decoder.take_type(logical ? kBitTypes : kLogicTypes);
  decoder.emit_uniform(logical ? lanewise<is_zero> : lanewise_hot<bit_not>(), 1);
}

void decode_lop3(Decoder& decoder) {
  if (decoder.take_any({"or", "and"})) decoder.unsupported("a predicate result");
  const Type type = decoder.take_type({Type::kB32});
  decoder.emit_simple(lanewise<look_up_bits>, type, {type, type, type, type});
}

void decode_shift(Decoder& decoder) {
  const bool left = decoder.opcode() == "shl";
  const Type type = decoder.take_type(left ? kBitTypes : kBitTypes | kIntegerTypes);
  const auto right = []<class T>(T) -> Handler { return lanewise_hot<shift_right<T>>(); };
  decoder.emit_simple(left ? lanewise_hot<shift_left>() : for_integer(type, right), type,
                      {type, Type::kU32});
}

void decode_funnel_shift(Decoder& decoder) {
  decoder.modes.variant = decoder.require_any({"l", "r"});
  take_clamp_or_wrap(decoder);
  decoder.modes.type = decoder.take_type({Type::kB32});
  decoder.emit_uniform(lanewise<funnel_shift>, 3);
}

void decode_bfe(Decoder& decoder) {
  const Type type = decoder.modes.type = decoder.take_type(kWordTypes | kLongTypes);
  decoder.emit_simple(
      bits_of(type) == 32 ? lanewise<extract_field<uint8_t>> : lanewise<extract_field<uint32_t>>,
      type, {type, Type::kU32, Type::kU32});
}

void decode_bfi(Decoder& decoder) {
  const Type type = decoder.take_type(kWideBitTypes);
  decoder.emit_simple(
      bits_of(type) == 32 ? lanewise<insert_field<uint8_t>> : lanewise<insert_field<uint32_t>>,
      type, {type, type, Type::kU32, Type::kU32});
}

void decode_bfind(Decoder& decoder) {
  decoder.modes.variant = decoder.take("shiftamt");
  decoder.modes.type = decoder.take_type(kWordTypes | kLongTypes);
  decoder.emit_simple(lanewise<find_top_bit>, Type::kU32, {decoder.modes.type});
}

void decode_bmsk(Decoder& decoder) {
  take_clamp_or_wrap(decoder);
  decoder.modes.type = decoder.take_type({Type::kB32});
  decoder.emit_uniform(lanewise<make_mask>, 2);
}

void decode_szext(Decoder& decoder) {
  take_clamp_or_wrap(decoder);
  decoder.modes.type = decoder.take_type(kWordTypes);
  decoder.emit_uniform(lanewise<extend_from>, 2);
}

void decode_brev(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kWideBitTypes);
  decoder.emit_uniform(lanewise<reverse_bits>, 1);
}

void decode_bit_count(Decoder& decoder) {
  decoder.modes.type = decoder.take_type(kWideBitTypes);
  decoder.emit_simple(
      decoder.opcode() == "popc" ? lanewise<count_ones> : lanewise<count_leading_zeros>, Type::kU32,
      {decoder.modes.type});
}

void decode_fns(Decoder& decoder) {
  decoder.modes.type = decoder.take_type({Type::kB32});
  decoder.emit_uniform(lanewise<find_nth_one>, 3);
}

void decode_prmt(Decoder& decoder) {
  decoder.modes.variant =
      decoder.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}).value_or(UINT8_MAX);
  decoder.modes.type = decoder.take_type({Type::kB32});
  decoder.emit_uniform(lanewise<permute_bytes>, 3);
}

}  // namespace cupola::sim::ptx
