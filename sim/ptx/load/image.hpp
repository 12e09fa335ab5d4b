#pragma once

#include <span>
#include <string>
#include <vector>

#include "ptx/load/source_lines.hpp"
#include "ptx/module.hpp"

namespace cupola::sim::ptx {

struct Unit {
  std::string text;
  bool is_from_cubin = false;
  SourceLines lines;
};

/// Each translation unit in PTX, a cubin or a fatbin. Throws LoadError.
std::vector<Unit> extract_ptx(std::span<const std::byte> image, LoadOptions options);

}  // namespace cupola::sim::ptx
