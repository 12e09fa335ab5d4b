#include <cupola/system/smi.hpp>

#include <algorithm>

#include <cupola/core/text.hpp>

#include "core/failure.hpp"
#include "system/snapshots.hpp"

namespace cupola::detail {

/// How nvidia-smi writes a reading, beyond what follows from its unit.
enum class SmiStyle {
  Plain,
  Bare,  ///< A missing value has no brackets.
  Deprecated,
  Active,
  Enabled,
  Supported,
  Valid,
  YesNo,
  Pstate,
  Hex1,
  Hex2,
  Hex4,
  Hex8,
  Hex16,
};

/// What one row is about. A process or a page is there only in the table of those.
struct SmiSubject {
  const system::DeviceSnapshot& gpu;
  const system::ProcessSnapshot* process = nullptr;
  const system::RetiredPage* page = nullptr;
  bool is_uncorrected_cause = false;
};

struct SmiField : system::SmiFieldInfo {
  system::Unit unit = system::Unit::Label;
  SmiStyle style = SmiStyle::Plain;
  /// Either a query of the GPU, or a function of the process or page.
  std::optional<system::Query> query;
  system::Reading (*read)(const SmiSubject&) = nullptr;
};

const char* status_text(system::Status status) {
  using enum system::Status;
  switch (status) {
    case GpuIsLost: return "GPU is lost";
    case ResetRequired: return "GPU requires reset";
    case NoPermission: return "Insufficient Permissions";
    case OperatingSystem: return "GPU access blocked by the operating system";
    case Deprecated: return "Requested functionality has been deprecated";
    case InvalidArgument: return "Invalid Argument";
    case InsufficientPower: return "Insufficient External Power";
    case InsufficientResources: return "Insufficient Resources";
    case CorruptedInforom: return "Corrupted infoROM";
    case NotFound: return "Not Found";
    case Timeout: return "Timeout";
    default: return "Unknown Error";
  }
}

}  // namespace cupola::detail

namespace cupola::system {
namespace {

using detail::SmiField;
using detail::SmiStyle;
using detail::SmiSubject;

const std::vector<SmiField>& smi_gpu_fields() {
  static constexpr std::pair<std::string_view, SmiStyle> kRows[] = {
#define X(name, type, unit, cost, fields, style, ...) {fields, SmiStyle::style},
#include <cupola/system/queries.def>
#undef X
  };
  static const auto& all = *[] {
    auto* fields = new std::vector<SmiField>;
    for (const QueryInfo& info : queries()) {
      const auto& [listed, style] = kRows[static_cast<int>(info.query)];
      if (listed.empty()) continue;
      for (const std::string& names : split_list(listed)) {
        fields->push_back(
            {{split_list(names, ' '), info.description}, info.unit, style, info.query});
      }
    }
    return fields;
  }();
  return all;
}

std::vector<SmiField> smi_process_fields() {
  const auto field = [](SmiFieldInfo info, Unit unit, Reading (*read)(const SmiSubject&)) {
    return SmiField{std::move(info), unit, SmiStyle::Plain, {}, read};
  };
  return {field({{"pid"}, "The process's id, as the driver sees it."}, Unit::Label,
                [](const SmiSubject& row) { return row.process ? row.process->pid : Reading{}; }),
          field({{"process_name", "name"}, "The process's program."}, Unit::Label,
                [](const SmiSubject& row) {
                  return row.process && row.process->name ? *row.process->name : Reading{};
                }),
          field({{"used_gpu_memory", "used_memory"}, "The memory that the process holds."},
                Unit::Bytes, [](const SmiSubject& row) -> Reading {
                  if (!row.process || !row.process->used_gpu_memory) return {};
                  return static_cast<std::int64_t>(*row.process->used_gpu_memory);
                })};
}

std::vector<SmiField> smi_page_fields() {
  const auto field = [](SmiFieldInfo info, SmiStyle style, Reading (*read)(const SmiSubject&)) {
    return SmiField{std::move(info), Unit::Label, style, {}, read};
  };
  return {field({{"retired_pages.address"}, "The page's address."}, SmiStyle::Plain,
                [](const SmiSubject& row) {
                  return row.page ? fmt::format("0x{:016x}", row.page->address) : Reading{};
                }),
          field({{"retired_pages.timestamp"}, "When it was retired, in seconds since 1970."},
                SmiStyle::Plain,
                [](const SmiSubject& row) {
                  return row.page ? static_cast<std::int64_t>(row.page->timestamp) : Reading{};
                }),
          field({{"retired_pages.cause"}, "'Single Bit ECC' or 'Double Bit ECC'."}, SmiStyle::Plain,
                [](const SmiSubject& row) -> Reading {
                  if (row.gpu.error) return {};
                  return row.is_uncorrected_cause ? "Double Bit ECC" : "Single Bit ECC";
                })};
}

std::vector<SmiField> smi_fields_of(SmiTable table) {
  if (table == SmiTable::Gpu) return smi_gpu_fields();
  std::vector<SmiField> fields;
  // The other tables name the GPU under what are aliases in the first.
  for (const char* name : {"timestamp", "gpu_name", "gpu_bus_id", "gpu_serial", "gpu_uuid"}) {
    fields.push_back(*std::ranges::find(smi_gpu_fields(), name,
                                        [](const SmiField& field) { return field.names.back(); }));
    fields.back().names = {name};
  }
  const auto add = [&](const auto& more) { fields.insert(fields.end(), more.begin(), more.end()); };
  if (table == SmiTable::ComputeApps) add(smi_process_fields());
  if (table == SmiTable::RetiredPages) add(smi_page_fields());
  if (table == SmiTable::RemappedRows) {
    std::ranges::copy_if(smi_gpu_fields(), std::back_inserter(fields), [](const SmiField& field) {
      return field.names.front().starts_with("remapped_rows.");
    });
  }
  return fields;
}

SmiField find_smi_field(const std::string& name, std::span<const SmiField> known, SmiTable table) {
  for (const SmiField& field : known) {
    if (std::ranges::count(field.names, name) > 0) return field;
  }
  for (const QueryInfo& info : queries()) {
    if (table == SmiTable::Gpu && info.name == name) {
      return {{{name}, info.description}, Unit::Label, SmiStyle::Plain, info.query};
    }
  }
  detail::fail<ValueError>("'{}' is not a field to query; `cupola query --fields` lists them",
                           printable(name));
}

std::string_view smi_unit(Unit unit) {
  switch (unit) {
    case Unit::Bytes: return "MiB";
    case Unit::Percent: return "%";
    case Unit::Megahertz: return "MHz";
    case Unit::Milliwatts: return "W";
    case Unit::Milliseconds: return "ms";
    case Unit::Nanoseconds: return "us";
    default: return "";
  }
}

std::string smi_number(const SmiField& field, std::int64_t number) {
  const auto hex = [number](int digits) {
    return fmt::format("0x{:0{}X}", static_cast<std::uint64_t>(number), digits);
  };
  switch (field.style) {
    case SmiStyle::Active: return number != 0 ? "Active" : "Not Active";
    case SmiStyle::Enabled: return number != 0 ? "Enabled" : "Disabled";
    case SmiStyle::Supported: return number != 0 ? "Supported" : "Not Supported";
    case SmiStyle::Valid: return number != 0 ? "valid" : "invalid";
    case SmiStyle::YesNo: return number != 0 ? "Yes" : "No";
    case SmiStyle::Pstate: return fmt::format("P{}", number);
    case SmiStyle::Hex1: return hex(1);
    case SmiStyle::Hex2: return hex(2);
    case SmiStyle::Hex4: return hex(4);
    case SmiStyle::Hex8: return hex(8);
    case SmiStyle::Hex16: return hex(16);
    case SmiStyle::Plain:
    case SmiStyle::Bare:
    case SmiStyle::Deprecated: break;
  }
  switch (field.unit) {
    case Unit::Bytes: return std::to_string(to_mebibytes(number));
    case Unit::Milliwatts: return fmt::format("{:.2f}", static_cast<double>(number) / 1000);
    case Unit::Nanoseconds: return std::to_string(number / 1000);
    default: return std::to_string(number);
  }
}

std::string smi_cell(const SmiField& field, const SmiSubject& row, bool with_unit) {
  const auto failed = [](Status status) {
    return fmt::format("[{}]", detail::status_text(status));
  };
  if (field.style == SmiStyle::Deprecated) return failed(Status::Deprecated);
  const Reading reading = field.query ? row.gpu[*field.query] : field.read(row);
  if (const auto* text = std::get_if<std::string>(&reading)) return *text;
  if (const auto* truth = std::get_if<bool>(&reading)) return smi_number(field, *truth);
  if (const auto* number = std::get_if<std::int64_t>(&reading)) {
    const std::string_view unit = with_unit ? smi_unit(field.unit) : "";
    return fmt::format("{}{}{}", smi_number(field, *number), unit.empty() ? "" : " ", unit);
  }
  if (row.gpu.error) return failed(row.gpu.error->status());
  if (field.query && row.gpu.failures.contains(*field.query)) {
    return failed(row.gpu.failures.at(*field.query));
  }
  return field.style == SmiStyle::Bare ? "N/A" : "[N/A]";
}

/// A cause with no page has one row all the same, as in nvidia-smi.
template <class Add>
void add_retired_pages(const DeviceSnapshot& gpu, std::span<const RetiredPage> pages, Add add) {
  for (const bool is_uncorrected : {false, true}) {
    for (const RetiredPage& page : pages) {
      if (page.had_uncorrected_error == is_uncorrected) add({gpu, nullptr, &page, is_uncorrected});
    }
    if (std::ranges::count(pages, is_uncorrected, &RetiredPage::had_uncorrected_error) == 0) {
      add({gpu, nullptr, nullptr, is_uncorrected});
    }
  }
}

}  // namespace

SmiTable smi_table(std::string_view name) {
  static constexpr std::array<std::string_view, 4> kNames{"gpu", "compute-apps", "remapped-rows",
                                                          "retired-pages"};
  const auto* found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<SmiTable>(found - kNames.begin());
  detail::fail<ValueError>("'{}' is not a table: choose from {}", printable(name),
                           detail::join(kNames));
}

std::vector<SmiFieldInfo> smi_fields(SmiTable table) {
  const std::vector<SmiField> fields = smi_fields_of(table);
  return {fields.begin(), fields.end()};
}

SmiQuery::SmiQuery(std::string_view fields, SmiTable table, bool with_units)
    : table_(table), with_units_(with_units) {
  const std::vector<SmiField> known = smi_fields_of(table);
  auto chosen = std::make_shared<std::vector<SmiField>>();
  for (const std::string& name : split_list(fields)) {
    if (name.empty()) continue;
    chosen->push_back(find_smi_field(name, known, table));
    names_.push_back(name);
  }
  if (chosen->empty())
    throw ValueError("name a field to query; `cupola query --fields` lists them");
  fields_ = std::move(chosen);
}

std::vector<std::string> SmiQuery::headings() const {
  std::vector<std::string> headings;
  for (const SmiField& field : *fields_) {
    const std::string_view unit = smi_unit(field.unit);
    headings.push_back(field.names.front() + (unit.empty() ? "" : fmt::format(" [{}]", unit)));
  }
  return headings;
}

SmiSample SmiQuery::read(const std::optional<std::vector<int>>& indices) const {
  SnapshotOptions wanted{std::vector<Query>{}, indices, table_ == SmiTable::ComputeApps};
  for (const SmiField& field : *fields_) {
    if (!field.query || field.style == SmiStyle::Deprecated) continue;
    if (std::ranges::count(*wanted.queries, *field.query) == 0) {
      wanted.queries->push_back(*field.query);
    }
  }
  SmiSample sample;
  const auto add = [&](const SmiSubject& row) {
    auto& cells = sample.rows.emplace_back();
    for (const SmiField& field : *fields_) cells.push_back(smi_cell(field, row, with_units_));
  };
  Snapshot taken = snapshot(wanted);
  for (DeviceSnapshot& gpu : taken.devices) {
    std::optional<std::vector<RetiredPage>> pages;
    try {
      if (table_ == SmiTable::RetiredPages && !gpu.error)
        pages = Device{*gpu.index}.retired_pages();
    } catch (const NvmlError& error) {
      gpu.error = error;
    }
    if (gpu.error) {
      sample.errors.push_back(*gpu.error);
      if (!gpu.error->is_denial()) add({gpu});
    } else if (table_ == SmiTable::RetiredPages) {
      add_retired_pages(gpu, pages.value_or(std::vector<RetiredPage>{}), add);
    } else if (table_ != SmiTable::ComputeApps) {
      add({gpu});
    } else if (gpu.processes) {
      for (const ProcessSnapshot& process : *gpu.processes) {
        if (process.is_compute) add({gpu, &process});
      }
    }
  }
  sample.exit_status = smi_exit_status(sample.errors, taken.devices.size());
  return sample;
}

std::vector<std::string> split_list(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(separator, start), list.size());
    std::string_view item = list.substr(start, end - start);
    while (item.starts_with(' ')) item.remove_prefix(1);
    while (item.ends_with(' ')) item.remove_suffix(1);
    items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

std::string csv_line(std::span<const std::string> cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += ", ";
    const std::string safe = printable(cell);
    const bool is_quoted = safe.find_first_of(",\"") != safe.npos || safe.starts_with(' ');
    line.append(is_quoted, '"');
    for (const char letter : safe) line.append(letter == '"' ? 2 : 1, letter);
    line.append(is_quoted, '"');
  }
  return line + '\n';
}

int smi_exit_status(Status status) {
  using enum Status;
  constexpr int kOtherFailure = 255;
  switch (status) {
    case InvalidArgument:
    case NotSupported:
    case NoPermission:
    case NotFound:
    case InsufficientPower:
    case DriverNotLoaded:
    case LibraryNotFound:
    case FunctionNotFound:
    case CorruptedInforom:
    case GpuIsLost:
    case LibRmVersionMismatch: return static_cast<int>(status);
    case OperatingSystem: return static_cast<int>(NoPermission);
    case GpuNotFound: return static_cast<int>(NotFound);
    case IrqIssue: return 10;  // The one whose number is not NVML's.
    default: return kOtherFailure;
  }
}

int smi_exit_status(std::span<const NvmlError> errors, std::size_t gpus) {
  if (gpus == 0) return smi_exit_status(Status::NotFound);
  const auto fault = std::ranges::find(errors, false, &NvmlError::is_denial);
  if (fault != errors.end()) return smi_exit_status(fault->status());
  return errors.size() == gpus ? smi_exit_status(Status::NoPermission) : 0;
}

}  // namespace cupola::system
