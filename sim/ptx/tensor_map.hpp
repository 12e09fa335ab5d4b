#pragma once

#include <array>
#include <cstdint>

namespace cupola::sim::ptx {

/// What the simulator keeps in the 128 opaque bytes of a `CUtensorMap`.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x50414D54;

  uint32_t magic = kMagic;
  uint8_t rank = 0;
  uint8_t element_bytes = 0;
  uint8_t swizzle_bytes = 0;  ///< 0, 32, 64 or 128.
  uint64_t address = 0;
  uint64_t fill = 0;  ///< What an element outside the tensor reads as.
  std::array<uint64_t, 5> extents{};
  std::array<uint64_t, 4> strides{};  ///< In bytes, from the second axis on.
  std::array<uint16_t, 5> box{};
  std::array<uint8_t, 5> steps{};
};
static_assert(sizeof(TensorMap) <= 128);

/// Where a swizzle of that many bytes puts a shared address.
constexpr uint64_t swizzled(uint64_t address, unsigned swizzle_bytes) {
  return swizzle_bytes == 0 ? address : address ^ ((address >> 7) & (swizzle_bytes / 16 - 1)) << 4;
}

}  // namespace cupola::sim::ptx
