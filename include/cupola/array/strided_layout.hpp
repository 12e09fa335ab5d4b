#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace cupola {

/// Where the elements of an array lie. Strides and offsets count elements, and an axis may be
/// negative, to count from the end. No operation touches memory.
class StridedLayout {
 public:
  using Numbers = std::vector<std::int64_t>;
  /// Bit `i` stands for merging axis `i` into the one before it.
  using AxisMask = std::uint64_t;

  static constexpr std::size_t kMostAxes = 64;

  /// `count` elements of one axis from `start` on, or just that one, without the axis.
  struct Slice {
    std::int64_t start = 0;
    std::int64_t count = 1;
    std::int64_t step = 1;
    bool drops_axis = false;
  };

  /// In C order.
  StridedLayout(Numbers shape, std::size_t item_size);
  StridedLayout(Numbers shape, Numbers strides, std::size_t item_size, std::int64_t offset = 0);
  static StridedLayout from_byte_strides(Numbers shape, Numbers strides, std::size_t item_size);
  /// With no gaps; `order` lists the axes from the widest stride to the narrowest.
  static StridedLayout dense(Numbers shape, std::size_t item_size, const Numbers& order);

  const Numbers& shape() const noexcept { return shape_; }
  const Numbers& strides() const noexcept { return strides_; }
  /// False if the strides were left to follow from C order.
  bool has_given_strides() const noexcept { return has_given_strides_; }
  std::size_t item_size() const noexcept { return item_size_; }
  /// The offset of the element whose indices are all 0.
  std::int64_t offset() const noexcept { return offset_; }
  std::size_t ndim() const noexcept { return shape_.size(); }
  std::int64_t volume() const noexcept { return volume_; }

  /// The axes, from the widest stride to the narrowest.
  Numbers stride_order() const;
  /// The lowest and the highest offset of any element; 0 and -1 if there is none.
  std::pair<std::int64_t, std::int64_t> offset_bounds() const;
  /// The bytes that an allocation needs. Throws if some element lies before its start.
  std::size_t required_size() const;

  bool is_c_contiguous() const;
  bool is_f_contiguous() const;
  /// In some order of the axes.
  bool is_contiguous() const;
  /// Contiguous from offset 0.
  bool is_dense() const { return offset_ == 0 && is_contiguous(); }
  /// True only if no two elements share a place. It may be false for interleaved axes that do not.
  bool is_unique() const;

  StridedLayout permuted(const Numbers& order) const;
  /// Later axes than those given are kept whole.
  StridedLayout sliced(std::span<const Slice> slices) const;
  /// One extent may be -1. Throws if that would need a copy.
  StridedLayout reshaped(Numbers shape) const;
  StridedLayout broadcast_to(Numbers shape) const;
  StridedLayout squeezed() const;
  /// `axes` are the places of the new axes in the result.
  StridedLayout unsqueezed(const Numbers& axes) const;

  AxisMask mergeable_axes() const;
  /// Merges each axis of `mask` that can be merged.
  StridedLayout flattened(AxisMask mask = ~AxisMask{0}) const;
  StridedLayout flattened_between(std::int64_t first_axis, std::int64_t last_axis) const;

  /// Splits or joins the elements along `axis`, whose stride must be 1. `address` must be aligned
  /// to a wider size.
  StridedLayout repacked(std::size_t item_size, std::uintptr_t address = 0, std::int64_t axis = -1,
                         bool keep_axis = true) const;
  /// The widest size, up to `limit`, that `repacked` takes.
  std::size_t widest_item_size(std::size_t limit = 16, std::uintptr_t address = 0,
                               std::int64_t axis = -1) const;

  friend bool operator==(const StridedLayout&, const StridedLayout&) = default;

 private:
  void measure();
  bool is_contiguous_in(const Numbers& order) const;

  Numbers shape_;
  Numbers strides_;
  std::size_t item_size_;
  std::int64_t offset_ = 0;
  std::int64_t volume_ = 1;
  bool has_given_strides_ = true;
};

}  // namespace cupola
