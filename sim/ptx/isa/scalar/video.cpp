// Arithmetic on the bytes and half-words of a register.

#include <algorithm>

#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"

namespace cupola::sim::ptx {
namespace {

enum class VideoOperation : uint8_t {
  kAdd,
  kSub,
  kAbsdiff,
  kMin,
  kMax,
  kAvrg,
  kShl,
  kShr,
  kMad,
  kSet
};
enum class Secondary : uint8_t { kNone, kAdd, kMin, kMax };

/// An instruction's immediate.
struct Video {
  VideoOperation operation : 4;
  Secondary secondary : 2;
  bool signed_d : 1, signed_a : 1, signed_b : 1, saturates : 1;
  /// A comparison; whether a shift wraps; or for `vmad`, twice its shift plus one for `.po`.
  uint8_t detail : 6;
  /// Scalar: 0 for the word, 1 to 4 for a byte, and 5 or 6 for a half. SIMD: a hex digit for each
  /// part, or for `d` a bit.
  uint16_t d, a, b;
};

int64_t field_of(uint64_t word, unsigned index, unsigned bits, bool with_sign) {
  return static_cast<int64_t>(extend(word >> (index * bits), bits, with_sign));
}

/// The index and the width of the part that a scalar selector names.
std::pair<unsigned, unsigned> part_named(unsigned selector) {
  if (selector == 0) return {0, 32};
  return selector <= 4 ? std::pair{selector - 1, 8U} : std::pair{selector - 5, 16U};
}

int64_t saturated(int64_t value, unsigned bits, bool with_sign) {
  const auto most = static_cast<int64_t>(low_bits(bits - with_sign));
  return std::clamp(value, with_sign ? ~most : 0, most);
}

int64_t apply_video(Video video, int64_t a, int64_t b) {
  const int64_t shift = video.detail != 0 ? b & 31 : std::min<int64_t>(b & low_bits(32), 32);
  switch (video.operation) {
    case VideoOperation::kAdd: return a + b;
    case VideoOperation::kSub: return a - b;
    case VideoOperation::kAbsdiff: return std::abs(a - b);
    case VideoOperation::kMin: return std::min(a, b);
    case VideoOperation::kMax: return std::max(a, b);
    case VideoOperation::kAvrg: return (a + b + (a + b >= 0)) >> 1;
    // The hardware's intermediate result has 34 bits.
    case VideoOperation::kShl:
      return static_cast<int64_t>(extend(static_cast<uint64_t>(a) << shift, 34, true));
    case VideoOperation::kShr: return a >> shift;
    case VideoOperation::kSet:
      return std::array{a == b, a != b, (a < b), a <= b, (a > b), a >= b}[video.detail];
    case VideoOperation::kMad: break;
  }
  return 0;
}

uint32_t multiply_add_video(Video video, int64_t a, int64_t b, uint32_t c) {
  __extension__ using Wide = __int128;
  const bool with_sign = video.signed_a || video.signed_b;
  const Wide sum = (Wide{a} * b + field_of(c, 0, 32, true) + video.detail % 2) >> video.detail / 2;
  if (!video.saturates) return static_cast<uint32_t>(sum);
  return saturated(static_cast<int64_t>(std::clamp<Wide>(sum, INT64_MIN, INT64_MAX)), 32,
                   with_sign);
}

uint32_t scalar_video(Video video, uint32_t a, uint32_t b, uint32_t c) {
  const auto select = [](uint32_t word, unsigned selector, bool with_sign) {
    return field_of(word, part_named(selector).first, part_named(selector).second, with_sign);
  };
  const int64_t x = select(a, video.a, video.signed_a);
  const int64_t y = select(b, video.b, video.signed_b);
  if (video.operation == VideoOperation::kMad) return multiply_add_video(video, x, y, c);
  const auto [index, bits] = part_named(video.d);
  int64_t value = apply_video(video, x, y);
  // Hopper has no such instructions. These are the answers of what ptxas puts in their place, which
  // differ from the ISA's in how they saturate, compare unsigned numbers and write `.h1`.
  if (video.saturates && bits < 32)
    value = saturated(value < 0 ? INT64_MAX : value, bits, video.signed_d);
  if (video.saturates && bits == 32)
    value = video.signed_d ? saturated(value, bits, true) : std::max<int64_t>(value, 0);
  const int64_t third = field_of(c, 0, 32, video.signed_d);
  const bool is_less = video.signed_d ? value < third : static_cast<uint64_t>(value) < uint64_t{c};
  if (video.secondary == Secondary::kAdd) value += third;
  if (video.secondary == Secondary::kMin && !is_less) value = third;
  if (video.secondary == Secondary::kMax && is_less) value = third;
  const uint64_t mask = low_bits(bits) << (index * bits);
  return (c & ~mask) | (static_cast<uint64_t>(value) << (bits == 8 ? index * bits : 0) & mask);
}

template <unsigned Bits>
uint32_t simd_video(Video video, uint32_t a, uint32_t b, uint32_t c) {
  const uint64_t both = uint64_t{b} << 32 | a;
  for (unsigned part = 0; part < 32 / Bits; ++part) {
    if ((video.d >> part & 1) == 0) continue;
    int64_t value =
        apply_video(video, field_of(both, video.a >> (4 * part) & 15, Bits, video.signed_a),
                    field_of(both, video.b >> (4 * part) & 15, Bits, video.signed_b));
    if (video.saturates) value = saturated(value, Bits, video.signed_d);
    const uint64_t mask = low_bits(Bits) << (part * Bits);
    c = video.secondary == Secondary::kAdd
            ? c + value
            : (c & ~mask) | (static_cast<uint64_t>(value) << (part * Bits) & mask);
  }
  return c;
}

template <auto Compute>
void run_video(Warp& warp, const Instruction& instruction) {
  const auto video = std::bit_cast<Video>(instruction.immediate);
  for (const unsigned lane : Lanes{warp.active()}) {
    const auto own = [&](size_t i) {
      return static_cast<uint32_t>(warp.source(instruction.operands[i])[lane]);
    };
    warp.result(instruction.operands[0])[lane] = Compute(video, own(1), own(2), own(3));
  }
}

Video take_video_modifiers(Decoder& decoder, std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"vadd", "vsub", "vabsdiff", "vmin", "vmax", "vavrg", "vshl", "vshr", "vmad", "vset"});
  auto video = std::bit_cast<Video>(uint64_t{0});
  video.operation = static_cast<VideoOperation>(std::ranges::find(kNames, name) - kNames.begin());
  if (name != "vset") video.signed_d = is_signed(decoder.take_type(kWordTypes));
  video.signed_a = is_signed(decoder.take_type(kWordTypes));
  video.signed_b = is_signed(decoder.take_type(kWordTypes));
  video.saturates = decoder.take("sat");
  if (name == "vset") video.detail = decoder.require_any({"eq", "ne", "lt", "le", "gt", "ge"});
  if (name == "vshl" || name == "vshr") video.detail = decoder.require_any({"clamp", "wrap"});
  if (name == "vmad")
    video.detail = decoder.take("po") + (decoder.take("shr7")    ? 14
                                         : decoder.take("shr15") ? 30
                                                                 : 0);
  if (const auto secondary = decoder.take_any({"add", "min", "max"}))
    video.secondary = static_cast<Secondary>(*secondary + 1);
  return video;
}

void emit_video(Decoder& decoder, Handler handler, Video video) {
  const auto whole = [&](size_t index) {
    Argument argument = decoder.argument(index);
    argument.component = {};
    return argument;
  };
  const Operand third =
      decoder.argument_count() > 3 ? decoder.source(3, Type::kB32) : decoder.constant(0);
  decoder
      .emit(handler, {decoder.result(whole(0), Type::kB32)},
            {decoder.source(whole(1), Type::kB32), decoder.source(whole(2), Type::kB32), third})
      .immediate = std::bit_cast<uint64_t>(video);
}

}  // namespace

void decode_scalar_video(Decoder& decoder) {
  Video video = take_video_modifiers(decoder, decoder.opcode());
  const auto selector = [&](size_t index) -> uint16_t {
    constexpr auto kSelectors =
        std::to_array<std::string_view>({"", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"});
    const auto* found = std::ranges::find(kSelectors, decoder.argument(index).component);
    if (found == kSelectors.end()) decoder.invalid("there is no such selector");
    return found - kSelectors.begin();
  };
  video.d = selector(0);
  video.a = selector(1);
  video.b = selector(2);
  emit_video(decoder, run_video<scalar_video>, video);
}

void decode_simd_video(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  const unsigned parts = opcode.back() - '0';
  Video video = take_video_modifiers(decoder, opcode.substr(0, opcode.size() - 1));
  const auto selector = [&](size_t index, uint16_t otherwise) {
    const std::string_view component = decoder.argument(index).component;
    if (component.size() < 3) return otherwise;
    uint16_t value = 0;
    for (const char character : component.substr(2)) {
      const unsigned digit = character - '0';
      if (digit >= 2 * parts) decoder.invalid("there is no such selector");
      value = index == 0 ? value | 1 << digit : value << 4 | digit;
    }
    return value;
  };
  video.d = selector(0, 15);
  video.a = selector(1, parts == 2 ? 0x10 : 0x3210);
  video.b = selector(2, parts == 2 ? 0x32 : 0x7654);
  emit_video(decoder, parts == 2 ? run_video<simd_video<16>> : run_video<simd_video<8>>, video);
}

}  // namespace cupola::sim::ptx
