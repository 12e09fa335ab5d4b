#include "code/compile/directives.hpp"

#include <algorithm>

#include "code/compile/source_text.hpp"

namespace cupola::detail {
namespace {

void add_operand(Directives& found, std::string_view operand) {
  if (auto header = header_name_in(operand)) return found.headers.push_back(std::move(*header));
  const std::string_view macro = take_word(operand);
  operand = trimmed(operand);
  if (!macro.empty() && (operand.empty() || operand.starts_with(')'))) {
    found.computed.emplace_back(macro);
  } else {
    found.is_opaque = true;
  }
}

void read_line(Directives& found, std::string_view line) {
  line = trimmed(line);
  if (!line.starts_with('#') && !line.starts_with("%:")) return;
  line.remove_prefix(line[0] == '#' ? 1 : 2);

  const std::string_view directive = take_word(line);
  if (directive == "include" || directive == "include_next" || directive == "import" ||
      directive == "embed") {
    return add_operand(found, line);
  }
  if (directive == "define") {
    const std::string_view macro = take_word(line);
    found.definitions.emplace_back(macro, header_name_in(line));
  }
  for (const std::string_view test : {"__has_include", "__has_include_next", "__has_embed"}) {
    for (std::size_t at = 0; (at = find_word(line, test, at)) != line.npos;) {
      const std::string_view rest = trimmed(line.substr(at += test.size()));
      if (rest.starts_with('(')) {
        add_operand(found, rest.substr(1));
      } else if (directive == "define") {
        found.is_opaque = true;  // An alias, whose uses would not be recognised.
      }
    }
  }
}

}  // namespace

std::optional<HeaderName> header_name_in(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('"') && !text.starts_with('<')) return std::nullopt;
  const bool is_quoted = text[0] == '"';
  const std::size_t end = text.find(is_quoted ? '"' : '>', 1);
  if (end == text.npos) return std::nullopt;
  return HeaderName{std::string{text.substr(1, end - 1)}, is_quoted};
}

Directives directives_in(std::string_view source) {
  const std::string text = without_comments(source);
  const std::string_view code = text;
  const auto mentions = [code](std::string_view part) { return code.find(part) != code.npos; };

  Directives found;
  // The first two are the trigraphs that could hide a directive.
  found.is_opaque = mentions("?\?=") || mentions("?\?/") || mentions("__DATE__") ||
                    mentions("__TIME__") || mentions("__TIMESTAMP__");
  found.uses_own_path =
      mentions("__FILE__") || mentions("__builtin_FILE") || find_word(code, "assert") != code.npos;
  for (std::size_t start = 0; start < code.size();) {
    const std::size_t end = std::min(code.find('\n', start), code.size());
    read_line(found, code.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

}  // namespace cupola::detail
