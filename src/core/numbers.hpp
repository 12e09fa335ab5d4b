#pragma once

#include <cupola/core/dtype.hpp>

/// Converting numbers between element types by their value.
namespace cupola::detail {

/// A `long double` holds every 64-bit integer and every `double` exactly.
struct Number {
  long double real = 0;
  long double imaginary = 0;
};

/// Reads `size_of(type)` bytes.
Number load_number(DType type, const void* source);

enum class Stored : std::uint8_t {
  Exactly,
  /// As the nearest value of a floating-point type.
  Rounded,
  /// A fraction for an integer, or an imaginary part for a real type.
  NotAtAll,
  OutOfRange,
};

/// Writes `size_of(type)` bytes.
Stored store_number(Number number, DType type, void* destination);

}  // namespace cupola::detail
