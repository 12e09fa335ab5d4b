#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace cupola {

/// The type of a scalar or of an array's elements.
enum class DType : std::uint8_t {
  // Stored in files: add at the end only.
  Unknown,
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

constexpr bool is_signed_integer(DType type) { return type >= DType::Int8 && type <= DType::Int64; }
constexpr bool is_integer(DType type) { return type >= DType::Int8 && type <= DType::UInt64; }
constexpr bool is_floating(DType type) { return type >= DType::Float16 && type <= DType::Float64; }
constexpr bool is_complex(DType type) { return type >= DType::Complex64; }

/// In bytes; 0 for `Unknown`.
constexpr std::size_t size_of(DType type) {
  constexpr std::uint8_t kSizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<std::size_t>(type)];
}

/// `size` is 1, 2, 4 or 8.
constexpr DType integer_dtype(std::size_t size, bool is_signed) {
  const auto first = static_cast<int>(is_signed ? DType::Int8 : DType::UInt8);
  return static_cast<DType>(first + std::countr_zero(size));
}

/// `Unknown` for anything but `bool`, integers, `float` and `double`.
template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) return DType::Bool;
  if constexpr (std::is_same_v<Plain, float>) return DType::Float32;
  if constexpr (std::is_same_v<Plain, double>) return DType::Float64;
  if constexpr (std::is_integral_v<Plain>) {
    if (sizeof(Plain) <= 8) return integer_dtype(sizeof(Plain), std::is_signed_v<Plain>);
  }
  return DType::Unknown;
}

/// NumPy's name for it, such as "float32".
std::string_view to_string(DType type);

/// The reverse of `to_string`.
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace cupola
