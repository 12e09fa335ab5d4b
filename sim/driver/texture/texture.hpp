// Arrays, and the texture and surface objects through which kernels reach them.
#pragma once

#include "driver/core/context.hpp"
#include "driver/memory/address_space.hpp"
#include "ptx/texture.hpp"

namespace cupola::sim {

/// Its texels lie in C order in an allocation whose address no program is told.
struct Array {
  static constexpr const char* kKind = "array";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUarray handle = nullptr;
  ContextPtr context;
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  AllocationPtr memory;
  bool is_level = false;

  std::array<int64_t, 3> extents() const;
  uint64_t pitch() const;
};

struct MipmappedArray {
  static constexpr const char* kKind = "mipmapped array";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_HANDLE;

  CUmipmappedArray handle = nullptr;
  ContextPtr context;
  std::vector<std::shared_ptr<Array>> levels;
};

/// A texture's or a surface's.
struct TextureObject {
  static constexpr const char* kKind = "texture or surface object";
  static constexpr CUresult kBadHandle = CUDA_ERROR_INVALID_VALUE;

  void* handle = nullptr;
  ContextPtr context;
  /// Without its levels' texels, which are looked up by `addresses` for each use.
  ptx::Texture texture;
  std::vector<uint64_t> addresses;
};

/// A texture with nothing but its format; refuses one that the simulator lacks.
ptx::Texture texture_of_format(CUarray_format format, unsigned channels);
/// The same copy with its arrays turned into device memory; refuses one that runs past an array.
CUDA_MEMCPY3D without_arrays(CUDA_MEMCPY3D copy);
std::optional<ptx::Texture> texture_for_kernel(uint64_t handle, const Context& context);

}  // namespace cupola::sim
