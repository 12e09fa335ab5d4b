#include "code/compile/source_text.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/failure.hpp"

namespace cupola::detail {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n\f\v";

std::string from_utf16(std::string bytes, std::string_view name) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter{::iconv_open("UTF-8", "UTF-16"),
                                                          ::iconv_close};
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (::iconv(converter.get(), &from, &unread, &to, &room) == SIZE_MAX) {
    fail<ValueError>("{} is marked as UTF-16, but is damaged at byte {}", name,
                     bytes.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

std::string with_lines_joined(std::string_view source) {
  std::string text;
  text.reserve(source.size());
  for (std::size_t slash = 0; (slash = source.find('\\')) != source.npos;) {
    const std::size_t next = source.find_first_not_of(" \t\r", slash + 1);
    const bool continues = next != source.npos && source[next] == '\n';
    text += source.substr(0, continues ? slash : slash + 1);
    source.remove_prefix(continues ? next + 1 : slash + 1);
  }
  return text += source;
}

/// Just past the string or character literal whose quote is at `quote`.
std::size_t end_of_literal(std::string_view text, std::size_t quote) {
  std::size_t start = quote;
  while (start > 0 && is_word_character(text[start - 1])) --start;
  const std::string_view prefix = text.substr(start, quote - start);

  const bool is_digit_separator = !prefix.empty() && prefix[0] >= '0' && prefix[0] <= '9';
  if (text[quote] == '\'' && is_digit_separator) return quote + 1;
  if (text[quote] == '"' && prefix.ends_with('R') && prefix.size() <= 3) {
    const std::size_t open = std::min(text.find('(', quote), text.size());
    const std::string closing = fmt::format("){}\"", text.substr(quote + 1, open - quote - 1));
    if (const auto end = text.find(closing, open); end != text.npos) return end + closing.size();
  }
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != text[quote] && text[at] != '\n') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return std::min(at + 1, text.size());
}

}  // namespace

std::string normalize_source(std::string source, std::string_view name) {
  if (source.size() > kLargestSource) {
    fail<FormatError>("{} is larger than the limit of {} bytes", name, kLargestSource);
  }
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF")) {
    source = from_utf16(std::move(source), name);
  }
  if (source.ends_with('\0')) source.pop_back();  // A C string's terminator hides nothing.
  if (const std::size_t nul = source.find('\0'); nul != source.npos) {
    fail<ValueError>(
        "{} has a NUL byte on line {}: it is binary, UTF-32, or UTF-16 with no byte-order mark. "
        "Save it as UTF-8",
        name, 1 + std::count(source.data(), source.data() + nul, '\n'));
  }
  while (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
  // NVRTC reads a file with lone carriage returns as one line, which one comment then swallows.
  for (std::size_t at = 0; (at = source.find('\r', at)) != source.npos; ++at) {
    if (source[at + 1] != '\n') source[at] = '\n';
  }
  return source;
}

std::string without_comments(std::string_view source) {
  const std::string joined = with_lines_joined(source);
  const std::string_view text = joined;
  std::string result;
  result.reserve(text.size());
  std::size_t kept_from = 0;
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] == '"' || text[at] == '\'') {
      at = end_of_literal(text, at);
    } else if (text[at] == '/' && (joined[at + 1] == '/' || joined[at + 1] == '*')) {
      result.append(text, kept_from, at - kept_from) += ' ';
      const bool is_block = text[at + 1] == '*';
      const std::size_t end = text.find(is_block ? "*/" : "\n", at + 2);
      kept_from = at = end == text.npos ? text.size() : end + (is_block ? 2 : 0);
    } else {
      ++at;
    }
  }
  return result.append(text, kept_from);
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? ' ' : c;
  }
  return result + '"';
}

std::string line_directive(std::string_view file) { return "#line 1 " + in_quotes(file) + '\n'; }

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kWhiteSpace);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(kWhiteSpace) + 1 - first);
}

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  const std::string_view word{text.begin(), std::ranges::find_if_not(text, is_word_character)};
  text.remove_prefix(word.size());
  return word;
}

std::size_t find_word(std::string_view text, std::string_view word, std::size_t from) {
  for (std::size_t at = from; (at = text.find(word, at)) != text.npos; ++at) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !is_word_character(text[at - 1])) &&
        (end == text.size() || !is_word_character(text[end]))) {
      return at;
    }
  }
  return text.npos;
}

}  // namespace cupola::detail
