#include "ptx/load/statement.hpp"

namespace cupola::sim::ptx {
namespace {

bool at_name(const Lexer& lexer) { return lexer.at(Token::Kind::kName) && !lexer.at("WARP_SZ"); }

Argument parse_scalar(Lexer& lexer) {
  Argument argument{.negated = lexer.accept("!")};
  if (!argument.negated && !at_name(lexer)) {
    return {.kind = Argument::Kind::kLiteral, .literal = parse_literal(lexer)};
  }
  argument.name = lexer.expect_name();
  if (lexer.at(Token::Kind::kDirective)) argument.component = lexer.take().text;
  if (lexer.at("+") || lexer.at("-")) argument.literal.bits = parse_integer(lexer);
  return argument;
}

Argument parse_items(Lexer& lexer, Argument::Kind kind, std::string_view close) {
  Argument list{.kind = kind};
  while (!lexer.accept(close)) {
    if (!list.items.empty()) lexer.expect(",");
    list.items.push_back(parse_scalar(lexer));
  }
  return list;
}

Argument parse_argument(Lexer& lexer, bool in_call) {
  if (lexer.accept("{")) return parse_items(lexer, Argument::Kind::kVector, "}");
  if (in_call && lexer.accept("(")) return parse_items(lexer, Argument::Kind::kList, ")");
  if (lexer.accept("[")) {
    Argument address{.kind = Argument::Kind::kAddress};
    if (at_name(lexer)) address.name = lexer.take().text;
    if (address.name.empty() || lexer.at("+") || lexer.at("-")) {
      address.literal.bits = parse_integer(lexer);
    }
    if (lexer.accept(",")) {
      lexer.expect("{");
      address.items = parse_items(lexer, Argument::Kind::kVector, "}").items;
    }
    lexer.expect("]");
    return address;
  }
  Argument first = parse_scalar(lexer);
  if (!lexer.accept("|")) return first;
  return {.kind = Argument::Kind::kPair, .items = {std::move(first), parse_scalar(lexer)}};
}

}  // namespace

std::string Statement::mnemonic() const {
  std::string text{opcode};
  for (const std::string_view modifier : modifiers) text.append(".").append(modifier);
  return text;
}

std::optional<Argument> parse_guard(Lexer& lexer) {
  if (!lexer.accept("@")) return std::nullopt;
  const bool negated = lexer.accept("!");
  return Argument{.name = lexer.expect_name(), .negated = negated};
}

void parse_modifiers(Lexer& lexer, Statement& statement) {
  while (lexer.at(Token::Kind::kDirective)) {
    statement.modifiers.push_back(lexer.take().text.substr(1));
  }
}

void parse_arguments(Lexer& lexer, Statement& statement) {
  if (lexer.accept(";")) return;
  do {
    statement.arguments.push_back(parse_argument(lexer, statement.opcode == "call"));
  } while (lexer.accept(","));
  lexer.expect(";");
}

}  // namespace cupola::sim::ptx
