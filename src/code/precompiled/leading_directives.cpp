#include "code/precompiled/leading_directives.hpp"

#include <algorithm>
#include <array>

#include "code/compile/source_text.hpp"

namespace cupola::detail {
namespace {

/// Past the first line end that no backslash escapes; `npos` if there is none.
std::size_t end_of_line(std::string_view source, std::size_t at) {
  for (; (at = source.find('\n', at)) != source.npos; ++at) {
    const std::size_t last = source.substr(0, at).find_last_not_of(" \t\r");
    if (last == source.npos || source[last] != '\\') return at + 1;
  }
  return at;
}

std::size_t skip_comments_and_space(std::string_view source, std::size_t at) {
  while ((at = source.find_first_not_of(" \t\r\n", at)) != source.npos) {
    if (source.substr(at).starts_with("//")) {
      at = end_of_line(source, at);
    } else if (source.substr(at).starts_with("/*")) {
      at = source.find("*/", at + 2);
      if (at != source.npos) at += 2;
    } else {
      break;
    }
  }
  return at;
}

bool may_be_moved(std::string_view line, std::string_view keyword) {
  constexpr std::array kKeywords{"include", "define", "undef", "pragma", "if",   "ifdef",
                                 "ifndef",  "elif",   "else",  "endif",  "error"};
  const std::size_t comment = line.rfind("/*");
  const bool opens_a_comment = comment != line.npos && line.find("*/", comment + 2) == line.npos;
  return std::ranges::count(kKeywords, keyword) > 0 && !opens_a_comment &&
         std::ranges::none_of(
             std::array{"__LINE__", "__COUNTER__", "hdrstop", "no_pch", "R\"", "??"},
             [&](const char* part) { return line.find(part) != line.npos; });
}

}  // namespace

std::vector<LeadingDirective> leading_directives(std::string_view source) {
  std::vector<LeadingDirective> all;
  int depth = 0;
  for (std::size_t at = 0;
       (at = skip_comments_and_space(source, at)) != source.npos && source[at] == '#';) {
    const std::size_t end = end_of_line(source, at);
    if (end == source.npos) break;
    const std::string_view line = source.substr(at, end - at);
    const std::string text{trimmed(without_comments(line))};
    std::string_view operand = std::string_view{text}.substr(1);
    const std::string keyword{take_word(operand)};
    if (!may_be_moved(line, keyword)) break;
    depth += keyword.starts_with("if") - (keyword == "endif");
    all.push_back(
        {text, keyword, keyword == "include" ? header_name_in(operand) : std::nullopt, depth, end});
    at = end;
  }
  return all;
}

}  // namespace cupola::detail
