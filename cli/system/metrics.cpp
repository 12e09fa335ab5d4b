#include <fmt/core.h>
#include <cupola/core/file.hpp>
#include <cupola/core/text.hpp>
#include <cupola/system/driver.hpp>

#include "commands.hpp"
#include "system/monitoring.hpp"

namespace cupola::cli {
namespace {

using system::DeviceSnapshot;
using system::Unit;

struct MetricsOptions {
  std::optional<std::string> output, ids;
};

/// How one of NVML's units becomes one of Prometheus's base units.
struct BaseUnit {
  std::string_view old_suffix, suffix;
  double times = 1, over = 1;
};

BaseUnit base_unit(Unit unit) {
  switch (unit) {
    case Unit::Events: return {"", "_total"};
    case Unit::Bytes: return {"", "_bytes"};
    case Unit::Percent: return {"", "_ratio", 1, 100};
    case Unit::Celsius: return {"", "_celsius"};
    case Unit::Megahertz: return {"_mhz", "_hertz", 1e6};
    case Unit::Milliwatts: return {"_mw", "_watts", 1, 1000};
    case Unit::Millijoules: return {"_mj", "_joules_total", 1, 1000};
    case Unit::KilobytesPerSecond: return {"", "_bytes_per_second", 1000};
    default: return {};
  }
}

/// With the comma before it; nothing for a missing value.
std::string label(std::string_view name, const std::optional<std::string>& value) {
  if (!value) return {};
  std::string text = fmt::format(",{}=\"", name);
  for (const char letter : printable(*value)) {
    if (letter == '\\' || letter == '"') text += '\\';
    text += letter;
  }
  return text + '"';
}

/// Prometheus's text format. A family with no samples is left out.
class Exposition {
 public:
  void start_family(std::string_view name, std::string_view help) {
    name_ = fmt::format("cupola_gpu_{}", name);
    heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                           name.ends_with("_total") ? "counter" : "gauge");
  }

  void add(const DeviceSnapshot& gpu, double value, std::string_view labels = {}) {
    add_unnamed(gpu, value, label("uuid", gpu.uuid).append(labels));
  }

  /// Without the UUID, which a lost GPU does not give.
  void add_unnamed(const DeviceSnapshot& gpu, double value, std::string_view labels = {}) {
    text_ += fmt::format("{}{}{{gpu=\"{}\"{}}} {}\n", heading_, name_, *gpu.index, labels, value);
    heading_.clear();
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_, name_, heading_;
};

using Gpus = std::vector<DeviceSnapshot>;

void expose_query(Exposition& metrics, const Gpus& gpus, const system::QueryInfo& info) {
  const BaseUnit unit = base_unit(info.unit);
  std::string_view name = info.name;
  name.remove_suffix(unit.old_suffix.size());
  if (name == "gpu_utilization" || name == "gpu_temperature")
    name.remove_prefix(name.find('_') + 1);
  metrics.start_family(fmt::format("{}{}", name, unit.suffix), info.description);
  for (const DeviceSnapshot& gpu : gpus) {
    const system::Reading reading = gpu[info.query];
    if (const auto* truth = std::get_if<bool>(&reading)) metrics.add(gpu, *truth);
    if (const auto* number = std::get_if<std::int64_t>(&reading)) {
      metrics.add(gpu, static_cast<double>(*number) * unit.times / unit.over);
    }
  }
}

void expose_clock_events(Exposition& metrics, const Gpus& gpus) {
  metrics.start_family("clock_event_active", "Whether this reason holds the clocks down.");
  for (const DeviceSnapshot& gpu : gpus) {
    for (const auto& [reason, bit] : system::enumerators<system::ClocksEventReasons>()) {
      if (!gpu.clock_event_mask || bit == 0) continue;
      metrics.add(gpu, (*gpu.clock_event_mask & bit) != 0, label("reason", reason));
    }
  }
}

void expose_processes(Exposition& metrics, const Gpus& gpus) {
  metrics.start_family("process_memory_bytes", "The memory that a process holds on a GPU.");
  for (const DeviceSnapshot& gpu : gpus) {
    if (!gpu.processes) continue;
    // A pid can be listed twice, and one repeated series would spoil the whole file.
    std::map<std::string, std::uint64_t> bytes_by_labels;
    for (const system::ProcessSnapshot& process : *gpu.processes) {
      if (!process.used_gpu_memory) continue;
      bytes_by_labels[label("pid", std::to_string(process.pid)) + label("process", process.name)] +=
          *process.used_gpu_memory;
    }
    for (const auto& [labels, bytes] : bytes_by_labels) {
      metrics.add(gpu, static_cast<double>(bytes), labels);
    }
  }
}

std::string exposition_of(const Gpus& gpus) {
  Exposition metrics;
  metrics.start_family("up", "Whether the GPU could be read.");
  for (const DeviceSnapshot& gpu : gpus) metrics.add_unnamed(gpu, !gpu.error);

  metrics.start_family("info", "What the GPU is.");
  const std::string driver = label("driver_version", system::kernel_mode_driver_version());
  for (const DeviceSnapshot& gpu : gpus) {
    if (gpu.error) continue;
    metrics.add(gpu, 1,
                label("name", gpu.name) + label("pci_bus_id", gpu.pci_bus_id) +
                    label("vbios_version", gpu.vbios_version) + driver);
  }
  for (const system::QueryInfo& info : system::queries()) {
    if (info.unit != Unit::Label) expose_query(metrics, gpus, info);
  }
  expose_clock_events(metrics, gpus);
  expose_processes(metrics, gpus);
  return metrics.text();
}

int write_metrics(const MetricsOptions& options) {
  const system::Snapshot snapshot = system::snapshot({.indices = select_gpus(options.ids)});
  const std::string text = exposition_of(snapshot.devices);
  if (options.output) {
    write_file(*options.output, text);
  } else {
    fmt::print("{}", text);
  }
  for (const DeviceSnapshot& gpu : snapshot.devices) {
    if (gpu.error) fmt::print(stderr, "cupola: {}\n", gpu.error->what());
  }
  return exit_status(snapshot);
}

}  // namespace

void add_metrics(const Command& cupola) {
  const auto options = std::make_shared<MetricsOptions>();
  cupola.subcommand("metrics", "Print readings in Prometheus's text format")
      .option("-o,--output", options->output, "Replace this file in one step, for node_exporter")
      .option("-i,--id", options->ids, kIdHelp)
      .footer("Exits with 15 if a GPU cannot be reached; the rest are still written.")
      .run(options, write_metrics);
}

}  // namespace cupola::cli
