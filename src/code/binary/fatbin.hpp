#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <cupola/code/object_code.hpp>

namespace cupola::detail {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

struct FatbinEntry {
  CodeType type;
  std::string code;
};

/// Its entries, as stored. Throws `FormatError` if the fatbin is cut short.
std::string_view fatbin_payload(std::string_view fatbin, std::string_view what);

/// Its PTX and its cubins, unpacked. Throws `FormatError`.
std::vector<FatbinEntry> fatbin_entries(std::string_view fatbin, std::string_view what);

}  // namespace cupola::detail
