#pragma once

#include <optional>
#include <vector>

#include <cupola/array_view.hpp>
#include <cupola/memory/kernel_resource.hpp>

namespace cupola {

/// The enums have the driver's values.
enum class TensorMapDataType : std::uint8_t {
  UInt8,
  UInt16,
  UInt32,
  Int32,
  UInt64,
  Int64,
  Float16,
  Float32,
  Float64,
  BFloat16,
  Float32Ftz,
  TFloat32,
  TFloat32Ftz,
};
enum class TensorMapInterleave : std::uint8_t { None, Bytes16, Bytes32 };
enum class TensorMapSwizzle : std::uint8_t { None, Bytes32, Bytes64, Bytes128 };
enum class TensorMapL2Promotion : std::uint8_t { None, Bytes64, Bytes128, Bytes256 };
/// What an element outside the array reads as.
enum class TensorMapOobFill : std::uint8_t { Zero, Nan };

/// Every list here is in the order of the array's shape, so that its last entry is the innermost.
/// Kernels give coordinates the other way round.
struct TensorMapOptions {
  /// The step along each axis, from 1 to 8; by default 1.
  std::vector<std::int64_t> element_strides{};
  /// By default the array's own, or an unsigned integer of its width.
  std::optional<TensorMapDataType> data_type{};
  TensorMapInterleave interleave = TensorMapInterleave::None;
  TensorMapSwizzle swizzle = TensorMapSwizzle::None;
  TensorMapL2Promotion l2_promotion = TensorMapL2Promotion::None;
  TensorMapOobFill oob_fill = TensorMapOobFill::Zero;
};

/// The pixels that an im2col copy gathers, from an array whose channels come last.
struct Im2colBox {
  /// The offsets of the bounding box from the image's corners, for each spatial axis.
  std::vector<std::int64_t> lower_corner;
  std::vector<std::int64_t> upper_corner;
  std::int64_t channels_per_pixel = 0;
  std::int64_t pixels_per_column = 0;
};

/// The argument for a `const __grid_constant__ CUtensorMap`, which tells the tensor memory
/// accelerator of compute capability 9.0 and later how to copy parts of an array. It keeps the
/// array alive. A `ValueError` names the rule of alignment or stride that an array or a box breaks.
class TensorMap : public KernelResource {
 public:
  static TensorMap tiled(const ArrayView& array, std::span<const std::int64_t> box,
                         const TensorMapOptions& options = {});
  static TensorMap im2col(const ArrayView& array, const Im2colBox& box,
                          const TensorMapOptions& options = {});
  /// Gathers along the width alone, so each corner has one entry. It needs compute capability 10.0.
  static TensorMap im2col_wide(const ArrayView& array, const Im2colBox& box, bool is_w128,
                               const TensorMapOptions& options = {});

  /// The same map over another array, which must span as much memory.
  TensorMap with_address(const ArrayView& array) const;

 private:
  friend struct detail::Access;
  using KernelResource::KernelResource;
};

}  // namespace cupola
