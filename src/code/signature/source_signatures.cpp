#include <algorithm>
#include <map>
#include <optional>

#include "code/compile/source_text.hpp"
#include "code/signature/signature_readers.hpp"
#include "code/signature/type_names.hpp"

namespace cupola::detail {
namespace {

/// Removes the parenthesised text at the start of `text`, and returns what was inside.
std::optional<std::string_view> take_parentheses(std::string_view& text) {
  text = trimmed(text);
  int depth = 0;
  for (std::size_t at = 0; text.starts_with('(') && at < text.size(); ++at) {
    depth += (text[at] == '(') - (text[at] == ')');
    if (depth == 0) {
      const std::string_view inside = text.substr(1, at - 1);
      text.remove_prefix(at + 1);
      return inside;
    }
    if (text[at] == '{' || text[at] == ';' || text[at] == '#') break;
  }
  return std::nullopt;
}

/// "const float *__restrict__ x" as "const float*".
std::string type_of_declaration(std::string_view declaration) {
  declaration = declaration.substr(0, declaration.find('='));
  if (declaration.find_first_of("(&") != declaration.npos ||
      std::ranges::count(declaration, '[') > 1) {
    return {};
  }
  const std::size_t bracket = declaration.find('[');
  std::string_view type = trimmed(declaration.substr(0, bracket));
  if (const std::size_t star = type.rfind('*');
      star != type.npos && type.find('>', star) == type.npos) {
    type = type.substr(0, star + 1);
  } else {
    std::size_t start = type.size();
    while (start > 0 && is_word_character(type[start - 1])) --start;
    const std::string_view before = trimmed(type.substr(0, start));
    if (!before.empty() && before != "const" && !before.ends_with(':') &&
        !is_type_keyword(type.substr(start))) {
      type = before;
    }
  }

  std::string text;
  for (const char c : type) {
    const bool is_space = static_cast<unsigned char>(c) <= ' ';
    if ((is_space || c == '*') && text.ends_with(' ')) text.pop_back();
    text += is_space ? ' ' : c;
  }
  return bracket == declaration.npos ? text : text + '*';
}

std::vector<std::string_view> macro_names(std::string_view code,
                                          std::span<const std::string> macros) {
  std::vector<std::string_view> names;
  for (std::string_view macro : macros) names.push_back(take_word(macro));
  for (std::size_t at = 0; (at = find_word(code, "define", at)) != code.npos;) {
    std::string_view rest = code.substr(at += 6);
    names.push_back(take_word(rest));
  }
  std::erase(names, "");
  return names;
}

}  // namespace

std::vector<Signature> signatures_in_source(std::string_view source,
                                            std::span<const std::string> macros) {
  constexpr std::string_view kGlobal = "__global__";
  const std::string text = without_comments(source);
  const std::string_view code = text;
  const auto defined = macro_names(code, macros);

  // Empty for a name that is declared in several ways.
  std::map<std::string_view, std::optional<std::vector<Parameter>>> found;
  for (std::size_t at = 0; (at = find_word(code, kGlobal, at)) != code.npos;) {
    std::string_view rest = code.substr(at += kGlobal.size());
    std::string_view name;
    std::optional<std::string_view> list;
    // Words with two underscores are attributes, such as __launch_bounds__(256).
    do {
      name = take_word(rest);
      list = take_parentheses(rest);
    } while (!name.empty() && (!list || name.ends_with("__")));
    if (name.empty()) continue;

    std::vector<Parameter> parameters;
    for (const std::string_view declaration : split_parameters(*list)) {
      std::string type = type_of_declaration(declaration);
      const auto is_in_type = [&](auto macro) { return find_word(type, macro) != type.npos; };
      if (std::ranges::any_of(defined, is_in_type)) type.clear();
      parameters.push_back({.type_name = std::move(type)});
    }
    const auto [entry, is_first] = found.try_emplace(name, parameters);
    if (!is_first && entry->second != parameters) entry->second.reset();
  }

  std::vector<Signature> signatures;
  for (auto& [name, parameters] : found) {
    if (parameters) signatures.push_back({std::string{name}, std::move(*parameters)});
  }
  return signatures;
}

}  // namespace cupola::detail
