#include <cupola/core/text.hpp>

#include <array>
#include <bit>

#include <fmt/core.h>

namespace cupola {
namespace {

/// Controls, line separators and the marks that reorder text.
bool acts_on_a_terminal(char32_t code) {
  return code < ' ' || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

/// The length of the harmless UTF-8 character that starts `text`, or 0.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(lead);
  if (length == 0) return acts_on_a_terminal(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  char32_t code = lead & (0x7F >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<char32_t, 3> kLeast{0x80, 0x800, 0x10000};
  const bool is_valid =
      code >= kLeast[length - 2] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return is_valid && !acts_on_a_terminal(code) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = harmless_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

}  // namespace cupola
