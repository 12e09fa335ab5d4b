#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <cupola/core/text.hpp>
#include <cupola/system/driver.hpp>

#include "commands.hpp"
#include "system/monitoring.hpp"
#include "system/smi_fields.hpp"

namespace cupola::cli {
namespace {

struct QueryOptions {
  std::optional<std::string> gpu_fields, process_fields, ids;
  std::string format = "csv";
  std::optional<double> loop_seconds, loop_ms;
  std::optional<int> count;
  bool lists_fields = false;
};

struct CsvLayout {
  std::vector<Field> fields;
  bool is_of_processes = false;
  bool has_header = true;
  bool has_units = true;
};

CsvLayout read_layout(const QueryOptions& options) {
  if (options.gpu_fields.has_value() == options.process_fields.has_value()) {
    throw ValueError("give one of --query-gpu=FIELDS and --query-compute-apps=FIELDS");
  }
  CsvLayout layout{.is_of_processes = options.process_fields.has_value()};
  for (const auto& name :
       split_list(layout.is_of_processes ? *options.process_fields : *options.gpu_fields)) {
    layout.fields.push_back(find_field(name, layout.is_of_processes));
  }
  for (const std::string& word : split_list(options.format)) {
    if (word == "noheader") {
      layout.has_header = false;
    } else if (word == "nounits") {
      layout.has_units = false;
    } else if (word != "csv") {
      throw ValueError(
          fmt::format("--format is csv[,noheader][,nounits], which has no '{}'", printable(word)));
    }
  }
  return layout;
}

std::string csv_cell(std::string_view text) {
  std::string safe = printable(text);
  if (safe.find_first_of(",\"") == safe.npos && !safe.starts_with(' ')) return safe;
  std::string quoted = "\"";
  for (const char letter : safe) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

void print_csv_row(const CsvLayout& layout, const std::function<std::string(const Field&)>& cell) {
  std::string line;
  for (const Field& field : layout.fields) {
    line += (&field == &layout.fields.front() ? "" : ", ") + csv_cell(cell(field));
  }
  fmt::print("{}\n", line);
}

/// One line's subject. `process` is null on a GPU's own line, and on a lost GPU's.
struct CsvSubject {
  const system::Snapshot& snapshot;
  const system::DeviceSnapshot& gpu;
  const system::ProcessSnapshot* process = nullptr;

  system::Reading read(const Field& field) const {
    switch (field.source) {
      case Source::Gpu: return gpu[field.query];
      case Source::Timestamp: return clock_text(snapshot.time, "%Y/%m/%d %T");
      case Source::DriverVersion: return system::kernel_mode_driver_version();
      case Source::Count: return system::Device::count();
      case Source::Pid:
        if (process) return process->pid;
        break;
      case Source::ProcessName:
        if (process && process->name) return *process->name;
        break;
      case Source::ProcessMemory:
        if (process && process->used_gpu_memory) {
          return static_cast<std::int64_t>(*process->used_gpu_memory);
        }
    }
    return {};
  }

  void print(const CsvLayout& layout) const {
    print_csv_row(layout, [&](const Field& field) {
      const system::Reading reading = read(field);
      if (std::holds_alternative<std::monostate>(reading)) {
        if (gpu.error) return std::string{failure_text(gpu.error->status())};
        if (field.source == Source::Gpu && gpu.failures.contains(field.query)) {
          return std::string{failure_text(gpu.failures.at(field.query))};
        }
      }
      return field.format(reading, layout.has_units);
    });
  }
};

void print_csv_rows(const CsvLayout& layout, const system::Snapshot& snapshot) {
  for (const system::DeviceSnapshot& gpu : snapshot.devices) {
    if (gpu.error) fmt::print(stderr, "cupola: {}\n", gpu.error->what());
    if (!layout.is_of_processes || gpu.error) {
      CsvSubject{snapshot, gpu}.print(layout);
    } else if (gpu.processes) {
      for (const auto& process : *gpu.processes) CsvSubject{snapshot, gpu, &process}.print(layout);
    }
  }
}

int run_query(const QueryOptions& options) {
  if (options.lists_fields) {
    fmt::print("{}", describe_fields());
    return 0;
  }
  CsvLayout layout;
  try {
    layout = read_layout(options);
  } catch (const ValueError& error) {
    fmt::print(stderr, "cupola: {}\n", error.what());
    return kExitUsage;
  }

  system::SnapshotOptions wanted{std::vector<system::Query>{}, select_gpus(options.ids),
                                 layout.is_of_processes};
  for (const Field& field : layout.fields) {
    if (field.source == Source::Gpu && std::ranges::count(*wanted.queries, field.query) == 0) {
      wanted.queries->push_back(field.query);
    }
  }
  const auto seconds = options.loop_ms ? *options.loop_ms / 1000 : options.loop_seconds;
  return repeat(to_duration(seconds.value_or(0), "--loop"), seconds ? options.count : 1, [&] {
    const system::Snapshot snapshot = system::snapshot(wanted);
    if (std::exchange(layout.has_header, false)) print_csv_row(layout, &Field::heading);
    print_csv_rows(layout, snapshot);
    return exit_status(snapshot);
  });
}

}  // namespace

void add_query(const Command& cupola) {
  const auto options = std::make_shared<QueryOptions>();
  cupola.subcommand("query", "Print readings as CSV, the way nvidia-smi does")
      .option("--query-gpu", options->gpu_fields,
              "Fields, with commas between: a line for each GPU")
      .option("--query-compute-apps", options->process_fields, "Likewise, a line for each process")
      .option("--format", options->format, "csv[,noheader][,nounits]")
      .option("-i,--id", options->ids, kIdHelp)
      .option("-l,--loop", options->loop_seconds, "Repeat, with this many seconds between samples")
      .option("--loop-ms", options->loop_ms, "The same in milliseconds")
      .option("--count", options->count, "When repeating, stop after this many samples")
      .flag("--fields", options->lists_fields, "List the fields")
      .footer(
          "Example: cupola query --query-gpu=name,memory.used --format=csv,noheader\n"
          "Exits with 15 if a GPU cannot be reached.")
      .run(options, run_query);
}

}  // namespace cupola::cli
