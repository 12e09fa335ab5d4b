#pragma once

#include <map>
#include <string>
#include <vector>

#include "code/compile/compilation.hpp"
#include "code/compile/directives.hpp"

namespace cupola::detail {

/// Which of the scan's headers each of a file's directives leads to.
using Includes = std::map<HeaderName, std::size_t>;

struct UserHeader {
  /// Absolute, or its name in the option `headers`.
  std::string path;
  /// Normalized. For a file that cannot be read as text, an `#error` that says why.
  std::string text{};
  bool was_cleaned = false;
  bool is_in_memory = false;
  Includes includes{};
};

/// The headers outside the toolkit that a compile could read.
///
/// NVRTC does not say what it read, so this follows every directive, under every condition, to
/// every folder that has a file of that name. The result covers more than the compile reads, and
/// changes when a new file would hide an old one.
struct HeaderScan {
  std::vector<UserHeader> headers;
  /// The source's own.
  Includes includes;
  /// From `pre_include` and from `#include MACRO`.
  std::map<std::string, std::size_t> indirect_includes;

  /// Each header's name, the place in the search order where it was found, and its digest.
  std::string record;
  /// False if some directive could not be followed.
  bool is_complete = true;
  /// Whether the headers' paths may end up in the code.
  bool uses_paths = false;
};

/// For a cache key, the scan also covers the user's files that the toolkit's headers would read in
/// place of their own, and for nvcc the system's folders.
enum class ScanPurpose { Compiling, CacheKey };

HeaderScan scan_headers(const Compilation& compilation, ScanPurpose purpose);

/// Whether one of the toolkit's headers, or any that it could include, has `word` in its code.
bool toolkit_header_mentions(const std::string& header, const std::string& word);

/// The source and the user's headers, with no comments.
std::string users_code(const Compilation& compilation, const HeaderScan& scan);

}  // namespace cupola::detail
