// Opaque arrays, and the textures and surfaces that are made of them.
#include <algorithm>
#include <array>

#include "runtime/copies.hpp"

namespace cupola::sim::runtime {
namespace {

struct ChannelType {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr std::array<ChannelType, 8> kChannelTypes{{
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
}};

struct Element {
  CUarray_format format;
  unsigned channels;
};

/// One, two or four channels, all of one size.
Element element_of(const cudaChannelFormatDesc& channels) {
  const auto* type = std::ranges::find_if(kChannelTypes, [&](const ChannelType& known) {
    return known.kind == channels.f && known.bits == channels.x;
  });
  const unsigned count = channels.y == 0 ? 1 : channels.z == 0 ? 2 : 4;
  const int last_two = count == 4 ? channels.x : 0;
  require(type != kChannelTypes.end() && (count == 1 || channels.y == channels.x) &&
              channels.z == last_two && channels.w == last_two,
          cudaErrorInvalidChannelDescriptor);
  return {type->format, count};
}

CUDA_ARRAY3D_DESCRIPTOR shape_of(const cudaChannelFormatDesc* channels, cudaExtent extent,
                                 unsigned flags) {
  const Element element = element_of(deref(channels));
  return {extent.width, extent.height, extent.depth, element.format, element.channels, flags};
}

CUDA_ARRAY3D_DESCRIPTOR shape_of(cudaArray_const_t array) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  check(cuArray3DGetDescriptor(&shape, as<CUarray>(array)));
  return shape;
}

cudaChannelFormatDesc channels_of(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const auto* type = std::ranges::find(kChannelTypes, shape.Format, &ChannelType::format);
  require(type != kChannelTypes.end(), cudaErrorNotSupported);
  const auto bits = [&](unsigned channel) { return channel < shape.NumChannels ? type->bits : 0; };
  return {bits(0), bits(1), bits(2), bits(3), type->kind};
}

CUDA_RESOURCE_DESC native_resource(const cudaResourceDesc& resource) {
  CUDA_RESOURCE_DESC result{.resType = as<CUresourcetype>(resource.resType)};
  const auto& from = resource.res;
  if (resource.resType == cudaResourceTypeArray) {
    result.res.array = {as<CUarray>(from.array.array)};
  } else if (resource.resType == cudaResourceTypeMipmappedArray) {
    result.res.mipmap = {as<CUmipmappedArray>(from.mipmap.mipmap)};
  } else if (resource.resType == cudaResourceTypeLinear) {
    const auto [format, channels] = element_of(from.linear.desc);
    result.res.linear = {address_of(from.linear.devPtr), format, channels, from.linear.sizeInBytes};
  } else {
    require(resource.resType == cudaResourceTypePitch2D);
    const auto& rows = from.pitch2D;
    const auto [format, channels] = element_of(rows.desc);
    result.res.pitch2D = {address_of(rows.devPtr), format, channels, rows.width, rows.height,
                          rows.pitchInBytes};
  }
  return result;
}

CUDA_TEXTURE_DESC native_sampling(const cudaTextureDesc& sampling) {
  const auto flag = [](bool is_set, unsigned bit) { return is_set ? bit : 0; };
  CUDA_TEXTURE_DESC result{
      .filterMode = as<CUfilter_mode>(sampling.filterMode),
      .flags =
          flag(sampling.readMode == cudaReadModeElementType, CU_TRSF_READ_AS_INTEGER) |
          flag(sampling.normalizedCoords != 0, CU_TRSF_NORMALIZED_COORDINATES) |
          flag(sampling.sRGB != 0, CU_TRSF_SRGB) |
          flag(sampling.disableTrilinearOptimization != 0, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION) |
          flag(sampling.seamlessCubemap != 0, CU_TRSF_SEAMLESS_CUBEMAP),
      .maxAnisotropy = sampling.maxAnisotropy,
      .mipmapFilterMode = as<CUfilter_mode>(sampling.mipmapFilterMode),
      .mipmapLevelBias = sampling.mipmapLevelBias,
      .minMipmapLevelClamp = sampling.minMipmapLevelClamp,
      .maxMipmapLevelClamp = sampling.maxMipmapLevelClamp};
  std::ranges::transform(sampling.addressMode, result.addressMode,
                         as<CUaddress_mode, cudaTextureAddressMode>);
  std::ranges::copy(sampling.borderColor, result.borderColor);
  return result;
}

/// These calls count in bytes, where a copy's parameters count in elements.
size_t elements(size_t bytes, cudaArray_const_t array) {
  const size_t each = element_size(array);
  require(bytes % each == 0);
  return bytes / each;
}

cudaMemcpy3DParms copy_to_array(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  require(width <= pitch, cudaErrorInvalidPitchValue);
  return {.srcPtr = {const_cast<void*>(from), pitch, width, height},
          .dstArray = to,
          .dstPos = {elements(x, to), y, 0},
          .extent = {elements(width, to), height, 1},
          .kind = kind};
}

cudaMemcpy3DParms copy_from_array(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  require(width <= pitch, cudaErrorInvalidPitchValue);
  return {.srcArray = const_cast<cudaArray_t>(from),
          .srcPos = {elements(x, from), y, 0},
          .dstPtr = {to, pitch, width, height},
          .extent = {elements(width, from), height, 1},
          .kind = kind};
}

/// Splits `size` bytes from a place in an array, which may run on into the next rows, into parts
/// that each lie in one row. `copy` takes the bytes before the part, and the part's x, y and width.
cudaError_t copy_by_rows(cudaArray_const_t array, size_t x, size_t y, size_t size,
                         const auto& copy) {
  return call([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(array);
    const size_t row = shape.Width * element_size(array);
    const size_t rows = std::max<size_t>(shape.Height, 1);
    require(x < row && y < rows && size <= (rows - y) * row - x);
    for (size_t done = 0; done < size; x = 0, ++y) {
      const size_t width = std::min(row - x, size - done);
      check(as<CUresult>(copy(done, x, y, width)));
      done += width;
    }
  });
}

}  // namespace

size_t element_size(cudaArray_const_t array) {
  const cudaChannelFormatDesc bits = channels_of(shape_of(array));
  return (bits.x + bits.y + bits.z + bits.w) / 8;
}

extern "C" {

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                              cudaExtent extent, unsigned flags) {
  return call([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(channels, extent, flags);
    check(cuArray3DCreate(as<CUarray*>(array), &shape));
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array,
                                     const cudaChannelFormatDesc* channels, cudaExtent extent,
                                     unsigned levels, unsigned flags) {
  return call([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(channels, extent, flags);
    check(cuMipmappedArrayCreate(as<CUmipmappedArray*>(array), &shape, levels));
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* result, cudaMipmappedArray_const_t array,
                                       unsigned level) {
  return forward(cuMipmappedArrayGetLevel, result, array, level);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return array != nullptr ? forward(cuArrayDestroy, array) : cudaFree(nullptr);
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  return array != nullptr ? forward(cuMipmappedArrayDestroy, array) : cudaFree(nullptr);
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
                             cudaArray_t array) {
  return call([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(array);
    if (channels != nullptr) *channels = channels_of(shape);
    if (extent != nullptr) *extent = {shape.Width, shape.Height, shape.Depth};
    if (flags != nullptr) *flags = shape.Flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  return call([&] { deref(channels) = channels_of(shape_of(array)); });
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling,
                                    const cudaResourceViewDesc* view) {
  return call([&] {
    const CUDA_RESOURCE_DESC source = native_resource(deref(resource));
    const CUDA_TEXTURE_DESC modes = native_sampling(deref(sampling));
    check(cuTexObjectCreate(texture, &source, &modes, as<const CUDA_RESOURCE_VIEW_DESC*>(view)));
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface,
                                    const cudaResourceDesc* resource) {
  return call([&] {
    const CUDA_RESOURCE_DESC source = native_resource(deref(resource));
    check(cuSurfObjectCreate(surface, &source));
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
  return forward(cuTexObjectDestroy, texture);
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
  return forward(cuSurfObjectDestroy, surface);
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  return run_copy([&] { return copy_to_array(to, x, y, from, pitch, width, height, kind); });
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from,
                                     size_t pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream) {
  return run_copy([&] { return copy_to_array(to, x, y, from, pitch, width, height, kind); },
                  stream);
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
  return run_copy([&] { return copy_from_array(to, pitch, from, x, y, width, height, kind); });
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                       size_t y, size_t width, size_t height, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
  return run_copy([&] { return copy_from_array(to, pitch, from, x, y, width, height, kind); },
                  stream);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y,
                                     cudaArray_const_t from, size_t from_x, size_t from_y,
                                     size_t width, size_t height, cudaMemcpyKind kind) {
  return run_copy([&] {
    return cudaMemcpy3DParms{.srcArray = const_cast<cudaArray_t>(from),
                             .srcPos = {elements(from_x, from), from_y, 0},
                             .dstArray = to,
                             .dstPos = {elements(to_x, to), to_y, 0},
                             .extent = {elements(width, from), height, 1},
                             .kind = kind};
  });
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t size,
                              cudaMemcpyKind kind) {
  return copy_by_rows(to, x, y, size, [&](size_t done, size_t left, size_t row, size_t width) {
    const char* part = static_cast<const char*>(from) + done;
    return cudaMemcpy2DToArray(to, left, row, part, width, width, 1, kind);
  });
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t size,
                                cudaMemcpyKind kind) {
  return copy_by_rows(from, x, y, size, [&](size_t done, size_t left, size_t row, size_t width) {
    char* part = static_cast<char*>(to) + done;
    return cudaMemcpy2DFromArray(part, width, from, left, row, width, 1, kind);
  });
}

}  // extern "C"

}  // namespace cupola::sim::runtime
