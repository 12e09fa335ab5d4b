#pragma once

#include <cupola/texture/opaque_array.hpp>

#include "memory/kernel_resource_state.hpp"

namespace cupola::detail {

struct OpaqueArrayState {
  static constexpr const char* kKind = "OpaqueArray";

  CUarray handle;
  OpaqueArrayOptions options;
  int device;
  /// Added to the work that uses the array. The levels of a mipmapped array share one.
  Buffer stand_in;
};

struct MipmappedArrayState {
  static constexpr const char* kKind = "MipmappedArray";

  CUmipmappedArray handle;
  OpaqueArrayOptions options;
  unsigned num_levels;
  int device;
  Buffer stand_in;
};

/// Throws `ValueError` unless textures have the format.
CUarray_format native_format(TexelFormat format);

/// Asks the driver what the array is like.
OpaqueArray wrap_array(CUarray handle, int device, Buffer stand_in);

}  // namespace cupola::detail
