#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/load/builder.hpp"
#include "ptx/load/scope.hpp"
#include "ptx/load/statement.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

class Decoder;
using DecodeFunction = void (*)(Decoder&);

/// Turns one statement into instructions. An opcode's function takes the modifiers that it knows,
/// in any order, and emits; a modifier left over refuses the statement.
class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;
  using Operands = std::initializer_list<Operand>;
  /// Loads, stores and conversions may use a register wider than their type.
  enum class Fit { kExact, kAtLeast };

  Decoder(const Statement& statement, const Scope& scope, FunctionBuilder& builder);
  void run(DecodeFunction decode);

  /// Copied into each instruction that is emitted.
  Modes modes;

  std::string_view opcode() const { return statement_.opcode; }
  int line() const { return statement_.line; }
  FunctionBuilder& builder() { return builder_; }
  [[noreturn]] void invalid(const std::string& problem) const;
  [[noreturn]] void unsupported(std::string_view feature) const;

  // Modifiers.

  bool take(std::string_view modifier);
  /// The index of the one that is there.
  std::optional<uint8_t> take_any(Names modifiers);
  uint8_t require_any(Names modifiers);
  void require(std::string_view modifier) { require_any({modifier}); }
  /// Takes the first type that is left.
  Type take_type(TypeSet allowed);
  /// These set `modes`.
  bool take_rounding();
  void take_space();
  void take_vector();
  /// For a hint, whose every form does nothing here.
  void ignore_modifiers() { modifiers_.clear(); }
  /// Those that are left, in their order.
  const std::vector<std::string_view>& modifiers() const { return modifiers_; }

  // Operands.

  size_t argument_count() const { return statement_.arguments.size(); }
  void expect_arguments(size_t count) const;
  const Argument& argument(size_t index) const;
  /// The items of `{a, b}`, or the argument itself if `modes.count` is 1.
  std::span<const Argument> elements(size_t index) const;
  std::optional<Symbol> find(std::string_view name) const { return scope_.find(name); }

  Operand result(const Argument& argument, Type type, Fit fit = Fit::kExact);
  Operand result(size_t index, Type type) { return result(argument(index), type); }
  /// `d|p`, where `p` is a predicate and may be missing.
  std::array<Operand, 2> result_pair(size_t index, Type type);
  Operand source(const Argument& argument, Type type, Fit fit = Fit::kExact);
  Operand source(size_t index, Type type) { return source(argument(index), type); }
  /// The registers of `{a, b, ...}`, which must be `count` unless that is 0.
  std::vector<Operand> results(size_t index, Type type, size_t count = 0);
  /// Returns how many there were.
  size_t append_sources(OperandList& list, size_t index, Type type, size_t count = 0);
  Operand constant(uint64_t bits) { return builder_.linker().constant(bits); }
  Operand temporary() { return builder_.add_registers(line()); }

  struct Address {
    Operand base;
    uint64_t offset;
  };
  /// Decodes `[base+offset]` in `modes.space`.
  Address address(size_t index);
  /// The same as one operand, for an instruction with several addresses.
  Operand whole_address(size_t index, Space space);

  /// The instruction that moves the address of a variable or function, or a special register, into
  /// `result`; nothing if `argument` is neither.
  std::optional<Instruction> read_name(const Argument& argument, Type type, Operand result);

  // Emitting. The reference lasts until the next instruction is emitted.

  Instruction& emit(Instruction instruction);
  Instruction& emit(Handler handler, std::span<const Operand> results,
                    std::span<const Operand> sources);
  Instruction& emit(Handler handler, Operands results, Operands sources) {
    return emit(handler, std::span{results}, std::span{sources});
  }
  Instruction& emit(Handler handler, OperandList list);
  /// For statements of the form `d, a, b, ...`.
  Instruction& emit_simple(Handler handler, Type result, std::initializer_list<Type> sources);
  /// The same, where all `sources` and the result have `modes.type`.
  Instruction& emit_uniform(Handler handler, size_t sources);

 private:
  Operand register_operand(const Argument& argument, Symbol symbol, Type type, Fit fit) const;
  std::span<const Argument> items(size_t index, size_t count) const;
  /// Emits a step that prepares an operand, and returns its result.
  Operand prepare(Instruction instruction);

  const Statement& statement_;
  const Scope& scope_;
  FunctionBuilder& builder_;
  std::vector<std::string_view> modifiers_;  ///< Those not yet taken.
  bool counted_ = false;
  bool accesses_memory_ = false;
};

}  // namespace cupola::sim::ptx
