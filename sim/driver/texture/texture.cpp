#include "driver/texture/texture.hpp"

#include <algorithm>

#include "driver/memory/transfer.hpp"

namespace cupola::sim {
namespace {

constexpr uint64_t kTextureAlignment = 512;
constexpr uint64_t kPitchAlignment = 32;

uint64_t bytes_of_level(const ptx::Texture& texture, const ptx::Texture::Level& level) {
  return span_of(level.extents[0] * texture.texel_bytes(), level.extents[1] * level.extents[2],
                 level.pitch);
}

TextureObject object_of_arrays(const std::vector<std::shared_ptr<Array>>& arrays) {
  const CUDA_ARRAY3D_DESCRIPTOR& shape = arrays[0]->shape;
  TextureObject object{.context = current_context(),
                       .texture = texture_of_format(shape.Format, shape.NumChannels)};
  require(arrays[0]->context == object.context, "the array belongs to another context");
  object.texture.is_layered = (shape.Flags & CUDA_ARRAY3D_LAYERED) != 0;
  for (const auto& array : arrays) {
    object.texture.levels.push_back({nullptr, array->extents(), array->pitch()});
    object.addresses.push_back(array->memory->address);
  }
  return object;
}

TextureObject object_of_memory(ptx::Texture texture, CUdeviceptr address, size_t width,
                               size_t height, size_t pitch) {
  require(address % kTextureAlignment == 0 && pitch % kPitchAlignment == 0,
          "a texture's memory is aligned to {} bytes, and its pitch to {}", kTextureAlignment,
          kPitchAlignment);
  require(width > 0 && height > 0 && (height == 1 || pitch / texture.texel_bytes() >= width),
          "the texture is empty, or wider than its pitch");
  texture.levels.push_back(
      {nullptr, {static_cast<int64_t>(width), static_cast<int64_t>(height), 1}, pitch});
  Range::checked("texture", address, bytes_of_level(texture, texture.levels[0]), false);
  return {.context = current_context(), .texture = std::move(texture), .addresses = {address}};
}

TextureObject object_of(const CUDA_RESOURCE_DESC& source) {
  if (source.resType == CU_RESOURCE_TYPE_ARRAY)
    return object_of_arrays({lookup<Array>(source.res.array.hArray)});
  if (source.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
    return object_of_arrays(lookup<MipmappedArray>(source.res.mipmap.hMipmappedArray)->levels);
  if (source.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& [address, format, channels, size] = source.res.linear;
    const ptx::Texture texture = texture_of_format(format, channels);
    return object_of_memory(texture, address, size / texture.texel_bytes(), 1, 0);
  }
  require(source.resType == CU_RESOURCE_TYPE_PITCH2D, "there is no such type of resource");
  const auto& [address, format, channels, width, height, pitch] = source.res.pitch2D;
  return object_of_memory(texture_of_format(format, channels), address, width, height, pitch);
}

void set_sampling(ptx::Texture& texture, const CUDA_TEXTURE_DESC& sampling, CUresourcetype source) {
  std::ranges::transform(sampling.addressMode, texture.edges.begin(), [](CUaddress_mode mode) {
    return static_cast<ptx::Texture::Edge>(mode & 3);
  });
  texture.is_linear =
      sampling.filterMode == CU_TR_FILTER_MODE_LINEAR && source != CU_RESOURCE_TYPE_LINEAR;
  texture.blends_levels = sampling.mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR;
  texture.reads_integers = (sampling.flags & CU_TRSF_READ_AS_INTEGER) != 0;
  texture.has_unit_coordinates = (sampling.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0 ||
                                 source == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  texture.is_srgb = (sampling.flags & CU_TRSF_SRGB) != 0;
  texture.level_bias = sampling.mipmapLevelBias;
  texture.least_level = sampling.minMipmapLevelClamp;
  texture.greatest_level = sampling.maxMipmapLevelClamp;
  std::ranges::copy(sampling.borderColor, texture.border.begin());
}

uint64_t add_object(TextureObject object) {
  return reinterpret_cast<uint64_t>(registry<TextureObject>().add(std::move(object))->handle);
}

void destroy_object(uint64_t handle, bool is_surface) {
  const auto object = lookup<TextureObject>(reinterpret_cast<void*>(handle));
  require(object->texture.is_surface == is_surface, "the object is of the other kind");
  registry<TextureObject>().remove(object->handle);
}

}  // namespace

std::optional<ptx::Texture> texture_for_kernel(uint64_t handle, const Context& context) {
  const auto object = registry<TextureObject>().find(reinterpret_cast<void*>(handle));
  if (!object || object->context.get() != &context) return {};
  ptx::Texture texture = object->texture;
  for (size_t i = 0; i < texture.levels.size(); ++i) {
    const uint64_t address = object->addresses[i];
    const uint64_t end = address + bytes_of_level(texture, texture.levels[i]);
    const auto memory = find_allocation(address);
    if (!memory || !memory->storage || reach_of(*memory, end) < end) return {};
    texture.levels[i].texels = {memory->storage,
                                memory->storage.get() + (address - memory->address)};
  }
  return texture;
}

extern "C" {

CUresult cuTexObjectCreate(CUtexObject* handle, const CUDA_RESOURCE_DESC* source,
                           const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  return call(__func__, [&] {
    if (view != nullptr) refuse(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks resource views");
    CUtexObject& result = deref(handle);
    TextureObject object = object_of(deref(source));
    set_sampling(object.texture, deref(sampling), source->resType);
    result = add_object(std::move(object));
  });
}

CUresult cuTexObjectDestroy(CUtexObject handle) {
  return call(__func__, [&] { destroy_object(handle, false); });
}

CUresult cuSurfObjectCreate(CUsurfObject* handle, const CUDA_RESOURCE_DESC* source) {
  return call(__func__, [&] {
    CUsurfObject& result = deref(handle);
    require(
        deref(source).resType == CU_RESOURCE_TYPE_ARRAY &&
            (lookup<Array>(source->res.array.hArray)->shape.Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0,
        "a surface needs an array that was made with CUDA_ARRAY3D_SURFACE_LDST");
    TextureObject object = object_of(*source);
    object.texture.is_surface = true;
    result = add_object(std::move(object));
  });
}

CUresult cuSurfObjectDestroy(CUsurfObject handle) {
  return call(__func__, [&] { destroy_object(handle, true); });
}

}  // extern "C"
}  // namespace cupola::sim
