#include <algorithm>
#include <bit>

#include "driver/execution/stream.hpp"
#include "driver/texture/texture.hpp"

namespace cupola::sim {
namespace {

void check_array_shape(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  if ((shape.Flags &
       ~(CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER)) != 0) {
    refuse(CUDA_ERROR_NOT_SUPPORTED,
           "the simulator lacks cube maps, and sparse and graphics arrays");
  }
  const bool is_layered = (shape.Flags & CUDA_ARRAY3D_LAYERED) != 0;
  using Extents = std::array<size_t, 3>;
  const bool is_narrow = shape.Width <= 8192 && shape.Height <= 8192;
  const Extents limits = is_layered        ? Extents{32768, 32768, 2048}
                         : shape.Depth > 0 ? Extents{16384, 16384, is_narrow ? 32768U : 16384U}
                                           : Extents{131072, 65536, 0};
  require(shape.Width > 0 &&
              (is_layered ? shape.Depth > 0 : shape.Height > 0 || shape.Depth == 0) &&
              shape.Width <= limits[0] && shape.Height <= limits[1] && shape.Depth <= limits[2],
          "the device has no array of {} by {} by {}", shape.Width, shape.Height, shape.Depth);
}

std::shared_ptr<Array> create_array(const CUDA_ARRAY3D_DESCRIPTOR& shape, bool is_level) {
  check_array_shape(shape);
  Array array{.context = current_context(), .shape = shape, .is_level = is_level};
  array.memory = allocate({.origin = Origin::kArray,
                           .size = array.pitch() * array.extents()[1] * array.extents()[2],
                           .device = array.context->device,
                           .context = array.context.get()});
  return registry<Array>().add(std::move(array));
}

void destroy_array(const Array& array) {
  free_allocation(array.memory);
  registry<Array>().remove(array.handle);
}

}  // namespace

std::array<int64_t, 3> Array::extents() const {
  const auto at_least_one = [](size_t extent) {
    return std::max<int64_t>(static_cast<int64_t>(extent), 1);
  };
  return {at_least_one(shape.Width), at_least_one(shape.Height), at_least_one(shape.Depth)};
}

uint64_t Array::pitch() const {
  return shape.Width * texture_of_format(shape.Format, shape.NumChannels).texel_bytes();
}

ptx::Texture texture_of_format(CUarray_format format, unsigned channels) {
  using enum ptx::Texture::Number;
  require(channels == 1 || channels == 2 || channels == 4, "a texel has 1, 2 or 4 channels, not {}",
          channels);
  const auto of = [&](ptx::Texture::Number number, unsigned bytes) {
    return ptx::Texture{.number = number, .channel_bytes = bytes, .channels = channels};
  };
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8: return of(kUnsigned, 1);
    case CU_AD_FORMAT_UNSIGNED_INT16: return of(kUnsigned, 2);
    case CU_AD_FORMAT_UNSIGNED_INT32: return of(kUnsigned, 4);
    case CU_AD_FORMAT_SIGNED_INT8: return of(kSigned, 1);
    case CU_AD_FORMAT_SIGNED_INT16: return of(kSigned, 2);
    case CU_AD_FORMAT_SIGNED_INT32: return of(kSigned, 4);
    case CU_AD_FORMAT_HALF: return of(kFloat, 2);
    case CU_AD_FORMAT_FLOAT: return of(kFloat, 4);
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED, "the simulator lacks the array format {:#x}",
             static_cast<int>(format));
  }
}

CUDA_MEMCPY3D without_arrays(CUDA_MEMCPY3D copy) {
  const auto resolve = [&](CUmemorytype& type, CUarray handle, std::array<size_t, 3> corner,
                           CUdeviceptr& address, size_t& pitch, size_t& height) {
    if (type != CU_MEMORYTYPE_ARRAY) return;
    const auto array = lookup<Array>(handle);
    type = CU_MEMORYTYPE_DEVICE;
    address = array->memory->address;
    pitch = array->pitch();
    height = array->extents()[1];
    require(corner[0] + copy.WidthInBytes <= pitch && corner[1] + copy.Height <= height &&
                corner[2] + copy.Depth <= static_cast<size_t>(array->extents()[2]),
            "the copy runs past the array");
  };
  resolve(copy.srcMemoryType, copy.srcArray, {copy.srcXInBytes, copy.srcY, copy.srcZ},
          copy.srcDevice, copy.srcPitch, copy.srcHeight);
  resolve(copy.dstMemoryType, copy.dstArray, {copy.dstXInBytes, copy.dstY, copy.dstZ},
          copy.dstDevice, copy.dstPitch, copy.dstHeight);
  return copy;
}

extern "C" {

CUresult cuArray3DCreate_v2(CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return call(__func__, [&] {
    check_unsafe_call();
    CUarray& result = deref(handle);
    result = create_array(deref(shape), false)->handle;
  });
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray handle) {
  return call(__func__, [&] { deref(shape) = lookup<Array>(handle)->shape; });
}

CUresult cuArrayDestroy(CUarray handle) {
  return call(__func__, [&] {
    check_unsafe_call();
    const auto array = lookup<Array>(handle);
    require(!array->is_level, "a level is destroyed with its mipmapped array");
    destroy_array(*array);
  });
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* handle, const CUDA_ARRAY3D_DESCRIPTOR* first,
                                unsigned count) {
  return call(__func__, [&] {
    check_unsafe_call();
    CUmipmappedArray& result = deref(handle);
    CUDA_ARRAY3D_DESCRIPTOR shape = deref(first);
    const bool is_layered = (shape.Flags & CUDA_ARRAY3D_LAYERED) != 0;
    count = std::min<unsigned>(
        count, std::bit_width(std::max({shape.Width, shape.Height, is_layered ? 0 : shape.Depth})));
    const auto halve = [](size_t& extent) { extent = extent > 1 ? extent / 2 : extent; };
    MipmappedArray whole{.context = current_context()};
    try {
      do {
        whole.levels.push_back(create_array(shape, true));
        halve(shape.Width);
        halve(shape.Height);
        if (!is_layered) halve(shape.Depth);
      } while (whole.levels.size() < count);
    } catch (...) {
      for (const auto& level : whole.levels) destroy_array(*level);
      throw;
    }
    result = registry<MipmappedArray>().add(std::move(whole))->handle;
  });
}

CUresult cuMipmappedArrayGetLevel(CUarray* level, CUmipmappedArray handle, unsigned index) {
  return call(__func__, [&] {
    const auto whole = lookup<MipmappedArray>(handle);
    require(index < whole->levels.size(), "there is no level {}", index);
    deref(level) = whole->levels[index]->handle;
  });
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray handle) {
  return call(__func__, [&] {
    check_unsafe_call();
    for (const auto& level : lookup<MipmappedArray>(handle)->levels) destroy_array(*level);
    registry<MipmappedArray>().remove(handle);
  });
}

}  // extern "C"
}  // namespace cupola::sim
