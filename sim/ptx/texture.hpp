#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace cupola::sim::ptx {

/// A texture or a surface object, as a kernel sees it.
struct Texture {
  enum class Number : uint8_t { kUnsigned, kSigned, kFloat };
  /// In the driver's order.
  enum class Edge : uint8_t { kWrap, kClamp, kMirror, kBorder };

  struct Level {
    std::shared_ptr<std::byte> texels;
    /// Each at least 1. The layers of a layered array are its third axis.
    std::array<int64_t, 3> extents;
    uint64_t pitch;
  };

  unsigned texel_bytes() const { return channel_bytes * channels; }

  bool is_surface = false;
  bool is_layered = false;
  Number number = Number::kFloat;
  unsigned channel_bytes = 4;
  unsigned channels = 1;
  std::vector<Level> levels;

  std::array<Edge, 3> edges{};
  bool is_linear = false;
  bool blends_levels = false;
  bool reads_integers = false;
  bool has_unit_coordinates = false;
  bool is_srgb = false;
  float level_bias = 0;
  float least_level = 0;
  float greatest_level = 0;
  std::array<float, 4> border{};
};

}  // namespace cupola::sim::ptx
