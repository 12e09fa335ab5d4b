#pragma once

#include <functional>

#include "code/compile/header_scan.hpp"

namespace cupola::detail {

/// The text that a compiler is given.
struct CleanFiles {
  std::string source;
  /// By the name under which each is included.
  option::Files headers;
};

/// A compiler reads headers by itself, and trips over a byte-order mark or an odd line end. If any
/// header has one, all of the user's are replaced by clean copies, and each `#include` is pointed
/// at the name that `name_copy` gives the copy. The option `headers` is always among the result.
CleanFiles clean_files(const Compilation& compilation, const HeaderScan& scan,
                       const std::function<std::string(const UserHeader&, std::size_t)>& name_copy);

}  // namespace cupola::detail
