#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/object_code.hpp>
#include <cupola/launch/argument.hpp>

#include "launch/array_arguments.hpp"

/// Has the compiler choose among a name's overloads and deduce a template's arguments.
///
/// The source gains a kernel that launches the name, and the PTX shows which symbol that came to.
/// An argument with no C++ type, such as a Python number, is written `{}`, from which nothing is
/// deduced. Where that leaves a template open, more arguments are given their natural types, until
/// a call compiles.
namespace cupola::detail {

/// All that deduction goes by of one argument.
struct ArgumentType {
  enum class Kind : std::uint8_t { Untyped, UntypedMemory, Memory, Number, PlainNumber, Struct };

  static ArgumentType of(const Argument& argument) {
    using From = Argument::Kind;
    const DType dtype = argument.dtype;
    switch (argument.kind) {
      case From::Address:
        if (argument.bits[0] == 0 && dtype == DType::Unknown) break;
        [[fallthrough]];
      case From::Buffer:
      case From::Array:
        return {dtype == DType::Unknown ? Kind::UntypedMemory : Kind::Memory, dtype,
                static_cast<std::uint8_t>(array_in(argument) ? array_in(argument)->ndim : 1)};
      case From::Scalar: return {Kind::Number, dtype};
      case From::Symbol:
        return {Kind::Number, state_of(*static_cast<const Symbol*>(argument.data)).dtype};
      case From::AnyInteger: {
        const auto value = static_cast<std::int64_t>(argument.bits[0]);
        const bool is_narrow = dtype == DType::Int64 && value == static_cast<std::int32_t>(value);
        return {Kind::PlainNumber, is_narrow ? DType::Int32 : dtype};
      }
      case From::AnyFloat:
      case From::AnyComplex: return {Kind::PlainNumber, dtype};
      case From::Bytes: return {Kind::Struct};
      case From::Resource:
      case From::Tuple: break;
    }
    return {};
  }

  Kind kind = Kind::Untyped;
  DType dtype = DType::Unknown;
  std::uint8_t rank = 0;

  friend bool operator==(ArgumentType, ArgumentType) = default;
};

class Deduction {
 public:
  /// `code` is the user's source and headers, and must outlive this.
  Deduction(std::string_view code, std::string name, std::vector<ArgumentType> types);

  /// To follow the source, which must be compiled to relocatable PTX.
  std::string epilogue() const;
  /// The same, but it does not compile, and the compiler says why no kernel takes the arguments.
  std::string failing_epilogue() const;

  /// The kernel that was chosen; null if there is none.
  const Signature* answer_in(const ObjectCode& ptx) const;
  /// Throws `TypeError` if a plain number decided the type of memory that has none of its own.
  void require_known_pointees(const ObjectCode& ptx, const Signature& chosen) const;

 private:
  /// Each argument's C++ type, or empty for `{}`.
  using Call = std::vector<std::string>;
  using Places = std::vector<std::size_t>;

  Places places_of(ArgumentType::Kind kind) const;
  void add_calls(const Call& memory, std::size_t most_numbers);
  void add_calls_with_views();
  std::string launch_of(const Call& call) const;
  std::string wrap(const std::string& functions) const;

  std::string_view code_;
  std::string name_;
  std::vector<ArgumentType> types_;
  Places arrays_;
  Places numbers_;
  std::vector<Call> calls_;
};

/// The `#include`s for those of CUDA's types that `text` names.
std::string includes_for(std::string_view text);

}  // namespace cupola::detail
