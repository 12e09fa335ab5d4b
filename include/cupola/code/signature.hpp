#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <cupola/core/dtype.hpp>

namespace cupola {

/// As much as is known of one of a kernel's parameters.
struct Parameter {
  enum class Kind : std::uint8_t {
    // Stored in files: add at the end only.
    Unknown,  ///< Only the size is known.
    Integer,  ///< Of either sign; at 8 bytes it may be a pointer, and at 1 a bool.
    Scalar,   ///< Exactly `dtype`.
    Pointer,  ///< To `dtype`, if that is known.
    Struct,
  };

  Kind kind = Kind::Unknown;
  DType dtype = DType::Unknown;
  std::uint32_t offset = 0;
  /// 0 until code that has no PTX is loaded.
  std::uint32_t size = 0;
  /// As the source or the mangled name spells it; empty if neither does.
  std::string type_name{};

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
