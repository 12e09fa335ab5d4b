#include <algorithm>
#include <bit>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "device/waiting.hpp"
#include "memory/ordering.hpp"
#include "texture/array_state.hpp"

namespace cupola {

using detail::state_of;

namespace {

constexpr std::pair<DType, CUarray_format> kTexelTypes[] = {
    {DType::UInt8, CU_AD_FORMAT_UNSIGNED_INT8},   {DType::UInt16, CU_AD_FORMAT_UNSIGNED_INT16},
    {DType::UInt32, CU_AD_FORMAT_UNSIGNED_INT32}, {DType::Int8, CU_AD_FORMAT_SIGNED_INT8},
    {DType::Int16, CU_AD_FORMAT_SIGNED_INT16},    {DType::Int32, CU_AD_FORMAT_SIGNED_INT32},
    {DType::Float16, CU_AD_FORMAT_HALF},          {DType::Float32, CU_AD_FORMAT_FLOAT},
};

CUDA_ARRAY3D_DESCRIPTOR describe_array(const OpaqueArrayOptions& options) {
  const std::vector<std::size_t>& shape = options.shape;
  const bool is_layered = options.num_layers > 0;
  if (shape.empty() || shape.size() > (is_layered ? 2 : 3) || std::ranges::count(shape, 0) > 0) {
    detail::fail<ValueError>("the shape of {} must have 1 to {} extents, each at least 1",
                             is_layered ? "a layer" : "an array", is_layered ? 2 : 3);
  }
  return {shape[0],
          shape.size() > 1 ? shape[1] : 0,
          shape.size() > 2 ? shape[2] : options.num_layers,
          detail::native_format(options.format),
          options.format.channels,
          (is_layered ? CUDA_ARRAY3D_LAYERED : 0U) |
              (options.is_surface_load_store ? CUDA_ARRAY3D_SURFACE_LDST : 0U)};
}

constexpr std::string_view kShapeAdvice =
    "The device's limits on a shape are its properties maximum_texture* and maximum_surface*";

/// The side of a copy that is not the array.
struct LinearSide {
  std::uintptr_t address;
  std::size_t size;
  const Buffer* buffer;
};

void copy_texels(const detail::OpaqueArrayState& array, LinearSide other, bool is_inward,
                 const Stream& stream) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = describe_array(array.options);
  CUDA_MEMCPY3D copy{};
  copy.WidthInBytes = copy.srcPitch = copy.dstPitch = shape.Width * array.options.format.bytes();
  copy.Height = copy.srcHeight = copy.dstHeight = std::max<std::size_t>(shape.Height, 1);
  copy.Depth = std::max<std::size_t>(shape.Depth, 1);
  if (const std::size_t size = copy.WidthInBytes * copy.Height * copy.Depth; other.size < size) {
    detail::fail<ValueError>("the {} has {} bytes, and the array has {}",
                             is_inward ? "source" : "destination", other.size, size);
  }
  if (other.buffer && detail::input_of(*other.buffer))
    throw ValueError("a graph's input cannot be copied to or from an opaque array");
  state_of(array.stand_in).resident_address();
  if (other.buffer) other.address = state_of(*other.buffer).resident_address();

  (is_inward ? copy.dstMemoryType : copy.srcMemoryType) = CU_MEMORYTYPE_ARRAY;
  (is_inward ? copy.dstArray : copy.srcArray) = array.handle;
  (is_inward ? copy.srcMemoryType : copy.dstMemoryType) =
      other.buffer ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST;
  if (other.buffer) {
    (is_inward ? copy.srcDevice : copy.dstDevice) = other.address;
  } else if (is_inward) {
    copy.srcHost = reinterpret_cast<const void*>(other.address);
  } else {
    copy.dstHost = reinterpret_cast<void*>(other.address);
  }

  const detail::StreamScope on{stream, [&] { return array.device; }};
  if (!other.buffer) {
    on.refuse_capture("copy host memory that is not a Buffer");
    detail::wait_interruptibly(on);
    on.cuda.cuMemcpy3DAsync(&copy, on.handle);
    return on.cuda.cuStreamSynchronize(on.handle);
  }
  detail::Ordering order{stream, on};
  order.add(array.stand_in);
  order.add(*other.buffer);
  if (order.is_captured()) {
    const std::pair used{array.stand_in, detail::retained_by_graph(*other.buffer)};
    detail::attach_to_graph(capture_point(on).graph,
                            std::make_unique<detail::Held<decltype(used)>>(used));
  }
  on.cuda.cuMemcpy3DAsync(&copy, on.handle);
  order.finish();
}

}  // namespace

CUarray_format detail::native_format(TexelFormat format) {
  if (format.channels != 1 && format.channels != 2 && format.channels != 4)
    fail<ValueError>("num_channels must be 1, 2, or 4, got {}", format.channels);
  for (const auto& [type, native] : kTexelTypes) {
    if (type == format.type) return native;
  }
  fail<ValueError>("a texel cannot hold {}: use an integer of 8, 16 or 32 bits, float16 or float32",
                   to_string(format.type));
}

OpaqueArray detail::wrap_array(CUarray handle, int device, Buffer stand_in) {
  CUDA_ARRAY3D_DESCRIPTOR found{};
  ContextScope{*context_on(device)}.cuda.cuArray3DGetDescriptor(&found, handle);
  const auto* type =
      std::ranges::find(kTexelTypes, found.Format, &std::pair<DType, CUarray_format>::second);
  if (type == std::end(kTexelTypes))
    fail<NotImplementedError>("arrays of CUarray_format {:#x} are not supported",
                              int{found.Format});
  const bool is_layered = (found.Flags & CUDA_ARRAY3D_LAYERED) != 0;
  OpaqueArrayOptions options{{found.Width, found.Height, is_layered ? 0 : found.Depth},
                             {type->first, found.NumChannels},
                             (found.Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0,
                             is_layered ? found.Depth : 0};
  std::erase(options.shape, 0);
  return Access::wrap<OpaqueArray>(std::make_shared<const OpaqueArrayState>(
      OpaqueArrayState{handle, std::move(options), device, std::move(stand_in)}));
}

OpaqueArray::OpaqueArray(Device device, OpaqueArrayOptions options) {
  const CUDA_ARRAY3D_DESCRIPTOR native = describe_array(options);
  detail::safe_point();
  const detail::ContextPointer context = detail::context_on(device.id());
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*context};
  CUarray handle = nullptr;
  const CUresult status = scope.cuda.cuArray3DCreate.attempt(&handle, &native);
  scope.cuda.cuArray3DCreate.check(status, {},
                                   status == CUDA_ERROR_INVALID_VALUE ? kShapeAdvice : "");
  state_ = std::make_shared<const detail::OpaqueArrayState>(detail::OpaqueArrayState{
      handle, std::move(options), device.id(),
      stand_in_for_object(context, "texture's array",
                          [handle](const detail::Driver& cuda) { cuda.cuArrayDestroy(handle); })});
}

OpaqueArray OpaqueArray::borrow(CUarray_st* handle, Device device, Owner owner) {
  if (!handle) throw ValueError("cannot borrow a null array");
  return detail::wrap_array(handle, device.id(), Buffer::borrow(0, 0, std::move(owner)));
}

CUarray_st* OpaqueArray::handle() const noexcept { return state_ ? state_->handle : nullptr; }

const OpaqueArrayOptions& OpaqueArray::options() const { return state_of(*this).options; }

Device OpaqueArray::device() const { return Device{state_of(*this).device}; }

std::size_t OpaqueArray::size_bytes() const {
  std::size_t size = options().format.bytes() * std::max<std::size_t>(options().num_layers, 1);
  for (const std::size_t extent : options().shape) size *= extent;
  return size;
}

void OpaqueArray::copy_from(const Buffer& source, const Stream& stream) const {
  copy_texels(state_of(*this), {0, state_of(source).size, &source}, true, stream);
}

void OpaqueArray::copy_to(const Buffer& destination, const Stream& stream) const {
  copy_texels(state_of(*this), {0, state_of(destination).size, &destination}, false, stream);
}

void OpaqueArray::copy_from(std::span<const std::byte> source, const Stream& stream) const {
  copy_texels(state_of(*this),
              {reinterpret_cast<std::uintptr_t>(source.data()), source.size(), nullptr}, true,
              stream);
}

void OpaqueArray::copy_to(std::span<std::byte> destination, const Stream& stream) const {
  copy_texels(state_of(*this),
              {reinterpret_cast<std::uintptr_t>(destination.data()), destination.size(), nullptr},
              false, stream);
}

MipmappedArray::MipmappedArray(Device device, OpaqueArrayOptions options, unsigned num_levels) {
  const CUDA_ARRAY3D_DESCRIPTOR native = describe_array(options);
  // The driver would make fewer levels without a word.
  const unsigned most = std::bit_width(std::ranges::max(options.shape));
  if (num_levels < 1 || num_levels > most)
    detail::fail<ValueError>("num_levels must be from 1 to {} for that shape, got {}", most,
                             num_levels);
  detail::safe_point();
  const detail::ContextPointer context = detail::context_on(device.id());
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*context};
  CUmipmappedArray handle = nullptr;
  const auto& create = scope.cuda.cuMipmappedArrayCreate;
  const CUresult status = create.attempt(&handle, &native, num_levels);
  create.check(status, {}, status == CUDA_ERROR_INVALID_VALUE ? kShapeAdvice : "");
  state_ = std::make_shared<const detail::MipmappedArrayState>(detail::MipmappedArrayState{
      handle, std::move(options), num_levels, device.id(),
      stand_in_for_object(context, "mipmapped array", [handle](const detail::Driver& cuda) {
        cuda.cuMipmappedArrayDestroy(handle);
      })});
}

CUmipmappedArray_st* MipmappedArray::handle() const noexcept {
  return state_ ? state_->handle : nullptr;
}

const OpaqueArrayOptions& MipmappedArray::options() const { return state_of(*this).options; }

unsigned MipmappedArray::num_levels() const { return state_of(*this).num_levels; }

Device MipmappedArray::device() const { return Device{state_of(*this).device}; }

OpaqueArray MipmappedArray::level(unsigned index) const {
  const detail::MipmappedArrayState& whole = state_of(*this);
  if (index >= whole.num_levels)
    detail::fail<ValueError>("level must be within [0, {}), got {}", whole.num_levels, index);
  CUarray level = nullptr;
  detail::ContextScope{*detail::context_on(whole.device)}.cuda.cuMipmappedArrayGetLevel(
      &level, whole.handle, index);
  return detail::wrap_array(level, whole.device, whole.stand_in);
}

}  // namespace cupola
