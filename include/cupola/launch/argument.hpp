#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <cupola/array/array.hpp>
#include <cupola/array/array_ref.hpp>
#include <cupola/core/dtype.hpp>
#include <cupola/memory/symbol.hpp>

namespace cupola {

/// A view of one kernel argument, made implicitly from it. The value must outlive the view.
///
/// A typed integer may go to an integer parameter of any width that it fits. Everything else with
/// a type must match. The `any_` forms are for languages whose numbers have no width.
struct Argument {
  enum class Kind : std::uint8_t {
    Scalar,      ///< Of `dtype`, in `bits`; integers are extended to 64 bits.
    Address,     ///< In `bits`, of elements of `dtype` if that is known.
    Buffer,      ///< `data` is a `Buffer`, of elements of `dtype` if that is known.
    Array,       ///< `data` is an `ArrayRef`.
    Bytes,       ///< `size` bytes at `data`.
    Symbol,      ///< `data` is a `Symbol`: a graph's condition or scalar input.
    AnyInteger,  ///< In `bits`, which `dtype` says are signed or unsigned, or a huge `double`.
    AnyFloat,    ///< A `double` in `bits`.
    AnyComplex,  ///< Two `double`s in `bits`.
  };

  Kind kind;
  DType dtype;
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
      : kind(Kind::Buffer), dtype(elements), size(sizeof(void*)), data(&buffer) {}

  template <class T>
  Argument(const Array<T>& array) noexcept : Argument(array.buffer(), dtype_of<T>()) {}

  Argument(const ArrayRef& array) noexcept
      : kind(Kind::Array), dtype(to_dtype(array.element)), size(sizeof(void*)), data(&array) {}

  Argument(const Symbol& symbol) noexcept
      : kind(Kind::Symbol), dtype(DType::Unknown), size(0), data(&symbol) {}

  /// A value of `type`, half precision and complex ones included, copied from `source`.
  static Argument scalar(DType type, const void* source) noexcept;

  static Argument address(std::uintptr_t address, DType elements = DType::Unknown) noexcept {
    return {Kind::Address, elements, address};
  }
  static Argument bytes(std::span<const std::byte> bytes) noexcept {
    Argument argument{Kind::Bytes, DType::Unknown, 0};
    argument.size = bytes.size();
    argument.data = bytes.data();
    return argument;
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
  Argument(Kind what, DType type, std::uint64_t low, std::uint64_t high = 0) noexcept
      : kind(what), dtype(type), size(size_of(type)), bits{low, high} {}

  template <class T>
  static Argument view_of(const T& value) noexcept {
    constexpr DType kType = dtype_of<T>();
    if constexpr (std::is_null_pointer_v<T>) {
      return address(0);
    } else if constexpr (std::is_pointer_v<T>) {
      return address(reinterpret_cast<std::uintptr_t>(value), dtype_of<std::remove_pointer_t<T>>());
    } else if constexpr (std::is_enum_v<T>) {
      return view_of(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (kType == DType::Float32) {
      return {Kind::Scalar, kType, std::bit_cast<std::uint32_t>(value)};
    } else if constexpr (kType == DType::Float64) {
      return {Kind::Scalar, kType, std::bit_cast<std::uint64_t>(value)};
    } else if constexpr (kType != DType::Unknown) {
      return {Kind::Scalar, kType, static_cast<std::uint64_t>(value)};
    } else {
      return bytes(std::as_bytes(std::span{&value, 1}));
    }
  }
};

/// A list of arguments whose length is known only at run time.
struct Arguments {
  std::span<const Argument> list;
};

}  // namespace cupola
