#pragma once

#include <string>

#include "code/compile/compilation.hpp"

namespace cupola::detail {

/// The headers outside the toolkit that a compile could read.
///
/// NVRTC does not say what it read, so this follows every directive, under every condition, to
/// every folder that has a file of that name. The result covers more than the compile reads, and
/// changes when a new file would hide an old one.
struct HeaderScan {
  /// Each header's name, the place in the search order where it was found, and its digest.
  std::string record;
  /// False if some directive could not be followed.
  bool is_complete = true;
  /// Whether the headers' paths may end up in the code.
  bool uses_paths = false;
};

HeaderScan scan_headers(const Compilation& compilation);

}  // namespace cupola::detail
