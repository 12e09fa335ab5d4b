#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <type_traits>

namespace cupola {

/// The type of a scalar or of an array's elements.
enum class DType : std::uint8_t {
#define X(enumerator, ...) enumerator,
#include <cupola/core/dtype.def>
#undef X
};

/// One row of `dtype.def`.
struct DTypeInfo {
  enum class Family : std::uint8_t { None, Bool, Signed, Unsigned, Floating, Complex };

  DType dtype;
  std::string_view name;
  Family family;
  std::uint8_t size;
  std::uint8_t dlpack_code;
  std::uint8_t exponent_bits;
  std::string_view cxx_name;
};

inline constexpr DTypeInfo kDTypes[] = {
#define X(enumerator, name, family, ...) \
  {DType::enumerator, name, DTypeInfo::Family::family, __VA_ARGS__},
#include <cupola/core/dtype.def>
#undef X
};
inline constexpr DType kLastDType = kDTypes[std::size(kDTypes) - 1].dtype;

constexpr const DTypeInfo& info_of(DType type) { return kDTypes[static_cast<std::size_t>(type)]; }

constexpr bool is_signed_integer(DType type) {
  return info_of(type).family == DTypeInfo::Family::Signed;
}
constexpr bool is_integer(DType type) {
  return is_signed_integer(type) || info_of(type).family == DTypeInfo::Family::Unsigned;
}
constexpr bool is_floating(DType type) {
  return info_of(type).family == DTypeInfo::Family::Floating;
}
constexpr bool is_complex(DType type) { return info_of(type).family == DTypeInfo::Family::Complex; }

/// The type of a complex number's two parts; any other type itself.
constexpr DType component_of(DType type) {
  return type == DType::Complex64    ? DType::Float32
         : type == DType::Complex128 ? DType::Float64
                                     : type;
}

/// In bytes; 0 for `Unknown`.
constexpr std::size_t size_of(DType type) { return info_of(type).size; }

/// `size` is 1, 2, 4 or 8.
constexpr DType integer_dtype(std::size_t size, bool is_signed) {
  const auto first = static_cast<int>(is_signed ? DType::Int8 : DType::UInt8);
  return static_cast<DType>(first + std::countr_zero(size));
}

/// NumPy's name for it, such as "float32".
constexpr std::string_view to_string(DType type) { return info_of(type).name; }

/// The reverse of `to_string`.
constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (const DTypeInfo& row : kDTypes) {
    if (row.name == name && row.dtype != DType::Unknown) return row.dtype;
  }
  return std::nullopt;
}

/// A number, or one of CUDA's vectors of numbers: `float4` is four lanes of `Float32`.
struct Element {
  DType dtype = DType::Unknown;
  std::uint8_t lanes = 1;

  constexpr std::size_t size() const { return size_of(dtype) * lanes; }
  friend bool operator==(Element, Element) = default;
};

/// The element that has exactly this name, as a compiler spells it with no typedefs left.
constexpr Element element_named(std::string_view name) {
  using enum DType;
  for (const DTypeInfo& row : kDTypes) {
    if (name == row.cxx_name) return {row.dtype};
  }

  struct Alias {
    std::string_view name;
    Element element;
  };
  // clang-format off
  constexpr Alias kAliases[] = {
      {"long", {Int64}}, {"unsigned long", {UInt64}}, {"dim3", {UInt32, 3}},
      {"_Float16", {Float16}}, {"__half_raw", {Float16}}, {"c10::Half", {Float16}},
      {"__nv_bfloat16_raw", {BFloat16}}, {"c10::BFloat16", {BFloat16}},
      {"cutlass::half_t", {Float16}}, {"cutlass::bfloat16_t", {BFloat16}},
      {"cutlass::float_e4m3_t", {Float8E4M3}}, {"cutlass::float_e5m2_t", {Float8E5M2}},
      {"__half2", {Float16, 2}}, {"__nv_bfloat162", {BFloat16, 2}},
      {"__nv_fp8x2_e4m3", {Float8E4M3, 2}}, {"__nv_fp8x4_e4m3", {Float8E4M3, 4}},
      {"__nv_fp8x2_e5m2", {Float8E5M2, 2}}, {"__nv_fp8x4_e5m2", {Float8E5M2, 4}},
      {"__nv_fp8x2_e8m0", {Float8E8M0, 2}}, {"__nv_fp8x4_e8m0", {Float8E8M0, 4}}};
  constexpr Alias kVectorStems[] = {
      {"char", {Int8}}, {"uchar", {UInt8}}, {"short", {Int16}}, {"ushort", {UInt16}},
      {"int", {Int32}}, {"uint", {UInt32}}, {"long", {Int64}}, {"ulong", {UInt64}},
      {"longlong", {Int64}}, {"ulonglong", {UInt64}}, {"float", {Float32}}, {"double", {Float64}}};
  // clang-format on
  for (const Alias& alias : kAliases) {
    if (name == alias.name) return alias.element;
  }

  // A complex type lies in its library's namespace, or in an inline one that names the version.
  const std::string_view library = name.substr(0, name.find("::"));
  if (library == "std" || library == "cuda" || library == "thrust" || library == "c10") {
    const std::string_view last = name.substr(name.rfind(':', name.find('<')) + 1);
    if (last == "complex<float>") return {Complex64};
    if (last == "complex<double>") return {Complex128};
  }

  if (name.ends_with("4_16a") || name.ends_with("4_32a")) name.remove_suffix(4);
  if (name.empty() || name.back() < '1' || name.back() > '4') return {};
  for (const Alias& stem : kVectorStems) {
    if (name.substr(0, name.size() - 1) != stem.name) continue;
    return {stem.element.dtype, static_cast<std::uint8_t>(name.back() - '0')};
  }
  return {};
}

template <class T>
constexpr auto type_name_of() {
  std::string_view name = __PRETTY_FUNCTION__;  // As in "type_name_of() [with T = float4]".
  name.remove_prefix(name.find("T = ") + 4);
  name.remove_suffix(1);
  return name;
}

/// `Unknown` for anything but numbers, CUDA's halves and vectors, and complex numbers. Those are
/// known by their names, so that this header needs none of NVIDIA's.
template <class T>
constexpr Element element_of() {
  if constexpr (!std::is_same_v<T, std::remove_cv_t<T>>) {
    return element_of<std::remove_cv_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return {DType::Bool};
  } else if constexpr (std::is_integral_v<T>) {
    return {sizeof(T) <= 8 ? integer_dtype(sizeof(T), std::is_signed_v<T>) : DType::Unknown};
  } else {
    return element_named(type_name_of<T>());
  }
}

/// `Unknown` for vectors too.
template <class T>
constexpr DType dtype_of() {
  constexpr Element kElement = element_of<T>();
  return kElement.lanes == 1 ? kElement.dtype : DType::Unknown;
}

}  // namespace cupola
