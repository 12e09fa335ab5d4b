#include "ptx/load/declaration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ptx/limits.hpp"
#include "ptx/load/initializer.hpp"
#include "ptx/load/linker.hpp"
#include "ptx/load/literal.hpp"

namespace cupola::sim::ptx {
namespace {

uint32_t parse_alignment(Lexer& lexer) {
  const auto alignment = static_cast<uint32_t>(parse_count(lexer, kMaxAlignment));
  if (!std::has_single_bit(alignment)) lexer.fail("an alignment must be a power of two");
  return alignment;
}

void refuse_opaque_type(const Lexer& lexer) {
  if (lexer.at(".texref") || lexer.at(".samplerref") || lexer.at(".surfref") || lexer.at(".tex")) {
    throw_unsupported(lexer.line(), fmt::format("textures and surfaces ({})", lexer.peek().text));
  }
}

/// `.ptr.global.align 16` describes what a parameter points to, which only optimisers need.
void skip_pointer_attributes(Lexer& lexer) {
  if (!lexer.accept(".ptr")) return;
  for (const char* space : {".global", ".shared", ".const", ".local"}) lexer.accept(space);
  if (lexer.accept(".align")) parse_alignment(lexer);
}

}  // namespace

Declaration parse_element_type(Lexer& lexer) {
  Declaration element;
  while (true) {
    if (lexer.accept(".align")) {
      element.alignment = parse_alignment(lexer);
    } else if (lexer.accept(".attribute")) {
      lexer.expect("(");
      lexer.expect(".managed");
      lexer.expect(")");
      element.managed = true;
    } else if (lexer.at(".v2") || lexer.at(".v4")) {
      element.vector_length = lexer.take().text == ".v2" ? 2 : 4;
    } else {
      break;
    }
  }
  refuse_opaque_type(lexer);
  auto type =
      lexer.at(Token::Kind::kDirective) ? type_named(lexer.peek().text.substr(1)) : std::nullopt;
  if (lexer.at(".b128")) {  // Throughout, it is a vector of two halves.
    type = Type::kB64;
    element.vector_length = 2;
  }
  if (!type) lexer.fail_expecting("a type");
  lexer.take();
  skip_pointer_attributes(lexer);
  if (lexer.accept(".align")) element.alignment = parse_alignment(lexer);
  element.type = *type;
  element.size = bytes_of(*type) * element.vector_length;
  element.alignment = std::max<uint32_t>(element.alignment, element.size);
  return element;
}

Declaration parse_declarator(Lexer& lexer, Declaration element) {
  element.line = lexer.line();
  element.name = lexer.expect_name();
  uint64_t known_size = element.size;
  while (lexer.accept("[")) {
    const uint64_t extent = lexer.at("]") ? 0 : parse_integer(lexer);
    lexer.expect("]");
    if (extent == 0 && !element.extents.empty()) lexer.fail("only the first extent may be empty");
    if (extent > kMaxVariableBytes / known_size || element.extents.size() == kMaxNesting) {
      lexer.fail(fmt::format("'{}' is too large", element.name));
    }
    known_size *= std::max<uint64_t>(extent, 1);
    element.size *= extent;
    element.extents.push_back(extent);
  }
  if (element.vector_length > 1) element.extents.push_back(element.vector_length);
  return element;
}

std::vector<Declaration> parse_parameters(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    const bool in_register = lexer.accept(".reg");
    if (!in_register) lexer.expect(".param");
    parameters.push_back(parse_declarator(lexer, parse_element_type(lexer)));
    parameters.back().in_register = in_register;
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

bool parse_static_variables(Lexer& lexer, Linkage linkage, Scope& scope, Linker& linker) {
  refuse_opaque_type(lexer);
  Space space = Space::kGlobal;
  if (lexer.accept(".const")) {
    space = Space::kConst;
  } else if (lexer.accept(".shared")) {
    space = Space::kShared;
  } else if (!lexer.accept(".global")) {
    return false;
  }
  const Declaration element = parse_element_type(lexer);
  do {
    Declaration variable = parse_declarator(lexer, element);
    const Symbol symbol = linker.declare_variable(variable, space, linkage, scope);
    InitialValue initial;
    if (lexer.accept("=")) {
      if (space == Space::kShared || linkage == Linkage::kExtern) {
        lexer.fail(fmt::format("'{}' cannot have an initial value", variable.name));
      }
      initial = parse_initializer(lexer, variable, scope);
    }
    if (linkage != Linkage::kExtern) {
      linker.define_variable(symbol, variable, linkage, std::move(initial));
    }
  } while (lexer.accept(","));
  lexer.expect(";");
  return true;
}

}  // namespace cupola::sim::ptx
