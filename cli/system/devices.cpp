#include <unistd.h>

#include <algorithm>
#include <deque>

#include <cupola/core/text.hpp>
#include <cupola/system/driver.hpp>

#include "commands.hpp"
#include "json.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

using system::DeviceSnapshot;
using system::Query;

struct DevicesOptions {
  bool json = false;
  bool watch = false;
  double interval = 1;
  std::optional<int> count;
  std::optional<std::string> ids;
};

/// A row with fewer cells than the header ends in one that runs on across the rest.
using TableRow = std::vector<std::string>;

std::size_t text_width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// `alignments` has a '<' or a '>' for each column.
void append_table(std::vector<std::string>& lines, const std::vector<TableRow>& rows,
                  std::string_view alignments) {
  const std::size_t columns = rows.front().size();
  const auto aligned = [&](const TableRow& row) { return row.size() - (row.size() < columns); };
  std::vector<std::size_t> widths(columns);
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i < aligned(row); ++i)
      widths[i] = std::max(widths[i], text_width(row[i]));
  }
  for (const TableRow& row : rows) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(i < aligned(row) ? widths[i] - text_width(row[i]) : 0, ' ');
      line += (alignments[i] == '>' ? padding + row[i] : row[i] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
}

/// The last few percentages, as bars. A blank is a missing reading.
class Sparkline {
 public:
  void add(std::optional<std::uint64_t> percent) {
    static constexpr const char* kBars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    bars_.pop_front();
    bars_.push_back(percent ? kBars[std::min<std::uint64_t>(*percent * 8 / 100, 7)] : " ");
  }

  std::string text() const {
    std::string all;
    for (const char* bar : bars_) all += bar;
    return all;
  }

 private:
  static constexpr std::size_t kSamples = 16;
  std::deque<const char*> bars_ = std::deque<const char*>(kSamples, " ");
};

struct History {
  Sparkline load, memory;

  void add(const DeviceSnapshot& gpu) {
    const bool has_memory = gpu.memory_used && gpu.memory_total.value_or(0) > 0;
    load.add(gpu.gpu_utilization);
    memory.add(has_memory ? std::optional(*gpu.memory_used * 100 / *gpu.memory_total)
                          : std::nullopt);
  }
};

/// Rounded to the nearest `scale`.
template <class T>
std::string amount(const std::optional<T>& value, std::string_view unit, T scale = 1) {
  return value ? fmt::format("{}{}", (*value + scale / 2) / scale, unit) : kNotAvailable;
}

std::string mebibytes(std::optional<std::uint64_t> bytes, std::string_view unit = " MiB") {
  return bytes ? fmt::format("{}{}", system::to_mebibytes(*bytes), unit) : kNotAvailable;
}

std::string text_cell(const std::optional<std::string>& text) {
  return text ? printable(*text) : kNotAvailable;
}

TableRow gpu_row(const DeviceSnapshot& gpu) {
  const std::string index = std::to_string(*gpu.index);
  if (gpu.error) return {index, "ERROR: " + printable(gpu.error->what())};
  return {index,
          text_cell(gpu.name),
          text_cell(gpu.pci_bus_id),
          amount(gpu.gpu_utilization, "%"),
          mebibytes(gpu.memory_used, "") + " / " + mebibytes(gpu.memory_total),
          amount(gpu.gpu_temperature, " C"),
          amount(gpu.power_usage_mw, "", 1000) + " / " +
              amount(gpu.enforced_power_limit_mw, " W", 1000)};
}

/// With `histories`, adds this sample to them and shows them.
std::vector<std::string> draw(const system::Snapshot& snapshot, std::map<int, History>* histories) {
  std::vector<TableRow> gpus{{"GPU", "Name", "Bus id", "Load", "Memory", "Temp", "Power"}};
  std::vector<TableRow> processes{{"GPU", "PID", "Type", "Memory", "Process"}};
  std::vector<TableRow> trends{{"GPU", "Recent load", "Recent memory"}};
  for (const DeviceSnapshot& gpu : snapshot.devices) {
    const std::string index = gpus.emplace_back(gpu_row(gpu)).front();
    if (histories) {
      History& history = (*histories)[*gpu.index];
      history.add(gpu);
      trends.push_back({index, history.load.text(), history.memory.text()});
    }
    if (!gpu.processes) {
      if (!gpu.error)
        processes.push_back({index, kNotAvailable, kNotAvailable, kNotAvailable, kNotAvailable});
      continue;
    }
    for (const system::ProcessSnapshot& process : *gpu.processes) {
      processes.push_back({index, std::to_string(process.pid), process.type(),
                           mebibytes(process.used_gpu_memory), text_cell(process.name)});
    }
  }

  const auto [major, minor] = system::user_mode_driver_version();
  std::vector<std::string> lines{
      fmt::format("Driver {}, CUDA {}.{}", printable(system::kernel_mode_driver_version()), major,
                  minor),
      ""};
  append_table(lines, gpus, "><<>>>>");
  lines.emplace_back();
  if (histories) {
    lines.front() += ", " + clock_text(snapshot.time, "%T");
    append_table(lines, trends, "><<");
    lines.emplace_back();
  }
  if (processes.size() == 1) {
    lines.emplace_back("No processes");
  } else {
    append_table(lines, processes, ">><><");
  }
  return lines;
}

Json reading_json(const system::Reading& reading) {
  if (const auto* text = std::get_if<std::string>(&reading)) return *text;
  if (const auto* number = std::get_if<std::int64_t>(&reading)) return *number;
  if (const auto* truth = std::get_if<bool>(&reading)) return *truth;
  return nullptr;
}

Json gpu_json(const DeviceSnapshot& gpu) {
  Json entry;
  for (const system::QueryInfo& info : system::queries()) {
    if (info.cost == system::Cost::Quick)
      entry[std::string{info.name}] = reading_json(gpu[info.query]);
  }
  entry["error"] = gpu.error ? Json(gpu.error->what()) : Json{};
  Json& processes = entry["processes"];
  if (!gpu.processes) return entry;
  processes = Json::array();
  for (const system::ProcessSnapshot& process : *gpu.processes) {
    processes.push_back({{"pid", process.pid},
                         {"name", or_null(process.name)},
                         {"type", process.type()},
                         {"used_gpu_memory", or_null(process.used_gpu_memory)},
                         {"gpu_instance_id", or_null(process.gpu_instance_id)},
                         {"compute_instance_id", or_null(process.compute_instance_id)}});
  }
  return entry;
}

Json snapshot_json(const system::Snapshot& snapshot) {
  const auto [major, minor] = system::user_mode_driver_version();
  Json report{{"time", unix_seconds(snapshot.time)},
              {"driver_version", system::kernel_mode_driver_version()},
              {"cuda_version", fmt::format("{}.{}", major, minor)},
              {"devices", Json::array()}};
  for (const DeviceSnapshot& gpu : snapshot.devices) report["devices"].push_back(gpu_json(gpu));
  return report;
}

/// Over the last frame, clearing what is left of it; so an interrupt has nothing to undo.
void redraw(const std::vector<std::string>& lines, bool is_first) {
  std::string frame = is_first ? "\x1b[H\x1b[2J" : "\x1b[H";
  for (const std::string& line : lines) frame += line + "\x1b[K\n";
  fmt::print("{}\x1b[J", frame);
}

int show_devices(const DevicesOptions& options) {
  system::SnapshotOptions wanted{.indices = chosen_gpus(options.ids)};
  if (!options.json) {
    wanted.queries = {Query::name,
                      Query::pci_bus_id,
                      Query::gpu_utilization,
                      Query::memory_used,
                      Query::memory_total,
                      Query::gpu_temperature,
                      Query::power_usage_mw,
                      Query::enforced_power_limit_mw};
  }
  const bool is_live = options.watch && isatty(STDOUT_FILENO) != 0;
  std::map<int, History> histories;
  bool is_first = true;
  return repeat(
      to_duration(options.interval, "--interval"), options.watch ? options.count : 1, [&] {
        const system::Snapshot snapshot = system::snapshot(wanted);
        if (options.json) {
          print_json(snapshot_json(snapshot));
        } else if (const auto lines = draw(snapshot, options.watch ? &histories : nullptr);
                   is_live) {
          redraw(lines, is_first);
        } else {
          if (!is_first) fmt::print("\n");
          for (const std::string& line : lines) fmt::print("{}\n", line);
        }
        is_first = false;
        return exit_status(snapshot.devices);
      });
}

}  // namespace

void add_devices(const Command& cupola) {
  const auto options = std::make_shared<DevicesOptions>();
  cupola.subcommand("devices", "Show the GPUs and their processes")
      .option("-i,--id", options->ids, kIdHelp)
      .flag("--json", options->json, "Print every quick reading as JSON, one line for each sample")
      .flag("-w,--watch", options->watch, "Redraw, with a short history of load and memory")
      .option("--interval", options->interval, "With --watch: seconds between samples (1)")
      .option("--count", options->count, "With --watch: stop after this many samples")
      .footer("Exits with 15 if a GPU cannot be reached.")
      .run(options, show_devices);
}

}  // namespace cupola::cli
