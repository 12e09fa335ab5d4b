#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cupola::detail {

struct HeaderName {
  std::string name;
  /// As in "x.h" rather than <x.h>.
  bool is_quoted = false;

  friend auto operator<=>(const HeaderName&, const HeaderName&) = default;
};

/// Every way in which a file could reach another, whichever of its conditions hold.
struct Directives {
  /// From `#include`, its relatives, and `__has_include`.
  std::vector<HeaderName> headers;
  /// The macro in each `#include MACRO`.
  std::vector<std::string> computed;
  /// Each macro that it defines, with the header that it names, if that is all it does.
  std::vector<std::pair<std::string, std::optional<HeaderName>>> definitions;
  /// It has a directive that cannot be followed, or uses the date or the time.
  bool is_opaque = false;
  /// It may put its own path into the code, through `__FILE__` or `assert`.
  bool uses_own_path = false;
};

Directives directives_in(std::string_view source);

/// Reads `"x.h"` or `<x.h>` from the start of `text`.
std::optional<HeaderName> header_name_in(std::string_view text);

}  // namespace cupola::detail
