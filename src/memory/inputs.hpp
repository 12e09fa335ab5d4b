#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cupola/memory/buffer.hpp>

/// The side of a graph's inputs and conditions that launches, copies and fills have to know.
namespace cupola::detail {

struct SymbolState {
  static constexpr const char* kKind = "The input or condition";
  enum class Kind : std::uint8_t { Condition, Scalar, Buffer };

  /// Such as "the float32 input 'a'".
  std::string describe() const;

  Kind kind = Kind::Condition;
  std::string name;
  DType dtype = DType::Unknown;
  /// Of a buffer, in bytes.
  std::size_t size = 0;
  /// The driver's handle.
  std::uint64_t condition = 0;
  std::optional<unsigned> default_value;
  /// Only an array has one. It may be empty, for a single number.
  std::optional<std::vector<std::size_t>> shape;
  bool is_output = false;
};

using SymbolPointer = std::shared_ptr<const SymbolState>;

Buffer make_input_buffer(SymbolPointer input);
/// Null unless the buffer is an input, or a slice of one.
const SymbolPointer& input_of(const Buffer& buffer);
/// How far into its input a slice starts.
std::size_t offset_of(const Buffer& buffer);

/// The driver checks the addresses of a copy or a fill when its node is made, before any input is
/// bound. So an input used that way gets real memory, which is never touched.
std::uintptr_t stand_in_address(const Buffer& input, Device device);

/// Throws unless the input's type is 1, 2 or 4 bytes wide.
unsigned fill_width(const ScalarInput& value);

}  // namespace cupola::detail
