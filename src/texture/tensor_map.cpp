#include <cupola/texture/tensor_map.hpp>

#include <algorithm>

#include "array/array_order.hpp"
#include "core/failure.hpp"
#include "launch/view_arguments.hpp"
#include "memory/kernel_resource_state.hpp"

namespace cupola {
namespace {

using detail::fail;

constexpr std::size_t kMostTensorAxes = 5;

/// In the order of `TensorMapDataType`.
constexpr std::array kTensorTypes{DType::UInt8,   DType::UInt16,   DType::UInt32,  DType::Int32,
                                  DType::UInt64,  DType::Int64,    DType::Float16, DType::Float32,
                                  DType::Float64, DType::BFloat16, DType::Float32, DType::Float32,
                                  DType::Float32};

std::size_t tensor_type_of(const ArrayRef& array, std::optional<TensorMapDataType> chosen) {
  if (chosen) {
    const auto index = static_cast<std::size_t>(*chosen);
    if (size_of(kTensorTypes.at(index)) == array.item_size) return index;
    fail<ValueError>("data_type has {} bytes, and the array's elements have {}",
                     size_of(kTensorTypes[index]), array.item_size);
  }
  // A copy only moves bytes, so an integer of the same width serves for any other type.
  for (const DType type : {to_dtype(array.element), integer_dtype(array.item_size, false)}) {
    const auto* found = std::ranges::find(kTensorTypes, type);
    if (found != kTensorTypes.end()) return found - kTensorTypes.begin();
  }
  fail<ValueError>("a tensor map's elements have 1, 2, 4 or 8 bytes, not {}", array.item_size);
}

/// The list as the driver takes it, innermost first.
template <class Number>
std::array<Number, kMostTensorAxes> innermost_first(std::string_view name,
                                                    std::span<const std::int64_t> list,
                                                    std::size_t count, std::int64_t least,
                                                    std::int64_t most) {
  if (list.size() != count)
    fail<ValueError>("{} must have {} elements, got {}", name, count, list.size());
  std::array<Number, kMostTensorAxes> reversed{};
  for (std::size_t i = 0; i < count; ++i) {
    if (list[i] < least || list[i] > most)
      fail<ValueError>("{}[{}] must be in [{}, {}], got {}", name, i, least, most, list[i]);
    reversed[count - 1 - i] = static_cast<Number>(list[i]);
  }
  return reversed;
}

/// A map of the array with no value yet. Throws unless a kernel can reach the array.
std::shared_ptr<detail::ResourceState> start_map(const ArrayView& view, std::size_t alignment) {
  ArrayRef array = view.ref();
  if (view.device().type == dlpack::DeviceType::Cpu)
    throw ValueError("the array of a tensor map must be device-accessible: copy it to the device");
  if (array.address % alignment != 0) {
    fail<ValueError>("the array's address must be {}-byte aligned, and {:#x} is not", alignment,
                     array.address);
  }
  auto state = std::make_shared<detail::ResourceState>();
  state->noun = "tensor map";
  state->device = array.device_id >= 0 ? array.device_id : Device::current().id();
  state->size = sizeof(CUtensorMap);
  array.size = detail::reach_of(array);
  state->buffers.push_back(detail::retain_array(array));
  return state;
}

CUtensorMap* native_map(detail::ResourceState& state) {
  return reinterpret_cast<CUtensorMap*>(state.value.data());
}

/// What every kind of map says of its array.
class TensorFacts {
 public:
  TensorFacts(const ArrayView& view, const TensorMapOptions& options, std::size_t least_rank)
      : rank(view.layout().shape().size()),
        array_(view.ref()),
        options_(options),
        type_(tensor_type_of(array_, options.data_type)) {
    if (options.interleave != TensorMapInterleave::None) least_rank = 3;
    if (rank < least_rank || rank > kMostTensorAxes)
      fail<ValueError>("the tensor's rank must be between {} and 5, got {}", least_rank, rank);
    extents_ =
        innermost_first<cuuint64_t>("shape", view.layout().shape(), rank, 1, std::int64_t{1} << 32);
    steps_.fill(1);
    if (!options.element_strides.empty())
      steps_ = innermost_first<cuuint32_t>("element_strides", options.element_strides, rank, 1, 8);
    const std::size_t alignment = options.interleave == TensorMapInterleave::Bytes32 ? 32 : 16;
    read_strides(view.layout().strides(), alignment);
    if (options.interleave == TensorMapInterleave::Bytes32 &&
        options.swizzle != TensorMapSwizzle::Bytes32)
      throw ValueError("an interleave of 32 bytes needs a swizzle of 32 bytes");
    if (options.oob_fill == TensorMapOobFill::Nan && !is_floating(kTensorTypes[type_]))
      throw ValueError("only floating-point elements can be filled with NaN");
    state_ = start_map(view, alignment);
  }

  /// For the elements along the innermost axis that one copy moves.
  void require_row(std::string_view name, std::size_t elements) const {
    if (options_.interleave != TensorMapInterleave::None) return;
    const std::size_t bytes = elements * array_.item_size;
    if (bytes % 16 != 0)
      fail<ValueError>("{} spans {} bytes, which must be a multiple of 16", name, bytes);
    const std::size_t swizzle = std::size_t{16} << static_cast<int>(options_.swizzle);
    if (options_.swizzle != TensorMapSwizzle::None && bytes > swizzle)
      fail<ValueError>("{} spans {} bytes, more than the swizzle's {}", name, bytes, swizzle);
  }

  /// `box` are the driver's arguments between the strides and the steps, and `mode` any that follow
  /// the interleave.
  template <class Function, class Box, class... Mode>
  TensorMap encode(Function detail::Driver::* function, const Box& box, Mode... mode) const {
    const detail::ContextScope scope{*detail::context_on(state_->device)};
    const auto call = [&](auto... box_arguments) {
      return (scope.cuda.*function)
          .attempt(native_map(*state_), static_cast<CUtensorMapDataType>(type_), rank,
                   reinterpret_cast<void*>(array_.address), extents_.data(), strides_.data(),
                   box_arguments..., steps_.data(),
                   static_cast<CUtensorMapInterleave>(options_.interleave), mode...,
                   static_cast<CUtensorMapSwizzle>(options_.swizzle),
                   static_cast<CUtensorMapL2promotion>(options_.l2_promotion),
                   static_cast<CUtensorMapFloatOOBfill>(options_.oob_fill));
    };
    (scope.cuda.*function).check(std::apply(call, box));
    return detail::Access::wrap<TensorMap>(std::shared_ptr<const detail::ResourceState>{state_});
  }

  const std::size_t rank;

 private:
  void read_strides(std::span<const std::int64_t> strides, std::size_t alignment) {
    if (extents_[0] > 1 && strides[rank - 1] != 1) {
      fail<ValueError>(
          "the innermost axis must have a stride of 1 element, not {}: pass a contiguous copy",
          strides[rank - 1]);
    }
    std::uint64_t span = extents_[0] * array_.item_size;
    for (std::size_t inner = 1; inner < rank; ++inner) {
      const std::size_t axis = rank - 1 - inner;
      // An axis of one element may claim any stride.
      const std::int64_t bytes = extents_[inner] == 1
                                     ? (span + alignment - 1) / alignment * alignment
                                     : strides[axis] * array_.item_size;
      if (bytes < 0 || bytes % alignment != 0 || bytes >> 40 != 0) {
        fail<ValueError>(
            "the stride of axis {} is {} bytes, and must be a multiple of {} from 0 to 2^40: pad "
            "the rows",
            axis, bytes, alignment);
      }
      strides_[inner - 1] = bytes;
      span = std::max<std::uint64_t>(span, bytes * extents_[inner]);
    }
  }

  const ArrayRef& array_;
  const TensorMapOptions& options_;
  std::size_t type_;
  std::array<cuuint64_t, kMostTensorAxes> extents_{};
  std::array<cuuint64_t, kMostTensorAxes> strides_{};
  std::array<cuuint32_t, kMostTensorAxes> steps_{};
  std::shared_ptr<detail::ResourceState> state_;
};

/// The two corners, with `count` entries each.
auto checked_corners(const TensorFacts& tensor, const Im2colBox& box, std::size_t count) {
  if (box.channels_per_pixel < 1 || box.channels_per_pixel > 256)
    fail<ValueError>("channels_per_pixel must be in [1, 256], got {}", box.channels_per_pixel);
  if (box.pixels_per_column < 1 || box.pixels_per_column > 1024)
    fail<ValueError>("pixels_per_column must be in [1, 1024], got {}", box.pixels_per_column);
  tensor.require_row("channels_per_pixel", box.channels_per_pixel);
  const std::int64_t limit = std::int64_t{1} << (16 / count - 1);  // The entries share 16 bits.
  return std::pair{
      innermost_first<int>("pixel_box_lower_corner", box.lower_corner, count, -limit, limit - 1),
      innermost_first<int>("pixel_box_upper_corner", box.upper_corner, count, -limit, limit - 1)};
}

}  // namespace

TensorMap TensorMap::tiled(const ArrayView& array, std::span<const std::int64_t> box,
                           const TensorMapOptions& options) {
  const TensorFacts tensor{array, options, 1};
  const auto extents = innermost_first<cuuint32_t>("box_dim", box, tensor.rank, 1, 256);
  tensor.require_row("the innermost box_dim", extents[0]);
  return tensor.encode(&detail::Driver::cuTensorMapEncodeTiled, std::tuple{extents.data()});
}

TensorMap TensorMap::im2col(const ArrayView& array, const Im2colBox& box,
                            const TensorMapOptions& options) {
  const TensorFacts tensor{array, options, 3};
  const auto [lower, upper] = checked_corners(tensor, box, tensor.rank - 2);
  return tensor.encode(
      &detail::Driver::cuTensorMapEncodeIm2col,
      std::tuple{lower.data(), upper.data(), box.channels_per_pixel, box.pixels_per_column});
}

TensorMap TensorMap::im2col_wide(const ArrayView& array, const Im2colBox& box, bool is_w128,
                                 const TensorMapOptions& options) {
  const TensorFacts tensor{array, options, 3};
  const auto [lower, upper] = checked_corners(tensor, box, 1);
  return tensor.encode(
      &detail::Driver::cuTensorMapEncodeIm2colWide,
      std::tuple{lower[0], upper[0], box.channels_per_pixel, box.pixels_per_column},
      static_cast<CUtensorMapIm2ColWideMode>(is_w128));
}

TensorMap TensorMap::with_address(const ArrayView& array) const {
  const detail::ResourceState& old = detail::state_of(*this);
  const auto state = start_map(array, 16);
  if (state->device != old.device)
    fail<ValueError>("the array is on device {}, and the tensor map on device {}", state->device,
                     old.device);
  if (state->buffers[0].size() < old.buffers[0].size()) {
    fail<ValueError>("the array spans {} bytes, and the tensor map covers {}",
                     state->buffers[0].size(), old.buffers[0].size());
  }
  state->value = old.value;
  detail::ContextScope{*detail::context_on(old.device)}.cuda.cuTensorMapReplaceAddress(
      native_map(*state), reinterpret_cast<void*>(array.address()));
  return detail::Access::wrap<TensorMap>(std::shared_ptr<const detail::ResourceState>{state});
}

}  // namespace cupola
