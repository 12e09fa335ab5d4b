#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>
#include <cupola/core/error.hpp>

namespace cupola::detail {

template <class Exception, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Exception(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Throws `FileError` for the current `errno`, as in "cannot open x.cu: Permission denied".
[[noreturn]] void fail_with_errno(std::string_view action, std::string_view path);

/// Hands a failure to the warning sink.
void warn(std::string message, std::exception_ptr exception = {}) noexcept;

/// "a, b, c".
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  for (const auto& item : items) {
    if (&item != &*std::begin(items)) text += separator;
    text += item;
  }
  return text;
}

}  // namespace cupola::detail
