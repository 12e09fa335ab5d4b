#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Source as people save it, and the little of C++ that Cupola reads for itself.
namespace cupola::detail {

constexpr std::size_t kLargestSource = std::size_t{256} << 20;

/// 8-bit text with no byte-order mark and no lone carriage returns. Throws `ValueError` for a NUL,
/// where NVRTC would stop reading and report success.
std::string normalize_source(std::string source, std::string_view name);

/// With continued lines joined, and each comment replaced by a space.
std::string without_comments(std::string_view source);

/// As a string literal on one line.
std::string in_quotes(std::string_view text);

/// Makes the text that follows count as the start of `file`.
std::string line_directive(std::string_view file);

constexpr bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '$';
}

std::string_view trimmed(std::string_view text);

/// Skips white space, then removes and returns the word that follows, which may be empty.
std::string_view take_word(std::string_view& text);

/// Where `word` next stands on its own, or `npos`.
std::size_t find_word(std::string_view text, std::string_view word, std::size_t from = 0);

}  // namespace cupola::detail
