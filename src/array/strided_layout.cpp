// Making layouts, and asking about them.

#include <cupola/array/strided_layout.hpp>

#include <algorithm>
#include <numeric>

#include "array/layout_arithmetic.hpp"
#include "core/failure.hpp"

namespace cupola {

using detail::checked_product;
using detail::fail;

namespace {

StridedLayout::Numbers axes_in_order(std::size_t count) {
  StridedLayout::Numbers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

StridedLayout::StridedLayout(Numbers shape, std::size_t item_size)
    : shape_(std::move(shape)),
      strides_(shape_.size()),
      item_size_(item_size),
      has_given_strides_(false) {
  measure();
  std::int64_t stride = volume_ == 0 ? 0 : 1;
  for (std::size_t axis = ndim(); axis-- > 0; stride *= shape_[axis]) strides_[axis] = stride;
}

StridedLayout::StridedLayout(Numbers shape, Numbers strides, std::size_t item_size,
                             std::int64_t offset)
    : shape_(std::move(shape)),
      strides_(std::move(strides)),
      item_size_(item_size),
      offset_(offset) {
  if (strides_.size() != ndim()) {
    fail<ValueError>("strides, if provided, must have the same length as shape: {} and {}",
                     strides_.size(), ndim());
  }
  measure();
  if (volume_ != 0) return;
  // With no elements, these mean nothing, and would only make equal layouts differ.
  std::ranges::fill(strides_, 0);
  offset_ = 0;
}

void StridedLayout::measure() {
  if (ndim() > kMostAxes)
    fail<ValueError>("an array has at most {} axes, not {}", kMostAxes, ndim());
  const auto width = static_cast<std::int64_t>(item_size_);
  if (width <= 0) throw ValueError("itemsize must be positive");
  if (std::ranges::any_of(shape_, [](std::int64_t extent) { return extent < 0; })) {
    fail<ValueError>("Extents must be non-negative, not {}", detail::tuple_text(shape_));
  }
  volume_ = std::ranges::count(shape_, 0) > 0
                ? 0
                : std::accumulate(shape_.begin(), shape_.end(), std::int64_t{1}, checked_product);
  checked_product(volume_, width);
  // Once the farthest reach fits, no sum of offsets can overflow.
  std::int64_t reach = detail::checked_sum(detail::checked_magnitude(offset_), 1);
  for (std::size_t axis = 0; volume_ != 0 && axis < ndim(); ++axis) {
    const std::int64_t stride = detail::checked_magnitude(strides_[axis]);
    reach = detail::checked_sum(reach, checked_product(stride, shape_[axis]));
  }
  checked_product(reach, width);
}

StridedLayout StridedLayout::from_byte_strides(Numbers shape, Numbers strides,
                                               std::size_t item_size) {
  const auto width = std::max<std::int64_t>(static_cast<std::int64_t>(item_size), 1);
  for (std::int64_t& stride : strides) {
    if (stride % width != 0) {
      fail<ValueError>("strides must be divisible by itemsize: {} by {}", stride, width);
    }
    stride /= width;
  }
  return {std::move(shape), std::move(strides), item_size};
}

StridedLayout StridedLayout::dense(Numbers shape, std::size_t item_size, const Numbers& order) {
  const StridedLayout in_order = StridedLayout{shape, item_size}.permuted(order);
  const StridedLayout packed{in_order.shape_, item_size};
  Numbers strides(shape.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    strides[detail::checked_axis(order[i], order.size())] = packed.strides_[i];
  }
  return {std::move(shape), std::move(strides), item_size};
}

StridedLayout::Numbers StridedLayout::stride_order() const {
  Numbers order = axes_in_order(ndim());
  if (volume_ == 0 || !has_given_strides_) return order;
  std::ranges::stable_sort(order, std::greater{}, [this](std::int64_t axis) {
    return std::pair{std::abs(strides_[axis]), shape_[axis]};
  });
  return order;
}

std::pair<std::int64_t, std::int64_t> StridedLayout::offset_bounds() const {
  if (volume_ == 0) return {0, -1};
  std::pair bounds{offset_, offset_};
  for (std::size_t axis = 0; axis < ndim(); ++axis) {
    (strides_[axis] < 0 ? bounds.first : bounds.second) += strides_[axis] * (shape_[axis] - 1);
  }
  return bounds;
}

std::size_t StridedLayout::required_size() const {
  const auto [lowest, highest] = offset_bounds();
  if (lowest < 0) {
    fail<ValueError>("the layout reaches before its allocation: its min_offset is {}", lowest);
  }
  return (highest + 1) * item_size_;
}

bool StridedLayout::is_contiguous_in(const Numbers& order) const {
  std::int64_t expected = 1;
  for (auto axis = order.rbegin(); volume_ != 0 && axis != order.rend(); ++axis) {
    if (shape_[*axis] != 1 && strides_[*axis] != expected) return false;
    expected *= shape_[*axis];
  }
  return true;
}

bool StridedLayout::is_c_contiguous() const {
  return volume_ == 0 || detail::is_in_c_order(shape_, strides_.data());
}

bool StridedLayout::is_f_contiguous() const {
  Numbers order = axes_in_order(ndim());
  std::ranges::reverse(order);
  return is_contiguous_in(order);
}

bool StridedLayout::is_contiguous() const { return is_contiguous_in(stride_order()); }

bool StridedLayout::is_unique() const {
  const Numbers order = stride_order();
  std::int64_t reach = 0;
  for (auto axis = order.rbegin(); volume_ != 0 && axis != order.rend(); ++axis) {
    if (shape_[*axis] == 1) continue;
    if (std::abs(strides_[*axis]) <= reach) return false;
    reach += std::abs(strides_[*axis]) * (shape_[*axis] - 1);
  }
  return true;
}

StridedLayout::AxisMask StridedLayout::mergeable_axes() const {
  AxisMask mask = 0;
  for (std::size_t axis = 1; axis < ndim(); ++axis) {
    if (strides_[axis - 1] == strides_[axis] * shape_[axis]) mask |= AxisMask{1} << axis;
  }
  return mask;
}

}  // namespace cupola
