#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <cupola/array/array.hpp>
#include <cupola/array/array_ref.hpp>
#include <cupola/core/dtype.hpp>
#include <cupola/memory/kernel_resource.hpp>
#include <cupola/memory/symbol.hpp>

namespace cupola {

/// A view of one kernel argument, made implicitly from it. The value must outlive the view.
///
/// A number is converted to its parameter's type if its value survives exactly, and refused
/// otherwise. The `any_` forms are for languages whose numbers have no width, and may be rounded.
struct Argument {
  enum class Kind : std::uint8_t {
    Scalar,      ///< Of `dtype`, in `bits`; integers are extended to 64 bits.
    Address,     ///< In `bits`, of elements of `dtype` if that is known.
    Buffer,      ///< `data` is a `Buffer`, of elements of `dtype` if that is known.
    Array,       ///< `data` is an `ArrayRef`.
    Bytes,       ///< `size` bytes at `data`, all numbers of `dtype` if that is known.
    Tuple,       ///< `data` is `size` arguments: the components of a vector.
    Symbol,      ///< `data` is a `Symbol`: a graph's condition or scalar input.
    Resource,    ///< `data` is a `KernelResource`.
    AnyInteger,  ///< In `bits`, which `dtype` says are signed or unsigned, or a huge `double`.
    AnyFloat,    ///< A `double` in `bits`.
    AnyComplex,  ///< Two `double`s in `bits`.
  };

  Kind kind;
  DType dtype;
  /// Lets the argument go where no type is known, as what C would make of it: an `any_float` as a
  /// `double`, an integer at any width that it fits, and memory as a 64-bit number.
  bool has_default_type;
  /// For `Bytes`: whether they are known to hold fields of several types, and a pointer.
  bool is_mixed;
  bool has_pointer;
  std::size_t size;
  union {
    std::uint64_t bits[2];
    const void* data;
  };

  Argument() = default;

  template <class T>
    requires(std::is_trivially_copyable_v<T> && !std::is_same_v<T, Argument> && !std::is_array_v<T>)
  Argument(const T& value) noexcept : Argument(view_of(value)) {}

  Argument(const Buffer& buffer, DType elements = DType::Unknown) noexcept
      : Argument(Kind::Buffer, elements, &buffer, sizeof(void*)) {}

  template <class T>
  Argument(const Array<T>& array) noexcept : Argument(array.buffer(), kElementType<T>) {}

  Argument(const ArrayRef& array) noexcept
      : Argument(Kind::Array, to_dtype(array.element), &array, sizeof(void*)) {}

  Argument(const Symbol& symbol) noexcept : Argument(Kind::Symbol, DType::Unknown, &symbol, 0) {}

  Argument(const KernelResource& resource) noexcept
      : Argument(Kind::Resource, DType::Unknown, &resource, 0) {}

  /// A value of `type`, half precision and complex ones included, copied from `source`.
  static Argument scalar(DType type, const void* source) noexcept;

  static Argument address(std::uintptr_t address, DType elements = DType::Unknown) noexcept {
    return {Kind::Address, elements, address};
  }
  static Argument bytes(std::span<const std::byte> bytes, DType fields = DType::Unknown) noexcept {
    return {Kind::Bytes, fields, bytes.data(), bytes.size()};
  }
  /// For a `float4`, an `int2`, a `dim3` and the like.
  static Argument tuple(std::span<const Argument> components) noexcept {
    return {Kind::Tuple, DType::Unknown, components.data(), components.size()};
  }

  static Argument any_integer(std::int64_t value) noexcept {
    return {Kind::AnyInteger, DType::Int64, static_cast<std::uint64_t>(value)};
  }
  static Argument any_unsigned(std::uint64_t value) noexcept {
    return {Kind::AnyInteger, DType::UInt64, value};
  }
  /// An integer beyond 64 bits, which only a floating-point parameter can take.
  static Argument any_huge_integer(double value) noexcept {
    return {Kind::AnyInteger, DType::Float64, std::bit_cast<std::uint64_t>(value)};
  }
  static Argument any_float(double value) noexcept {
    return {Kind::AnyFloat, DType::Float64, std::bit_cast<std::uint64_t>(value)};
  }
  static Argument any_complex(double real, double imaginary) noexcept {
    return {Kind::AnyComplex, DType::Complex128, std::bit_cast<std::uint64_t>(real),
            std::bit_cast<std::uint64_t>(imaginary)};
  }

 private:
  template <class T>
  static constexpr DType kElementType = element_of<T>().dtype;

  Argument(Kind what, DType type, std::uint64_t low, std::uint64_t high = 0) noexcept
      : kind(what),
        dtype(type),
        has_default_type(false),
        is_mixed(false),
        has_pointer(false),
        size(size_of(type)),
        bits{low, high} {}
  Argument(Kind what, DType type, const void* where, std::size_t count) noexcept
      : kind(what),
        dtype(type),
        has_default_type(false),
        is_mixed(false),
        has_pointer(false),
        size(count),
        data(where) {}

  template <class T>
  static Argument view_of(const T& value) noexcept {
    constexpr DType kType = dtype_of<T>();
    if constexpr (std::is_null_pointer_v<T>) {
      return address(0);
    } else if constexpr (std::is_pointer_v<T>) {
      return address(reinterpret_cast<std::uintptr_t>(value),
                     kElementType<std::remove_pointer_t<T>>);
    } else if constexpr (std::is_enum_v<T>) {
      return view_of(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (kType == DType::Float32) {
      return {Kind::Scalar, kType, std::bit_cast<std::uint32_t>(value)};
    } else if constexpr (kType == DType::Float64) {
      return {Kind::Scalar, kType, std::bit_cast<std::uint64_t>(value)};
    } else if constexpr (kType != DType::Unknown && std::is_integral_v<T>) {
      return {Kind::Scalar, kType, static_cast<std::uint64_t>(value)};
    } else if constexpr (kType != DType::Unknown) {
      return scalar(kType, &value);
    } else {
      return bytes(std::as_bytes(std::span{&value, 1}), kElementType<T>);
    }
  }
};

/// A list of arguments whose length is known only at run time.
struct Arguments {
  std::span<const Argument> list;
};

}  // namespace cupola
