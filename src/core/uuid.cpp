#include <cupola/core/uuid.hpp>

#include <cctype>
#include <charconv>
#include <optional>

#include "core/failure.hpp"

namespace cupola {
namespace {

/// The lower-case digits of any spelling, or nothing if it holds other characters.
std::optional<std::string> uuid_digits(std::string_view text) {
  std::string digits;
  for (const unsigned char c : text) digits += static_cast<char>(std::tolower(c));
  if (digits.starts_with("gpu-") || digits.starts_with("mig-")) digits.erase(0, 4);
  std::erase(digits, '-');
  if (digits.find_first_not_of("0123456789abcdef") != std::string::npos) return std::nullopt;
  return digits;
}

}  // namespace

Uuid Uuid::parse(std::string_view text) {
  Uuid uuid;
  const auto digits = uuid_digits(text);
  if (!digits || digits->size() != 2 * uuid.bytes.size()) {
    detail::fail<ValueError>("'{}' is not a GPU UUID, which has 32 hex digits", text);
  }
  for (std::size_t i = 0; i < uuid.bytes.size(); ++i) {
    std::from_chars(digits->data() + 2 * i, digits->data() + 2 * i + 2, uuid.bytes[i], 16);
  }
  return uuid;
}

bool Uuid::starts_with(std::string_view text) const {
  const auto digits = uuid_digits(text);
  return digits && !digits->empty() && uuid_digits(str())->starts_with(*digits);
}

std::string Uuid::str() const {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", bytes[i]);
  }
  return text;
}

}  // namespace cupola
