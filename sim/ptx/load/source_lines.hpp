#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace cupola::sim::ptx {

/// Finds the source line behind a line of PTX. It reads its tables only for a report.
struct SourceLines {
  /// A DWARF 2 line table.
  struct Table {
    std::string bytes;
    /// By its place in `bytes`, the function that each address is relative to.
    std::map<uint64_t, std::string> functions;
  };

  /// As in "scan.cuh:40, inlined at main.cu:12"; empty if nothing says.
  std::string find(std::string_view function, int ptx_line) const;

  /// PTX with `.loc` directives.
  std::string ptx;
  /// A cubin has none of those, but tables from its machine code to PTX and to source.
  std::shared_ptr<const Table> to_ptx;
  std::shared_ptr<const Table> to_source;
};

}  // namespace cupola::sim::ptx
