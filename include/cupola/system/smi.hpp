#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/system/error.hpp>

namespace cupola::detail {
struct SmiField;
}

/// nvidia-smi's selective queries: its field names, headings and formats.
namespace cupola::system {

/// What a row is about. Each is one of nvidia-smi's `--query-` options.
enum class SmiTable { Gpu, ComputeApps, RemappedRows, RetiredPages };

/// From "gpu", "compute-apps", "remapped-rows" or "retired-pages". Throws `ValueError`.
SmiTable smi_table(std::string_view name);

struct SmiFieldInfo {
  /// The heading, and then the aliases.
  std::vector<std::string> names;
  std::string_view description;
};

std::vector<SmiFieldInfo> smi_fields(SmiTable table);

struct SmiSample {
  /// A cell for each field. A GPU that the caller may not open has no row.
  std::vector<std::vector<std::string>> rows;
  /// One for each GPU that could not be read.
  std::vector<NvmlError> errors;
  /// What nvidia-smi would exit with.
  int exit_status = 0;
};

class SmiQuery {
 public:
  /// `fields` has commas between. For `SmiTable::Gpu` a field may also be the name of any `Query`,
  /// which is then in NVML's own unit. Throws `ValueError` for an unknown name.
  explicit SmiQuery(std::string_view fields, SmiTable table = SmiTable::Gpu,
                    bool with_units = true);

  /// The fields as they were given.
  const std::vector<std::string>& names() const { return names_; }
  /// As in "memory.used [MiB]".
  std::vector<std::string> headings() const;
  /// By default, of every GPU.
  SmiSample read(const std::optional<std::vector<int>>& indices = {}) const;

 private:
  std::shared_ptr<const std::vector<detail::SmiField>> fields_;
  std::vector<std::string> names_;
  SmiTable table_;
  bool with_units_;
};

/// The items of a list, without the spaces around them.
std::vector<std::string> split_list(std::string_view list, char separator = ',');

/// With its newline. Control characters are escaped, and a cell with a comma or a quote is quoted.
std::string csv_line(std::span<const std::string> cells);

/// What nvidia-smi exits with after this failure.
int smi_exit_status(Status status);
/// What to exit with when `errors` came of reading this many GPUs. A GPU that the caller may not
/// open is a failure only if they all are so.
int smi_exit_status(std::span<const NvmlError> errors, std::size_t gpus);

/// Rounded up, as nvidia-smi does.
constexpr std::uint64_t to_mebibytes(std::uint64_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace cupola::system
