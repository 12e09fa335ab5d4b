#include "ptx/load/body.hpp"

#include <algorithm>

#include "ptx/isa/decoder.hpp"
#include "ptx/isa/opcodes.hpp"
#include "ptx/limits.hpp"
#include "ptx/load/local_depot.hpp"
#include "ptx/load/statement.hpp"

namespace cupola::sim::ptx {
namespace {

/// Writes a vector register as `{v.x, v.y}`, and `.b128` as a vector of two halves.
void spell_out_vectors(Statement& statement, const Scope& scope) {
  constexpr std::array kComponents{".x", ".y", ".z", ".w"};
  std::vector<std::string_view>& modifiers = statement.modifiers;
  if (const auto wide = std::ranges::find(modifiers, "b128"); wide != modifiers.end()) {
    *wide = "b64";
    modifiers.emplace_back("v2");
  }
  const auto is_vector = [](std::string_view modifier) {
    return modifier == "v2" || modifier == "v4";
  };
  if (std::ranges::none_of(modifiers, is_vector) && statement.opcode != "mov") return;
  for (Argument& argument : statement.arguments) {
    if (argument.kind != Argument::Kind::kName || !argument.component.empty()) continue;
    const auto symbol = scope.find(argument.name);
    for (uint32_t i = 0; symbol && symbol->elements > 1 && i < symbol->elements; ++i) {
      argument.kind = Argument::Kind::kVector;
      argument.items.push_back({.name = argument.name, .component = kComponents[i]});
    }
  }
}

class BodyParser {
 public:
  BodyParser(Lexer& lexer, FunctionBuilder& builder)
      : lexer_(lexer), builder_(builder), depot_(lexer) {}

  void parse_block(const Scope& outer) {
    const Lexer::Nested nested{lexer_};
    Scope scope{&outer};
    lexer_.expect("{");
    builder_.open_block();
    while (!lexer_.accept("}")) {
      if (lexer_.at("{")) {
        parse_block(scope);
      } else if (lexer_.at(Token::Kind::kDirective)) {
        parse_directive(scope);
      } else {
        parse_statement(scope);
      }
    }
    builder_.close_block();
  }

 private:
  void parse_directive(Scope& scope) {
    if (lexer_.accept(".reg")) return parse_registers(scope);
    if (lexer_.accept(".local")) return parse_frame_variables(scope, Space::kLocal);
    if (lexer_.accept(".param")) return parse_frame_variables(scope, Space::kParam);
    if (skip_annotation(lexer_)) return;
    const Linkage linkage = lexer_.accept(".extern") ? Linkage::kExtern : Linkage::kPrivate;
    if (!parse_static_variables(lexer_, linkage, scope, builder_.linker())) {
      lexer_.fail_expecting("a declaration or an instruction");
    }
  }

  void parse_registers(Scope& scope) {
    const int line = lexer_.line();
    const Declaration element = parse_element_type(lexer_);
    const uint32_t elements = element.vector_length;
    do {
      const std::string_view name = lexer_.expect_name();
      if (lexer_.accept("<")) {
        const auto count = static_cast<uint32_t>(parse_count(lexer_, kMaxRegisters));
        lexer_.expect(">");
        scope.declare_registers(line, name,
                                {.index = builder_.add_registers(line, count * elements),
                                 .size = count,
                                 .type = element.type,
                                 .elements = elements});
      } else {
        scope.declare(line, name,
                      {.index = builder_.add_registers(line, elements),
                       .type = element.type,
                       .elements = elements});
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parse_frame_variables(Scope& scope, Space space) {
    const Declaration element = parse_element_type(lexer_);
    do {
      const Declaration variable = parse_declarator(lexer_, element);
      scope.declare(variable.line, variable.name,
                    builder_.place_in_frame(variable, space, depot_.gaps_in(variable)));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parse_statement(Scope& scope) {
    Statement statement{.line = lexer_.line(), .guard = parse_guard(lexer_)};
    if (!lexer_.at(Token::Kind::kName)) lexer_.fail_expecting("an instruction");
    statement.opcode = lexer_.take().text;
    if (!statement.guard && lexer_.accept(":")) {
      return parse_labelled(scope, statement.line, statement.opcode);
    }
    parse_modifiers(lexer_, statement);
    // Before the operands, since those of an unsupported instruction may not parse.
    const DecodeFunction decode = find_opcode(statement);
    parse_arguments(lexer_, statement);
    spell_out_vectors(statement, scope);
    depot_.relocate(statement);
    Decoder{statement, scope, builder_}.run(decode);
  }

  void parse_labelled(Scope& scope, int line, std::string_view label) {
    if (lexer_.at(".callprototype") || lexer_.at(".calltargets")) {
      lexer_.skip_past(';');  // An indirect call is checked against the function that it reaches.
    } else if (lexer_.accept(".branchtargets")) {
      Symbol table{.kind = Symbol::Kind::kTargets,
                   .index = builder_.refer_to_label(line, lexer_.expect_name()),
                   .size = 1};
      for (; lexer_.accept(","); ++table.size) builder_.refer_to_label(line, lexer_.expect_name());
      lexer_.expect(";");
      scope.declare(line, label, table);
    } else {
      builder_.define_label(line, label);
    }
  }

  Lexer& lexer_;
  FunctionBuilder& builder_;
  const LocalDepot depot_;
};

}  // namespace

void parse_body(Lexer& lexer, const Scope& parameters, FunctionBuilder& builder) {
  const Statement first{.line = lexer.line()};
  Decoder{first, parameters, builder}.run(decode_entry);
  BodyParser{lexer, builder}.parse_block(parameters);
  const Statement last{.line = lexer.line(), .opcode = "ret"};
  Decoder{last, parameters, builder}.run(find_opcode(last));
  builder.finish();
}

bool skip_annotation(Lexer& lexer) {
  if (lexer.at(".loc") || lexer.at(".file")) {
    lexer.skip_past('\n');
  } else if (lexer.at(".section")) {
    lexer.skip_past('}');
  } else if (lexer.at(".pragma")) {
    lexer.skip_past(';');
  } else {
    return false;
  }
  return true;
}

}  // namespace cupola::sim::ptx
