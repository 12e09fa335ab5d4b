#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/load/lexer.hpp"
#include "ptx/load/literal.hpp"

namespace cupola::sim::ptx {

/// An operand as it is written.
struct Argument {
  enum class Kind {
    kName,     ///< `%r1`, `!%p`, `%tid.x`, `table+4`
    kLiteral,  ///< `-1`, `0f3F800000`
    kAddress,  ///< `[name+offset]`, where either may be missing, or `[name, {a, b}]`
    kVector,   ///< `{a, b}`
    kPair,     ///< `a|b`
    kList,     ///< `(a, b)`, in a call
  };

  Kind kind = Kind::kName;
  std::string_view name;
  std::string_view component;  ///< `.x`
  bool negated = false;
  Literal literal;  ///< Or the offset.
  std::vector<Argument> items;
};

/// An instruction as it is written.
struct Statement {
  int line = 0;
  std::optional<Argument> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  ///< Without their dots.
  std::vector<Argument> arguments;

  /// `ld.global.f32`
  std::string mnemonic() const;
};

/// Parses `@%p` or `@!%p`, if it is there.
std::optional<Argument> parse_guard(Lexer& lexer);
void parse_modifiers(Lexer& lexer, Statement& statement);
/// Parses up to and including the semicolon.
void parse_arguments(Lexer& lexer, Statement& statement);

}  // namespace cupola::sim::ptx
