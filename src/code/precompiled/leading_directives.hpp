#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "code/compile/directives.hpp"

namespace cupola::detail {

/// One of the directives with which a source begins.
struct LeadingDirective {
  /// With no comments, on one line.
  std::string text;
  /// As in "include".
  std::string keyword;
  /// For an `#include`.
  std::optional<HeaderName> header;
  /// How many conditions are open after it.
  int depth;
  /// Where the next line starts.
  std::size_t end;
};

/// Up to the first line of code, or the first directive that cannot be moved to another line.
std::vector<LeadingDirective> leading_directives(std::string_view source);

}  // namespace cupola::detail
