// Layouts that are made from other layouts.

#include <algorithm>
#include <bit>
#include <numeric>

#include <cupola/array/strided_layout.hpp>

#include "array/layout_arithmetic.hpp"

namespace cupola {

using detail::checked_axis;
using detail::checked_product;
using detail::fail;
using detail::tuple_text;

namespace {

/// One bit for each axis.
std::uint64_t distinct_axes(const StridedLayout::Numbers& axes, std::size_t ndim) {
  if (ndim > StridedLayout::kMostAxes) {
    fail<ValueError>("an array has at most {} axes, not {}", StridedLayout::kMostAxes, ndim);
  }
  std::uint64_t seen = 0;
  for (const std::int64_t axis : axes) {
    const std::uint64_t bit = std::uint64_t{1} << checked_axis(axis, ndim);
    if (seen & bit) fail<ValueError>("axis {} appears multiple times", axis);
    seen |= bit;
  }
  return seen;
}

void infer_extent(StridedLayout::Numbers& shape, std::int64_t volume) {
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown == shape.end()) return;
  if (std::ranges::count(shape, -1) > 1) throw ValueError("at most one extent can be -1");
  const std::int64_t known =
      std::accumulate(shape.begin(), shape.end(), std::int64_t{-1}, checked_product);
  if (known <= 0 || volume % known != 0) {
    fail<ValueError>("{} elements cannot be given the shape {}", volume, tuple_text(shape));
  }
  *unknown = volume / known;
}

}  // namespace

StridedLayout StridedLayout::permuted(const Numbers& order) const {
  if (order.size() != ndim()) {
    fail<ValueError>("{} is no permutation of {} axes", tuple_text(order), ndim());
  }
  distinct_axes(order, ndim());
  Numbers shape;
  Numbers strides;
  for (const std::int64_t axis : order) {
    shape.push_back(shape_[checked_axis(axis, ndim())]);
    strides.push_back(strides_[checked_axis(axis, ndim())]);
  }
  return {std::move(shape), std::move(strides), item_size_, offset_};
}

StridedLayout StridedLayout::sliced(std::span<const Slice> slices) const {
  if (slices.size() > ndim()) {
    fail<ValueError>("{} slices are too many for {} dimensions", slices.size(), ndim());
  }
  Numbers shape;
  Numbers strides;
  std::int64_t offset = offset_;
  for (std::size_t axis = 0; axis < ndim(); ++axis) {
    const std::int64_t extent = shape_[axis];
    const Slice slice = axis < slices.size() ? slices[axis] : Slice{.count = extent};
    const std::int64_t count = slice.drops_axis ? 1 : slice.count;
    if (count > 0) {
      const std::int64_t first = slice.start < 0 ? slice.start + extent : slice.start;
      const std::int64_t last = detail::checked_sum(first, checked_product(count - 1, slice.step));
      if (std::min(first, last) < 0 || std::max(first, last) >= extent) {
        fail<ValueError>("index {} is out of range for axis {} with extent {}",
                         first == last ? slice.start : last, axis, extent);
      }
      offset += first * strides_[axis];
    }
    if (slice.drops_axis) continue;
    shape.push_back(count);
    strides.push_back(checked_product(strides_[axis], slice.step));
  }
  return {std::move(shape), std::move(strides), item_size_, offset};
}

StridedLayout StridedLayout::reshaped(Numbers shape) const {
  infer_extent(shape, volume_);
  const StridedLayout packed{shape, item_size_};
  if (packed.volume_ != volume_) {
    fail<ValueError>("The original volume {} and the new volume {} must be equal", volume_,
                     packed.volume_);
  }
  if (volume_ == 0) return {std::move(shape), packed.strides_, item_size_};

  // Each run of evenly spaced elements is dealt out to new axes, from the right.
  const StridedLayout runs = squeezed().flattened();
  std::size_t run = runs.ndim();
  std::int64_t left = 1;
  std::int64_t stride = 1;
  Numbers strides(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (left == 1 && run > 0) {
      left = runs.shape_[--run];
      stride = runs.strides_[run];
    }
    if (left % shape[axis] != 0) {
      fail<ValueError>("strides {} cannot be given the shape {} without a copy",
                       tuple_text(strides_), tuple_text(shape));
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return {std::move(shape), std::move(strides), item_size_, offset_};
}

StridedLayout StridedLayout::broadcast_to(Numbers shape) const {
  Numbers strides(shape.size());
  bool fits = shape.size() >= ndim();
  for (std::size_t axis = 0; fits && axis < ndim(); ++axis) {
    const std::size_t place = axis + shape.size() - ndim();
    if (shape_[axis] == shape[place]) strides[place] = strides_[axis];
    fits = shape_[axis] == shape[place] || shape_[axis] == 1;
  }
  if (!fits) {
    fail<ValueError>("shape {} cannot be broadcast to {}", tuple_text(shape_), tuple_text(shape));
  }
  return {std::move(shape), std::move(strides), item_size_, offset_};
}

StridedLayout StridedLayout::squeezed() const {
  if (volume_ == 0) return {{0}, {0}, item_size_};
  std::vector<Slice> slices;
  slices.reserve(ndim());
  for (const std::int64_t extent : shape_) {
    slices.push_back({.count = extent, .drops_axis = extent == 1});
  }
  return sliced(slices);
}

StridedLayout StridedLayout::unsqueezed(const Numbers& axes) const {
  Numbers shape(ndim() + axes.size());
  Numbers strides(shape.size());
  const std::uint64_t added = distinct_axes(axes, shape.size());
  std::size_t old = ndim();
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if ((added >> axis & 1) != 0) {
      shape[axis] = 1;
      strides[axis] = old < ndim() ? strides_[old] * shape_[old] : old > 0 ? strides_.back() : 1;
    } else {
      shape[axis] = shape_[--old];
      strides[axis] = strides_[old];
    }
  }
  return {std::move(shape), std::move(strides), item_size_, offset_};
}

StridedLayout StridedLayout::flattened(AxisMask mask) const {
  if (ndim() == 0) return {{1}, {1}, item_size_, offset_};
  mask &= mergeable_axes();
  Numbers shape;
  Numbers strides;
  for (std::size_t axis = 0; axis < ndim(); ++axis) {
    if ((mask >> axis & 1) != 0) {
      shape.back() = checked_product(shape.back(), shape_[axis]);
      strides.back() = strides_[axis];
    } else {
      shape.push_back(shape_[axis]);
      strides.push_back(strides_[axis]);
    }
  }
  return {std::move(shape), std::move(strides), item_size_, offset_};
}

StridedLayout StridedLayout::flattened_between(std::int64_t first_axis,
                                               std::int64_t last_axis) const {
  const std::size_t count = std::max<std::size_t>(ndim(), 1);
  const std::size_t last = checked_axis(last_axis, count);
  AxisMask mask = 0;
  for (std::size_t axis = checked_axis(first_axis, count); axis < last; ++axis) {
    mask |= AxisMask{2} << axis;
  }
  return flattened(mask);
}

StridedLayout StridedLayout::repacked(std::size_t item_size, std::uintptr_t address,
                                      std::int64_t axis, bool keep_axis) const {
  if (item_size == item_size_) return *this;
  const std::size_t along = checked_axis(axis, ndim());
  if (shape_[along] == 0 || (strides_[along] != 1 && volume_ != 0)) {
    fail<ValueError>("axis {} must have elements, and a stride of 1, to be repacked", along);
  }
  const auto [narrow, wide] = std::minmax(item_size, item_size_);
  if (narrow == 0 || wide % narrow != 0) {
    fail<ValueError>("items of {} bytes cannot be repacked as {}", item_size_, item_size);
  }
  const bool joins = item_size > item_size_;
  if (joins && address % item_size != 0) {
    fail<ValueError>("the address {:#x} is not aligned to {} bytes", address, item_size);
  }
  const auto factor = static_cast<std::int64_t>(wide / narrow);
  const auto scaled = [&](std::int64_t number, std::string_view what) {
    if (!joins) return checked_product(number, factor);
    if (number % factor != 0)
      fail<ValueError>("{} ({}) must be divisible by {}", what, number, factor);
    return number / factor;
  };
  Numbers shape = shape_;
  Numbers strides = strides_;
  shape[along] = scaled(shape[along], "the extent");
  for (std::size_t other = 0; other < ndim(); ++other) {
    if (other != along) strides[other] = scaled(strides[other], "each other stride");
  }
  if (!keep_axis && shape[along] == 1) {
    shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(along));
    strides.erase(strides.begin() + static_cast<std::ptrdiff_t>(along));
  }
  return {std::move(shape), std::move(strides), item_size, scaled(offset_, "the offset")};
}

std::size_t StridedLayout::widest_item_size(std::size_t limit, std::uintptr_t address,
                                            std::int64_t axis) const {
  if (!std::has_single_bit(limit)) fail<ValueError>("the limit, {}, must be a power of two", limit);
  const std::size_t along = checked_axis(axis, ndim());
  if (limit <= item_size_) return limit;
  if (shape_[along] == 0 || strides_[along] != 1 || limit % item_size_ != 0) return item_size_;
  std::int64_t factor = std::gcd(shape_[along], offset_);
  for (std::size_t other = 0; other < ndim(); ++other) {
    if (other != along) factor = std::gcd(factor, strides_[other]);
  }
  return std::max(item_size_, std::gcd(factor * item_size_, std::gcd(limit, address)));
}

}  // namespace cupola
