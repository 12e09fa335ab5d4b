// The instructions that go through a texture or a surface object.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ptx/isa/lanewise.hpp"
#include "ptx/isa/opcodes.hpp"
#include "ptx/isa/texture/sampler.hpp"

namespace cupola::sim::ptx {
namespace {

enum ObjectSource : uint8_t { kObject, kLayer, kFirstAxis };
enum FetchKind : uint8_t { kBaseLevel, kGivenLevel, kByGradients, kGatherRed };
enum OutOfBounds : uint8_t { kTraps, kClamps, kReadsZero };

/// An instruction's immediate is its rank, and this if it is layered.
constexpr uint64_t kLayered = 4;

/// Decodes `[object, {layer, x, y, z}]`, and returns the immediate.
uint64_t take_object(Decoder& decoder, size_t index, OperandList& list) {
  if (decoder.take_any({"cube", "acube", "2dms", "a2dms"}))
    decoder.unsupported("cube maps and multisampling");
  const unsigned geometry = decoder.require_any({"1d", "2d", "3d", "a1d", "a2d"});
  const bool is_layered = geometry > 2;
  const unsigned rank = geometry % 3 + 1;
  const Argument& whole = decoder.argument(index);
  if (whole.kind != Argument::Kind::kAddress || whole.items.size() < rank + is_layered)
    decoder.invalid("needs an object, and a coordinate for each dimension");
  list.sources = {decoder.source(Argument{.name = whole.name}, Type::kU64),
                  is_layered ? decoder.source(whole.items[0], Type::kU32) : decoder.constant(0)};
  for (unsigned axis = 0; axis < rank; ++axis)
    list.sources.push_back(
        decoder.source(whole.items[is_layered + axis], decoder.modes.source_type));
  return rank | (is_layered ? kLayered : 0);
}

/// One lane's view of such an instruction.
struct ObjectAccess {
  uint64_t bits(size_t source) const {
    return warp.source(warp.list(instruction).sources[source])[lane];
  }
  unsigned rank() const { return instruction.immediate % kLayered; }

  const Texture& find(TextureCache& cache, bool is_surface) const {
    return cache.find(warp, lane, bits(kObject), is_surface, instruction.immediate >= kLayered);
  }

  Place place() const {
    Place place{rank(), {}, static_cast<uint32_t>(bits(kLayer))};
    for (unsigned axis = 0; axis < rank(); ++axis) {
      const uint64_t value = bits(kFirstAxis + axis);
      place.at[axis] = instruction.modes.source_type == Type::kF32 ? double{from_bits<float>(value)}
                                                                   : from_bits<int32_t>(value);
    }
    return place;
  }

  Warp& warp;
  const Instruction& instruction;
  unsigned lane;
};

double level_of_detail(const ObjectAccess& access, const Texture& texture) {
  size_t next = kFirstAxis + access.rank();
  if (access.instruction.modes.variant == kBaseLevel) return 0;
  if (access.instruction.modes.variant == kGivenLevel) return from_bits<float>(access.bits(next));
  std::array<double, 2> lengths{};
  for (double& length : lengths) {
    for (unsigned axis = 0; axis < access.rank(); ++axis)
      length = std::hypot(length, from_bits<float>(access.bits(next++)) *
                                      static_cast<double>(texture.levels[0].extents[axis]));
  }
  return std::log2(std::ranges::max(lengths));
}

void fetch_texels(Warp& warp, const Instruction& instruction) {
  TextureCache cache;
  const Modes modes = instruction.modes;
  for (const unsigned lane : Lanes{warp.active()}) {
    const ObjectAccess access{warp, instruction, lane};
    const Texture& texture = access.find(cache, false);
    const Texel texel = modes.variant >= kGatherRed
                            ? gather(texture, access.place(), modes.variant - kGatherRed)
                        : modes.source_type != Type::kF32
                            ? fetch_by_index(texture, access.place())
                            : sample(texture, access.place(), level_of_detail(access, texture));
    // As on hardware, the texture decides what the bits are, whatever type was asked for.
    for (size_t channel = 0; channel < texel.size(); ++channel) {
      warp.result(warp.list(instruction).results[channel])[lane] =
          gives_integers(texture) ? to_bits(static_cast<int64_t>(texel[channel]))
                                  : to_bits(static_cast<float>(texel[channel]));
    }
  }
}

/// Null for a place outside the surface that is passed over. The first coordinate counts bytes.
std::byte* locate_in_surface(const ObjectAccess& access, const Texture& surface, int64_t size) {
  const Texture::Level& level = surface.levels[0];
  const Place place = access.place();
  std::array<int64_t, 3> index{0, 0, place.layer};
  std::copy_n(place.at.begin(), place.rank, index.begin());
  if (index[0] % size != 0) {
    throw Trap{
        Fault::Kind::kMisalignedAddress, access.lane,
        fmt::format("a surface's x counts bytes, and {} is no multiple of {}", index[0], size)};
  }
  const std::array last{level.extents[0] * surface.texel_bytes() - size, level.extents[1] - 1,
                        level.extents[2] - 1};
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] >= 0 && index[axis] <= last[axis]) continue;
    if (access.instruction.modes.variant == kTraps) {
      throw Trap{Fault::Kind::kIllegalAddress, access.lane,
                 fmt::format("{} = {} is outside the surface", "xyz"[axis], index[axis])};
    }
    if (access.instruction.modes.variant == kReadsZero || last[axis] < 0) return nullptr;
    index[axis] = std::clamp<int64_t>(index[axis], 0, last[axis]);
  }
  return level.texels.get() + (index[2] * level.extents[1] + index[1]) * level.pitch + index[0];
}

template <bool kStores>
void access_surface(Warp& warp, const Instruction& instruction) {
  TextureCache cache;
  const size_t size = bits_of(instruction.modes.type) / 8;
  for (const unsigned lane : Lanes{warp.active()}) {
    const ObjectAccess access{warp, instruction, lane};
    std::byte* first = locate_in_surface(access, access.find(cache, true),
                                         static_cast<int64_t>(size * instruction.modes.count));
    for (size_t i = 0; i < instruction.modes.count; ++i) {
      uint64_t value = kStores ? access.bits(kFirstAxis + access.rank() + i) : 0;
      if (first && kStores) std::memcpy(first + i * size, &value, size);
      if (first && !kStores) std::memcpy(&value, first + i * size, size);
      if (!kStores) warp.result(warp.list(instruction).results[i])[lane] = value;
    }
  }
}

}  // namespace

void decode_texture_fetch(Decoder& decoder) {
  Modes& modes = decoder.modes;
  modes.variant = decoder.opcode() == "tld4"
                      ? kGatherRed + decoder.require_any({"r", "g", "b", "a"})
                      : decoder.take_any({"base", "level", "grad"}).value_or(kBaseLevel);
  if (!decoder.take("v4") || decoder.take("f16"))
    decoder.unsupported("fetching half-precision results");
  const Type type = decoder.take_type({Type::kU32, Type::kS32, Type::kF32});
  modes.source_type = decoder.take_type({Type::kS32, Type::kF32});
  const size_t extras = modes.variant < kGatherRed ? modes.variant : 0;
  if (decoder.argument_count() > 2 + extras)
    decoder.unsupported("a fetch with an offset or a depth");
  decoder.expect_arguments(2 + extras);
  OperandList list{.results = decoder.results(0, type, 4)};
  const uint64_t geometry = take_object(decoder, 1, list);
  for (size_t extra = 0; extra < extras; ++extra) {
    const size_t wanted = modes.variant == kGivenLevel ? 1 : geometry % kLayered;
    const size_t start = list.sources.size();
    if (decoder.append_sources(list, 2 + extra, Type::kF32) < wanted)
      decoder.invalid("a gradient lacks a dimension");
    list.sources.resize(start + wanted);
  }
  decoder.emit(fetch_texels, std::move(list)).immediate = geometry;
}

void decode_surface_access(Decoder& decoder) {
  const bool stores = decoder.opcode() == "sust";
  if (!decoder.take("b")) decoder.unsupported("a formatted access to a surface");
  decoder.take_any({"ca", "cg", "cs", "cv", "wb", "wt"});
  decoder.take_vector();
  const Type type = decoder.modes.type =
      decoder.take_type({Type::kB8, Type::kB16, Type::kB32, Type::kB64});
  decoder.modes.source_type = Type::kS32;
  decoder.modes.variant = decoder.take_any({"trap", "clamp", "zero"}).value_or(kTraps);
  decoder.expect_arguments(2);
  OperandList list;
  const uint64_t geometry = take_object(decoder, !stores, list);
  for (const Argument& element : decoder.elements(stores)) {
    if (stores) list.sources.push_back(decoder.source(element, type, Decoder::Fit::kAtLeast));
    if (!stores) list.results.push_back(decoder.result(element, type, Decoder::Fit::kAtLeast));
  }
  decoder.emit(stores ? access_surface<true> : access_surface<false>, std::move(list)).immediate =
      geometry;
}

}  // namespace cupola::sim::ptx
