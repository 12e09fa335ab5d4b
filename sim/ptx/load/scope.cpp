#include "ptx/load/scope.hpp"

#include <fmt/core.h>

#include <charconv>

#include "ptx/load/lexer.hpp"

namespace cupola::sim::ptx {

void Scope::declare(int line, std::string_view name, Symbol symbol) {
  if (!names_.emplace(name, symbol).second) {
    throw_invalid(line, fmt::format("'{}' is declared twice", name));
  }
}

void Scope::declare_registers(int line, std::string_view prefix, Symbol first) {
  if (!register_ranges_.emplace(prefix, first).second) {
    throw_invalid(line, fmt::format("the registers '{}' are declared twice", prefix));
  }
}

std::optional<Symbol> Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (auto symbol = scope->find_here(name)) return symbol;
  }
  return std::nullopt;
}

std::optional<Symbol> Scope::find_here(std::string_view name) const {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;

  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = register_ranges_.find(name.substr(0, digits));
  if (range == register_ranges_.end()) return std::nullopt;
  uint32_t number = 0;
  const auto parsed = std::from_chars(name.data() + digits, name.data() + name.size(), number);
  if (parsed.ec != std::errc{} || number >= range->second.size) return std::nullopt;
  const Symbol& first = range->second;
  return Symbol{.index = first.index + number * first.elements,
                .type = first.type,
                .elements = first.elements};
}

}  // namespace cupola::sim::ptx
