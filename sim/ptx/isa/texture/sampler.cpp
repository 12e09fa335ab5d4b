#include "ptx/isa/texture/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ptx/exec/block.hpp"
#include "ptx/isa/float_format.hpp"

namespace cupola::sim::ptx {
namespace {

using Index = std::array<int64_t, 3>;
using Edge = Texture::Edge;

/// Hardware keeps a filter's weights to 8 bits.
constexpr double kWeightSteps = 256;

double from_srgb(double value) {
  return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
}

double read_channel(const Texture& texture, const std::byte* from, unsigned channel) {
  const unsigned width = 8 * texture.channel_bytes;
  uint64_t bits = 0;
  std::memcpy(&bits, from + size_t{channel} * texture.channel_bytes, texture.channel_bytes);
  if (texture.number == Texture::Number::kFloat)
    return FloatFormat::of(width == 16 ? Type::kF16 : Type::kF32).decode(bits);
  const bool is_signed = texture.number == Texture::Number::kSigned;
  const auto value =
      static_cast<double>(is_signed ? static_cast<int64_t>(bits << (64 - width)) >> (64 - width)
                                    : static_cast<int64_t>(bits));
  if (gives_integers(texture)) return value;
  const double scaled = std::max(value / static_cast<double>(low_bits(width - is_signed)), -1.0);
  return texture.is_srgb && channel < 3 ? from_srgb(scaled) : scaled;
}

/// A negative index stands for the border.
Texel read_texel(const Texture& texture, const Texture::Level& level, const Index& index) {
  Texel texel{};
  if (std::ranges::min(index) < 0) {
    std::copy_n(texture.border.begin(), texture.channels, texel.begin());
    return texel;
  }
  const std::byte* from = level.texels.get() +
                          (index[2] * level.extents[1] + index[1]) * level.pitch +
                          index[0] * texture.texel_bytes();
  for (unsigned channel = 0; channel < texture.channels; ++channel)
    texel[channel] = read_channel(texture, from, channel);
  return texel;
}

int64_t within(int64_t index, int64_t extent, Edge edge, bool has_unit_coordinates) {
  if (edge == Edge::kBorder) return index < extent ? index : -1;
  if (edge == Edge::kClamp || !has_unit_coordinates)
    return std::clamp<int64_t>(index, 0, extent - 1);
  const int64_t period = edge == Edge::kWrap ? extent : 2 * extent;
  const int64_t phase = (index % period + period) % period;
  return phase < extent ? phase : period - 1 - phase;
}

/// The two texels on either side of a place along each axis, and how much the second counts.
struct Footprint {
  Footprint(const Texture& texture, const Texture::Level& level, const Place& place,
            bool is_linear) {
    for (unsigned axis = 0; axis < place.rank; ++axis) {
      const int64_t extent = level.extents[axis];
      double at = std::isnan(place.at[axis]) ? 0 : place.at[axis];
      at = std::clamp(texture.has_unit_coordinates ? at * static_cast<double>(extent) : at, -0x1p40,
                      0x1p40);
      if (is_linear) at = std::floor((at - 0.5) * kWeightSteps + 0.5) / kWeightSteps;
      const auto first = static_cast<int64_t>(std::floor(at));
      weights[axis] = is_linear ? at - std::floor(at) : 0;
      for (const int side : {0, 1})
        sides[side][axis] =
            within(first + side, extent, texture.edges[axis], texture.has_unit_coordinates);
    }
    if (texture.is_layered) sides[0][2] = std::min<int64_t>(place.layer, level.extents[2] - 1);
  }

  Index corner(unsigned bits) const {
    return {sides[bits & 1][0], sides[bits >> 1 & 1][1], sides[bits >> 2][2]};
  }

  std::array<Index, 2> sides{};
  std::array<double, 3> weights{};
};

void add_weighted(Texel& sum, const Texel& texel, double weight) {
  for (size_t channel = 0; channel < sum.size(); ++channel) sum[channel] += weight * texel[channel];
}

Texel sample_level(const Texture& texture, const Texture::Level& level, Place place) {
  // Hardware samples a row as an image at y = 0, which is halfway into a border.
  if (place.rank == 1 && texture.is_linear) place.at[place.rank++] = 0;
  const Footprint footprint{texture, level, place, texture.is_linear};
  if (!texture.is_linear) return read_texel(texture, level, footprint.corner(0));
  Texel sum{};
  for (unsigned corner = 0; corner < 1U << place.rank; ++corner) {
    // The products are kept to 8 bits too, and still add up to 1.
    double weight = 1;
    for (unsigned axis = place.rank; axis-- > 0;) {
      const double second =
          std::round(weight * footprint.weights[axis] * kWeightSteps) / kWeightSteps;
      weight = (corner >> axis & 1) != 0 ? second : weight - second;
    }
    if (weight != 0)
      add_weighted(sum, read_texel(texture, level, footprint.corner(corner)), weight);
  }
  return sum;
}

}  // namespace

const Texture& TextureCache::find(Warp& warp, unsigned lane, uint64_t handle, bool is_surface,
                                  bool is_layered) {
  if (!found_ || handle != handle_)
    found_ = warp.block().grid().environment.find_texture(handle_ = handle);
  const char* noun = is_surface ? "surface" : "texture";
  if (!found_ || found_->is_surface != is_surface) {
    throw Trap{
        Fault::Kind::kIllegalAddress, lane,
        fmt::format("{:#x} is no {} object, or it or its memory has been destroyed", handle, noun)};
  }
  if (found_->is_layered != is_layered) {
    throw Trap{Fault::Kind::kIllegalInstruction, lane,
               fmt::format("the {} is{} layered, and the access is{}", noun,
                           is_layered ? " not" : "", is_layered ? "" : " not")};
  }
  return *found_;
}

bool gives_integers(const Texture& texture) {
  return texture.number != Texture::Number::kFloat &&
         (texture.reads_integers || texture.channel_bytes == 4);
}

Texel fetch_by_index(const Texture& texture, const Place& place) {
  const Texture::Level& level = texture.levels[0];
  Index index{0, 0, place.layer};
  for (unsigned axis = 0; axis < place.rank; ++axis)
    index[axis] = static_cast<int64_t>(place.at[axis]);
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (index[axis] < 0 || index[axis] >= level.extents[axis]) return {};
  }
  return read_texel(texture, level, index);
}

Texel sample(const Texture& texture, const Place& place, double level) {
  level =
      std::fmin(std::fmax(level + texture.level_bias, texture.least_level), texture.greatest_level);
  level = std::fmin(std::fmax(level, 0), static_cast<double>(texture.levels.size() - 1));
  const double steps = texture.blends_levels ? kWeightSteps : 1;
  level = std::floor(level * steps + 0.5) / steps;
  const auto first = static_cast<size_t>(level);
  const double weight = level - static_cast<double>(first);
  if (weight == 0) return sample_level(texture, texture.levels[first], place);
  Texel sum{};
  add_weighted(sum, sample_level(texture, texture.levels[first], place), 1 - weight);
  add_weighted(sum, sample_level(texture, texture.levels[first + 1], place), weight);
  return sum;
}

Texel gather(const Texture& texture, const Place& place, unsigned channel) {
  const Footprint footprint{texture, texture.levels[0], place, true};
  const auto at = [&](unsigned corner) {
    return read_texel(texture, texture.levels[0], footprint.corner(corner))[channel];
  };
  return {at(2), at(3), at(1), at(0)};
}

}  // namespace cupola::sim::ptx
