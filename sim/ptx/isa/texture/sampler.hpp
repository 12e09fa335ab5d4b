#pragma once

#include "ptx/exec/warp.hpp"
#include "ptx/texture.hpp"

namespace cupola::sim::ptx {

/// The channels of a texel. A double holds a 32-bit integer exactly.
using Texel = std::array<double, 4>;

/// Where a fetch looks.
struct Place {
  unsigned rank = 1;
  std::array<double, 3> at{};
  uint32_t layer = 0;
};

/// The objects that one instruction's lanes name, which is nearly always one.
class TextureCache {
 public:
  /// Traps unless `handle` is that of a live object of the right kind.
  const Texture& find(Warp& warp, unsigned lane, uint64_t handle, bool is_surface, bool is_layered);

 private:
  uint64_t handle_ = 0;
  std::optional<Texture> found_;
};

bool gives_integers(const Texture& texture);
/// Outside the texture it is 0.
Texel fetch_by_index(const Texture& texture, const Place& place);
Texel sample(const Texture& texture, const Place& place, double level);
/// One channel of each of the four texels that a linear filter would blend.
Texel gather(const Texture& texture, const Place& place, unsigned channel);

}  // namespace cupola::sim::ptx
