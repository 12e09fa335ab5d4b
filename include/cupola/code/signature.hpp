#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <cupola/core/dtype.hpp>

namespace cupola {

/// What the type of a `cuda::std::span` or `mdspan` says of the arrays that it can view.
struct ViewType {
  enum class Order : std::uint8_t { C, Fortran, Strided };
  static constexpr std::int64_t kDynamic = -1;

  /// A span takes an array of any rank, as one run of elements.
  bool is_span = false;
  Order order = Order::C;
  DType index_type = DType::UInt64;
  std::vector<std::int64_t> extents{};

  friend bool operator==(const ViewType&, const ViewType&) = default;
};

/// As much as is known of one of a kernel's parameters.
struct Parameter {
  enum class Kind : std::uint8_t {
    // Stored in files: add at the end only.
    Unknown,  ///< Only the size is known.
    Integer,  ///< Of either sign; at 8 bytes it may be a pointer, and at 1 a bool.
    Scalar,   ///< Exactly `dtype`.
    Pointer,  ///< To `dtype`, if that is known.
    Struct,
    // These are stored as structs, and known again by their names.
    Vector,  ///< `lanes` numbers of `dtype`.
    View,    ///< A span or an mdspan of `dtype`, as `view` describes.
  };

  Kind kind = Kind::Unknown;
  DType dtype = DType::Unknown;
  std::uint32_t offset = 0;
  /// 0 where only the driver knows, until the code is loaded.
  std::uint32_t size = 0;
  /// As the compiler spells it; empty if the code does not say.
  std::string type_name{};
  /// How many of `dtype` make one value, or one of the elements pointed to.
  std::uint8_t lanes = 1;
  std::optional<ViewType> view{};

  /// The type's name, or failing that a description such as "4-byte integer".
  std::string describe() const;

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

struct Signature {
  /// The kernel's name in the code, mangled or not.
  std::string symbol;
  std::vector<Parameter> parameters;

  /// Demangled, without return type or parameters, such as "scale<float>".
  std::string name() const;
  /// Such as "scale<float>(float*, int)".
  std::string describe() const;

  friend bool operator==(const Signature&, const Signature&) = default;
};

}  // namespace cupola
