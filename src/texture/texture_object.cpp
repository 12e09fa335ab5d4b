#include <cupola/texture/texture_object.hpp>

#include <algorithm>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "memory/buffer_state.hpp"
#include "texture/array_state.hpp"

namespace cupola {

using detail::state_of;

namespace {

/// A source in the driver's terms, and the buffer that stands for it.
struct NativeSource {
  CUDA_RESOURCE_DESC native{};
  Buffer memory;
  /// -1 for memory that is not one device's.
  int device;
  DType type;
};

NativeSource describe_source(const OpaqueArray& array) {
  NativeSource source{{CU_RESOURCE_TYPE_ARRAY},
                      state_of(array).stand_in,
                      state_of(array).device,
                      array.options().format.type};
  source.native.res.array.hArray = array.handle();
  return source;
}

NativeSource describe_source(const MipmappedArray& array) {
  NativeSource source{{CU_RESOURCE_TYPE_MIPMAPPED_ARRAY},
                      state_of(array).stand_in,
                      state_of(array).device,
                      array.options().format.type};
  source.native.res.mipmap.hMipmappedArray = array.handle();
  return source;
}

NativeSource describe_source(const LinearTexels& texels) {
  NativeSource source{
      {CU_RESOURCE_TYPE_LINEAR}, texels.buffer, texels.buffer.device_id(), texels.format.type};
  source.native.res.linear = {state_of(texels.buffer).resident_address(),
                              detail::native_format(texels.format), texels.format.channels,
                              texels.size_bytes};
  return source;
}

NativeSource describe_source(const PitchedTexels& texels) {
  NativeSource source{
      {CU_RESOURCE_TYPE_PITCH2D}, texels.buffer, texels.buffer.device_id(), texels.format.type};
  source.native.res.pitch2D = {state_of(texels.buffer).resident_address(),
                               detail::native_format(texels.format),
                               texels.format.channels,
                               texels.width,
                               texels.height,
                               texels.pitch_bytes};
  return source;
}

CUDA_TEXTURE_DESC describe_sampling(const TextureOptions& options) {
  CUDA_TEXTURE_DESC native{};
  std::ranges::transform(options.address_mode, native.addressMode,
                         [](AddressMode mode) { return static_cast<CUaddress_mode>(mode); });
  native.filterMode = static_cast<CUfilter_mode>(options.filter_mode);
  native.flags =
      (options.read_mode == ReadMode::ElementType ? CU_TRSF_READ_AS_INTEGER : 0) |
      (options.normalized_coords ? CU_TRSF_NORMALIZED_COORDINATES : 0) |
      (options.srgb ? CU_TRSF_SRGB : 0) |
      (options.disable_trilinear_optimization ? CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION : 0) |
      (options.seamless_cubemap ? CU_TRSF_SEAMLESS_CUBEMAP : 0);
  native.maxAnisotropy = options.max_anisotropy;
  native.mipmapFilterMode = static_cast<CUfilter_mode>(options.mipmap_filter_mode);
  native.mipmapLevelBias = options.mipmap_level_bias;
  native.minMipmapLevelClamp = options.min_mipmap_level_clamp;
  native.maxMipmapLevelClamp = options.max_mipmap_level_clamp;
  std::ranges::copy(options.border_color, native.borderColor);
  return native;
}

/// The rule that the driver does not name when it refuses a buffer.
std::string advice_on_source(const CUDA_RESOURCE_DESC& source, Device device) {
  const bool is_pitched = source.resType == CU_RESOURCE_TYPE_PITCH2D;
  if (!is_pitched && source.resType != CU_RESOURCE_TYPE_LINEAR) return {};
  const DeviceProperties limits = device.properties();
  if (is_pitched && source.res.pitch2D.pitchInBytes % limits.texture_pitch_alignment() != 0)
    return fmt::format("The pitch must be a multiple of {} bytes",
                       limits.texture_pitch_alignment());
  if ((is_pitched ? source.res.pitch2D.devPtr : source.res.linear.devPtr) %
          limits.texture_alignment() !=
      0)
    return fmt::format("The buffer must start at a multiple of {} bytes",
                       limits.texture_alignment());
  return {};
}

/// `create` makes the driver's object in the current context, and `Destroy` is its counterpart.
template <auto kDestroy, class Create>
auto make_object(std::string_view noun, Device device, const NativeSource& source, Create create) {
  if (source.device >= 0 && source.device != device.id()) {
    detail::fail<ValueError>("the resource is on device {}, so device {} cannot have a {} of it",
                             source.device, device.id(), noun);
  }
  detail::safe_point();
  const detail::ContextPointer context = detail::context_on(device.id());
  const detail::RelaxedCapture relaxed;
  const unsigned long long handle = create(detail::ContextScope{*context}.cuda);
  const auto destroy = [handle](const detail::Driver& cuda) { (cuda.*kDestroy)(handle); };
  return std::make_shared<const detail::ResourceState>(detail::ResourceState{
      noun,
      device.id(),
      {handle},
      sizeof handle,
      {source.memory,
       stand_in_for_object(context, noun, destroy, detail::Access::share(source.memory))}});
}

void require_real_memory(const Buffer& buffer) {
  if (detail::input_of(buffer)) throw ValueError("a texture cannot be made of a graph's input");
}

}  // namespace

LinearTexels::LinearTexels(Buffer memory, TexelFormat texel, std::optional<std::size_t> size)
    : buffer(std::move(memory)), format(texel), size_bytes(size.value_or(buffer.size())) {
  require_real_memory(buffer);
  detail::native_format(format);
  if (size_bytes > buffer.size() || size_bytes == 0 || size_bytes % format.bytes() != 0) {
    detail::fail<ValueError>(
        "size_bytes ({}) must be a positive multiple of the texel's {} bytes, within the buffer's "
        "{}",
        size_bytes, format.bytes(), buffer.size());
  }
}

PitchedTexels::PitchedTexels(Buffer memory, TexelFormat texel, std::size_t columns,
                             std::size_t rows, std::size_t pitch)
    : buffer(std::move(memory)), format(texel), width(columns), height(rows), pitch_bytes(pitch) {
  require_real_memory(buffer);
  detail::native_format(format);
  if (width == 0 || height == 0) throw ValueError("width and height must be at least 1");
  if (pitch_bytes / format.bytes() < width)
    detail::fail<ValueError>("pitch_bytes ({}) is less than a row of {} texels", pitch_bytes,
                             width);
  if (buffer.size() / pitch_bytes < height) {
    detail::fail<ValueError>("{} rows of {} bytes exceed the buffer's {}", height, pitch_bytes,
                             buffer.size());
  }
}

TextureObject::TextureObject(Device device, const TextureSource& given,
                             const TextureOptions& options) {
  const NativeSource source =
      std::visit([](const auto& each) { return describe_source(each); }, given);
  const bool blends =
      options.filter_mode == FilterMode::Linear || options.mipmap_filter_mode == FilterMode::Linear;
  const DType type = source.type;
  if (blends && !is_floating(type) && source.native.resType != CU_RESOURCE_TYPE_LINEAR &&
      (options.read_mode == ReadMode::ElementType || size_of(type) == 4))
    throw ValueError(
        "a linear filter needs floats, or integers of 8 or 16 bits that are read as "
        "normalized_float");
  const CUDA_TEXTURE_DESC sampling = describe_sampling(options);
  state_ = make_object<&detail::Driver::cuTexObjectDestroy>(
      "texture", device, source, [&](const detail::Driver& cuda) {
        CUtexObject handle = 0;
        const CUresult status =
            cuda.cuTexObjectCreate.attempt(&handle, &source.native, &sampling, nullptr);
        if (status != CUDA_SUCCESS)
          cuda.cuTexObjectCreate.check(status, {}, advice_on_source(source.native, device));
        return handle;
      });
}

std::uint64_t TextureObject::handle() const noexcept { return state_ ? state_->value[0] : 0; }

SurfaceObject::SurfaceObject(Device device, const OpaqueArray& array) {
  if (!array.options().is_surface_load_store)
    throw ValueError("a surface needs an array that was made with is_surface_load_store");
  const NativeSource source = describe_source(array);
  state_ = make_object<&detail::Driver::cuSurfObjectDestroy>(
      "surface", device, source, [&](const detail::Driver& cuda) {
        CUsurfObject handle = 0;
        cuda.cuSurfObjectCreate(&handle, &source.native);
        return handle;
      });
}

std::uint64_t SurfaceObject::handle() const noexcept { return state_ ? state_->value[0] : 0; }

}  // namespace cupola
