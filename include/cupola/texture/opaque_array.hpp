#pragma once

#include <span>
#include <vector>

#include <cupola/core/dtype.hpp>
#include <cupola/memory/buffer.hpp>

struct CUarray_st;
struct CUmipmappedArray_st;

namespace cupola {

namespace detail {
struct OpaqueArrayState;
struct MipmappedArrayState;
}  // namespace detail

/// What one texel holds.
struct TexelFormat {
  /// An integer of 8, 16 or 32 bits, or a float of 16 or 32.
  DType type = DType::Float32;
  /// 1, 2 or 4.
  unsigned channels = 1;

  std::size_t bytes() const { return size_of(type) * channels; }
};

struct OpaqueArrayOptions {
  /// The width, then any height and depth, in texels.
  std::vector<std::size_t> shape;
  TexelFormat format{};
  /// Lets a `SurfaceObject` be made of it.
  bool is_surface_load_store = false;
  /// More than 0 makes it a stack of that many arrays of one or two dimensions.
  std::size_t num_layers = 0;
};

/// Device memory in a layout that suits texture fetches. Kernels reach it only through a
/// `TextureObject` or a `SurfaceObject`. It is destroyed after the work that uses it.
class OpaqueArray : public Handle<const detail::OpaqueArrayState> {
 public:
  OpaqueArray(Device device, OpaqueArrayOptions options);
  /// Wraps an array that someone else destroys; `owner` is kept alive with it, and with its work.
  static OpaqueArray borrow(CUarray_st* handle, Device device, Owner owner = {});

  /// Null once closed.
  CUarray_st* handle() const noexcept;
  const OpaqueArrayOptions& options() const;
  Device device() const;
  std::size_t size_bytes() const;

  /// These copy the whole array. The other side has its texels in C order, layer by layer, and may
  /// be longer. Host memory that is not a `Buffer` is done with on return.
  void copy_from(const Buffer& source, const Stream& stream) const;
  void copy_to(const Buffer& destination, const Stream& stream) const;
  void copy_from(std::span<const std::byte> source, const Stream& stream) const;
  void copy_to(std::span<std::byte> destination, const Stream& stream) const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// A series of such arrays, each half the size of the one before.
class MipmappedArray : public Handle<const detail::MipmappedArrayState> {
 public:
  /// `options` describe level 0.
  MipmappedArray(Device device, OpaqueArrayOptions options, unsigned num_levels);

  /// Null once closed.
  CUmipmappedArray_st* handle() const noexcept;
  const OpaqueArrayOptions& options() const;
  unsigned num_levels() const;
  Device device() const;

  /// It keeps the whole alive.
  OpaqueArray level(unsigned index) const;
};

}  // namespace cupola
