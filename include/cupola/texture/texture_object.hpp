#pragma once

#include <array>
#include <optional>
#include <variant>

#include <cupola/memory/kernel_resource.hpp>
#include <cupola/texture/opaque_array.hpp>

namespace cupola {

/// A buffer as one run of texels, for `tex1Dfetch`. It has no filter and no address mode.
struct LinearTexels {
  /// `size_bytes` is by default the whole buffer's.
  LinearTexels(Buffer buffer, TexelFormat format, std::optional<std::size_t> size_bytes = {});

  Buffer buffer;
  TexelFormat format;
  std::size_t size_bytes;
};

/// A buffer as an image whose rows lie `pitch_bytes` apart.
struct PitchedTexels {
  PitchedTexels(Buffer buffer, TexelFormat format, std::size_t width, std::size_t height,
                std::size_t pitch_bytes);

  Buffer buffer;
  TexelFormat format;
  std::size_t width;
  std::size_t height;
  std::size_t pitch_bytes;
};

using TextureSource = std::variant<OpaqueArray, MipmappedArray, LinearTexels, PitchedTexels>;

/// What a coordinate outside the texture reads. Without `normalized_coords`, the hardware takes
/// `Wrap` and `Mirror` as `Clamp`.
enum class AddressMode : std::uint8_t { Wrap, Clamp, Mirror, Border };
enum class FilterMode : std::uint8_t { Point, Linear };
/// `NormalizedFloat` maps integers of 8 or 16 bits to [0, 1] or [-1, 1].
enum class ReadMode : std::uint8_t { ElementType, NormalizedFloat };

struct TextureOptions {
  std::array<AddressMode, 3> address_mode{AddressMode::Clamp, AddressMode::Clamp,
                                          AddressMode::Clamp};
  FilterMode filter_mode = FilterMode::Point;
  ReadMode read_mode = ReadMode::ElementType;
  /// Coordinates run from 0 to 1, and not to the size.
  bool normalized_coords = false;
  bool srgb = false;
  bool disable_trilinear_optimization = false;
  bool seamless_cubemap = false;
  unsigned max_anisotropy = 0;
  FilterMode mipmap_filter_mode = FilterMode::Point;
  float mipmap_level_bias = 0;
  float min_mipmap_level_clamp = 0;
  float max_mipmap_level_clamp = 0;
  std::array<float, 4> border_color{};
};

/// The argument for a `cudaTextureObject_t`. It keeps its source alive.
class TextureObject : public KernelResource {
 public:
  TextureObject(Device device, const TextureSource& source, const TextureOptions& options = {});

  /// 0 once closed.
  std::uint64_t handle() const noexcept;
};

/// The argument for a `cudaSurfaceObject_t`, through which kernels also write.
class SurfaceObject : public KernelResource {
 public:
  /// The array must have `is_surface_load_store`.
  SurfaceObject(Device device, const OpaqueArray& array);

  /// 0 once closed.
  std::uint64_t handle() const noexcept;
};

}  // namespace cupola
