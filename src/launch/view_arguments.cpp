// libcu++ lays a view out as its pointer, then its dynamic extents, then any strides.

#include "launch/view_arguments.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "core/numbers.hpp"
#include "launch/array_arguments.hpp"

namespace cupola::detail {
namespace {

using Extents = std::vector<std::int64_t>;

Extents dense_strides(const Extents& shape, ViewType::Order order) {
  Extents strides(shape.size());
  std::int64_t step = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = order == ViewType::Order::Fortran ? i : shape.size() - 1 - i;
    strides[axis] = step;
    step *= shape[axis];
  }
  return strides;
}

class ViewPacker {
 public:
  ViewPacker(const Argument& from, const Parameter& to, const std::function<std::string()>& subject)
      : from_(from), array_(array_in(from)), to_(to), type_(*to.view), subject_(subject) {
    const bool is_one_run = type_.is_span || !array_;
    shape_ = is_one_run ? Extents{length_of_run()} : shape_of_array();
    strides_ = is_one_run || !array_->strides
                   ? dense_strides(shape_, ViewType::Order::C)
                   : Extents(array_->strides, array_->strides + shape_.size());
    require_shape();
    if (std::ranges::count(shape_, 0) == 0) require_strides();
  }

  std::vector<std::uint64_t> pack(std::uintptr_t address) const {
    std::vector<std::uint64_t> words(to_.size / sizeof(std::uint64_t));
    words[0] = address;
    auto* next = reinterpret_cast<std::byte*>(words.data() + 1);
    const auto append = [&](std::int64_t index) {
      store_index(index, next);
      next += size_of(type_.index_type);
    };
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (type_.extents[axis] == ViewType::kDynamic) append(shape_[axis]);
    }
    if (type_.order == ViewType::Order::Strided) {
      // An axis of one element may have any stride at all.
      for (std::size_t axis = 0; axis < shape_.size(); ++axis)
        append(shape_[axis] > 1 ? strides_[axis] : 1);
    }
    return words;
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> cause, const Args&... args) const {
    fail<ValueError>("{} cannot take {}", subject_(), fmt::format(cause, args...));
  }

  /// A struct's size is not in its name, so it is taken from an array of records.
  std::size_t element_size() const {
    if (to_.dtype != DType::Unknown) return size_of(to_.dtype) * to_.lanes;
    if (!array_ || from_.dtype != DType::Unknown) {
      refuse("this memory, since the size of its elements is unknown: pass an array of records");
    }
    return array_->item_size;
  }

  std::int64_t length_of_run() const {
    if (array_ && !array_->is_contiguous) {
      refuse(
          "an array that is not contiguous in C order: make the parameter an mdspan with "
          "layout_stride");
    }
    const std::size_t bytes = array_ ? array_->size : buffer_in(from_)->size();
    if (bytes % element_size() != 0)
      refuse("{} bytes, since an element has {}", bytes, element_size());
    return static_cast<std::int64_t>(bytes / element_size());
  }

  Extents shape_of_array() const {
    if (array_->item_size != element_size()) {
      refuse("elements of {} bytes, since its own have {}", array_->item_size, element_size());
    }
    return {array_->shape, array_->shape + array_->ndim};
  }

  void require_shape() const {
    if (shape_.size() != type_.extents.size()) {
      refuse("an array of rank {}, since its own rank is {}", shape_.size(), type_.extents.size());
    }
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const std::int64_t fixed = type_.extents[axis];
      if (fixed != ViewType::kDynamic && fixed != shape_[axis]) {
        refuse("{} elements along axis {}, where it has {}", shape_[axis], axis, fixed);
      }
    }
  }

  void require_strides() const {
    const Extents dense = dense_strides(shape_, type_.order);
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] == 1) continue;
      if (strides_[axis] < 0) refuse("a reversed array, since its strides cannot be negative");
      if (type_.order != ViewType::Order::Strided && strides_[axis] != dense[axis]) {
        refuse("an array that is not contiguous in {} order: give the parameter layout_stride",
               type_.order == ViewType::Order::C ? "C" : "Fortran");
      }
      last += (shape_[axis] - 1) * strides_[axis];
    }
    std::uint64_t unused = 0;
    store_index(last, &unused);  // The kernel computes offsets in the index type.
  }

  void store_index(std::int64_t index, void* destination) const {
    if (store_number({static_cast<long double>(index)}, type_.index_type, destination) !=
        Stored::Exactly) {
      fail<OverflowError>("{} cannot index so large an array: {} does not fit {}", subject_(),
                          index, to_string(type_.index_type));
    }
  }

  const Argument& from_;
  const ArrayRef* array_;
  const Parameter& to_;
  const ViewType& type_;
  const std::function<std::string()>& subject_;
  Extents shape_;
  Extents strides_;
};

}  // namespace

std::vector<std::uint64_t> pack_view(const Argument& from, std::uintptr_t address,
                                     const Parameter& to,
                                     const std::function<std::string()>& subject) {
  return ViewPacker{from, to, subject}.pack(address);
}

std::size_t reach_of(const ArrayRef& array) {
  if (array.is_contiguous || array.size == 0) return array.size;
  std::int64_t last = 0;
  for (int axis = 0; axis < array.ndim; ++axis)
    last += (array.shape[axis] - 1) * array.strides[axis];
  return (last + 1) * array.item_size;
}

}  // namespace cupola::detail
