#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/failure.hpp"

namespace cupola::detail {

[[noreturn]] inline void refuse_huge_layout() {
  throw OverflowError("the array's size or offsets do not fit in 64 bits");
}

inline std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) refuse_huge_layout();
  return result;
}

inline std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) refuse_huge_layout();
  return result;
}

inline std::int64_t checked_magnitude(std::int64_t a) { return checked_product(a, a < 0 ? -1 : 1); }

/// Counted from the start.
inline std::size_t checked_axis(std::int64_t axis, std::size_t ndim) {
  const auto count = static_cast<std::int64_t>(ndim);
  if (axis < -count || axis >= count) {
    fail<ValueError>("axis {} is out of range for {} dimensions", axis, ndim);
  }
  return axis < 0 ? axis + count : axis;
}

/// Null strides mean C order. The stride of an axis of one element is never used.
inline bool is_in_c_order(std::span<const std::int64_t> shape, const std::int64_t* strides) {
  std::uint64_t expected = 1;
  for (std::size_t axis = shape.size(); strides && axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && static_cast<std::uint64_t>(strides[axis]) != expected) return false;
  }
  return true;
}

/// "(2, 3)".
inline std::string tuple_text(std::span<const std::int64_t> numbers) {
  std::string text;
  for (const std::int64_t number : numbers)
    text += (text.empty() ? "" : ", ") + std::to_string(number);
  return "(" + text + ")";
}

}  // namespace cupola::detail
