#pragma once

#include <string_view>
#include <vector>

#include "ptx/load/lexer.hpp"
#include "ptx/load/scope.hpp"
#include "ptx/program.hpp"

namespace cupola::sim::ptx {

class Linker;

enum class Linkage { kPrivate, kExtern, kWeak, kVisible };

/// A variable or parameter, without its state space.
struct Declaration {
  std::string_view name;
  int line = 0;
  Type type = Type::kB8;
  uint32_t alignment = 1;
  uint32_t vector_length = 1;
  std::vector<uint64_t> extents;  ///< Outermost first, and 0 for `[]`. A vector is the last.
  uint64_t size = 0;
  bool managed = false;
  bool in_register = false;  ///< For a parameter.
};

/// Parses what precedes the name: `.align 8 .v2 .f32`.
Declaration parse_element_type(Lexer& lexer);
/// Parses `name[2][3]`.
Declaration parse_declarator(Lexer& lexer, Declaration element);
/// Parses `(.param .u32 a, .param .u64 b)`, if it is there.
std::vector<Declaration> parse_parameters(Lexer& lexer);

/// Parses and declares `.global`, `.const` or `.shared` variables, if they come next.
bool parse_static_variables(Lexer& lexer, Linkage linkage, Scope& scope, Linker& linker);

}  // namespace cupola::sim::ptx
