#pragma once

#include <cupola/memory/fixed_memory_resource.hpp>

#include "core/container.hpp"
#include "graph/storage/model.hpp"

/// An exported file is a container with all but the saved memory, and then that memory.
/// docs/formats.md has the layout.
namespace cupola::detail {

constexpr ContainerFormat kExportFormat{"XPRT", "exported graph file", 1, std::uint64_t{8} << 30};

struct ExportIndex {
  /// Libraries choose kernels and grids for one model of GPU.
  std::string gpu_name;
  std::uint32_t multiprocessors = 0;
  /// In ascending order, with no overlaps.
  std::vector<AddressRange> saved;
  std::vector<AddressRange> scratch;
  /// Of each piece of the saved memory.
  std::vector<Digest> digests;
  /// The code, and those of its variables that have been written to.
  GraphModel shared;
  /// Their kernels refer to the shared code.
  std::map<std::string, GraphModel> graphs;
};

/// The container, which reads the variables from the device.
std::string encode_index(ExportIndex& index);
/// The index points into `bytes`.
ExportIndex decode_index(std::string_view bytes, std::string_view what);

/// Sorted, and joined where they touch.
std::vector<AddressRange> merged(std::vector<AddressRange> ranges);
bool lies_in_fixed_space(AddressRange range);

/// An exported file, whose index has been read and checked.
class ExportedFile {
 public:
  /// False also for a pipe, which cannot be read twice.
  static bool is_at(const std::filesystem::path& path);
  explicit ExportedFile(const std::filesystem::path& path);

  /// The graph of that name; with none given, the only one.
  GraphModel& graph(const std::string& name);
  /// The graph that `options` names, or all of them. Consumes the index.
  std::map<std::string, GraphDefinition> load(const LoadOptions& options, bool wants_all);

 private:
  Owner restore_memory(Device device) const;

  std::string path_;
  Descriptor file_;
  std::string bytes_;
  ExportIndex index_;
};

}  // namespace cupola::detail
