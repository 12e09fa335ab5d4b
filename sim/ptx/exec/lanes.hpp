#pragma once

#include <bit>
#include <cstdint>

#include "ptx/program.hpp"

namespace cupola::sim::ptx {

/// A set of a warp's lanes.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

constexpr Mask lane_bit(unsigned lane) { return Mask{1} << lane; }
constexpr unsigned first_lane(Mask mask) { return std::countr_zero(mask); }

/// The lanes of a mask, as a range.
class Lanes {
 public:
  explicit constexpr Lanes(Mask mask) : mask_(mask) {}

  constexpr Lanes begin() const { return *this; }
  static constexpr Lanes end() { return Lanes{0}; }
  constexpr unsigned operator*() const { return first_lane(mask_); }
  constexpr void operator++() { mask_ &= mask_ - 1; }
  constexpr bool operator==(const Lanes&) const = default;

 private:
  Mask mask_;
};

/// The lanes in which a predicate, a whole `Row`, holds.
inline Mask true_lanes(const uint64_t* predicate) {
  using Words = uint32_t __attribute__((vector_size(16), may_alias));
  const auto* words = reinterpret_cast<const Words*>(predicate);
  Words masks{};  // Each takes every fourth lane.
#pragma GCC unroll 8
  for (unsigned lane = 0; lane < kWarpSize; lane += 4) {
    const Words lower_halves =
        __builtin_shufflevector(words[lane / 2], words[lane / 2 + 1], 0, 2, 4, 6);
    masks |= (lower_halves & 1) << lane;
  }
  return masks[0] | masks[1] << 1 | masks[2] << 2 | masks[3] << 3;
}

}  // namespace cupola::sim::ptx
