#pragma once

#include <cstdint>
#include <cstring>
#include <forward_list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <cupola/code/kernel.hpp>
#include <cupola/launch/kernel_call.hpp>

#include "launch/array_arguments.hpp"
#include "memory/buffer_state.hpp"

namespace cupola::detail {

/// Room for any converted number or vector.
struct Slot {
  alignas(16) std::uint64_t bits[4];
};

/// For a graph's input, which errors call by its name alone.
constexpr std::size_t kNoPosition = SIZE_MAX;

/// Converts `argument` for `parameter`, and returns where the parameter's bytes are: in `slot`, or
/// still in the argument or the caller's struct. `kernel` and `index` are for errors.
const void* convert_argument(const Argument& argument, const Parameter& parameter, Slot& slot,
                             std::string_view kernel, std::size_t index);

/// For errors, as in "the int32 5" or "an array of float16".
std::string describe_argument(const Argument& argument);

/// Whether a pointer to `wanted` may be given the elements of this buffer, array or address.
bool elements_agree(const Argument& given, DType wanted);

/// Most arguments have 4 or 8 bytes, which need no call.
inline void copy_argument(std::byte* to, const void* from, std::size_t size) {
  size == 8   ? std::memcpy(to, from, 8)
  : size == 4 ? std::memcpy(to, from, 4)
              : std::memcpy(to, from, size);
}

/// Puts all the arguments in an empty `block`, each at its parameter's offset.
void pack_block(const Signature& signature, std::string_view kernel,
                std::span<const Argument> arguments, ArgumentBlock& block);

[[noreturn]] void refuse_argument_count(const Signature& signature, std::string_view kernel,
                                        std::size_t given);

/// The graph input that a checked argument is, or is a slice of; null for anything else.
inline const SymbolState* input_in(const Argument& argument) {
  if (argument.kind == Argument::Kind::Buffer) {
    return state_of(*static_cast<const Buffer*>(argument.data)).input.get();
  }
  if (argument.kind != Argument::Kind::Symbol) return nullptr;
  const SymbolState& symbol = state_of(*static_cast<const Symbol*>(argument.data));
  return symbol.kind == SymbolState::Kind::Condition ? nullptr : &symbol;
}

/// Checked arguments as the driver takes them, on the stack unless there are very many.
class PackedArguments {
 public:
  [[gnu::always_inline]] PackedArguments(const Signature& signature, std::string_view kernel,
                                         std::span<const Argument> arguments) {
    const std::size_t count = signature.parameters.size();
    if (arguments.size() != count) refuse_argument_count(signature, kernel, arguments.size());
    Slot* slots = slots_;
    if (count > kOnStack) [[unlikely]] {
      slots = (more_slots_ = std::make_unique<Slot[]>(count)).get();
      pointers = (more_pointers_ = std::make_unique<void*[]>(count)).get();
    }
    for (std::size_t i = 0; i < count; ++i) {
      const void* bytes = quick_match(arguments[i], signature.parameters[i], slots[i]);
      if (!bytes) bytes = convert(arguments[i], signature.parameters[i], slots[i], kernel, i);
      pointers[i] = const_cast<void*>(bytes);
    }
  }
  PackedArguments(const PackedArguments&) = delete;

  void** pointers = pointers_;
  /// The first graph input among them, if any.
  const SymbolState* input = nullptr;

 private:
  const void* convert(const Argument& from, const Parameter& to, Slot& slot,
                      std::string_view kernel, std::size_t index);

  /// The same as `convert` for the commonest arguments, and null for the rest.
  [[gnu::always_inline]] static const void* quick_match(const Argument& from, const Parameter& to,
                                                        Slot& slot) {
    if (from.kind == Argument::Kind::AnyInteger ||
        (from.kind == Argument::Kind::Scalar && is_integer(from.dtype))) {
      const bool fits =
          to.kind == Parameter::Kind::Pointer
              ? from.size == sizeof(void*) && is_integer(from.dtype) && from.bits[0] <= INT64_MAX
              : to.kind == Parameter::Kind::Scalar && is_integer(to.dtype) && to.size >= 4 &&
                    is_integer(from.dtype) && from.bits[0] <= INT32_MAX;
      return fits ? from.bits : nullptr;
    }
    if (from.kind == Argument::Kind::AnyFloat) {
      const auto value = std::bit_cast<double>(from.bits[0]);
      if (to.kind != Parameter::Kind::Scalar) return nullptr;
      if (to.dtype == DType::Float64) return from.bits;
      if (to.dtype != DType::Float32 || !(value * value < 1e76)) return nullptr;
      slot.bits[0] = std::bit_cast<std::uint32_t>(static_cast<float>(value));
      return slot.bits;
    }
    if (from.kind == Argument::Kind::Scalar) {
      return to.kind == Parameter::Kind::Scalar && to.dtype == from.dtype ? from.bits : nullptr;
    }
    if (const ArrayRef* array = array_in(from)) {
      const bool fits = to.kind == Parameter::Kind::Pointer && to.dtype == from.dtype;
      return fits && to.lanes == 1 && array->is_contiguous ? &array->address : nullptr;
    }
    if (from.kind != Argument::Kind::Buffer || to.kind != Parameter::Kind::Pointer ||
        (from.dtype != to.dtype && from.dtype != DType::Unknown)) {
      return nullptr;
    }
    const auto& buffer = *static_cast<const Buffer*>(from.data);
    if (buffer.is_closed() || state_of(buffer).resident_address() == 0) return nullptr;
    return &state_of(buffer).address;
  }

  static constexpr std::size_t kOnStack = 32;

  Slot slots_[kOnStack];
  void* pointers_[kOnStack];
  std::unique_ptr<Slot[]> more_slots_;
  std::unique_ptr<void*[]> more_pointers_;
  std::forward_list<std::vector<std::uint64_t>> views_;
};

}  // namespace cupola::detail
