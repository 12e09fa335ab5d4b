// Cupola's own metrics, in Prometheus's base units.

#include "system/monitoring/metrics.hpp"

#include <set>

#include <fmt/core.h>
#include <cupola/core/text.hpp>

namespace cupola::detail {
namespace {

/// How one of NVML's units becomes a base unit.
struct BaseUnit {
  std::string_view old_suffix, suffix;
  double times = 1, over = 1;
};

BaseUnit base_unit(system::Unit unit) {
  using enum system::Unit;
  switch (unit) {
    case Events: return {"", "_total"};
    case Bytes: return {"", "_bytes"};
    case Percent: return {"", "_ratio", 1, 100};
    case Celsius: return {"", "_celsius"};
    case Megahertz: return {"_mhz", "_hertz", 1e6};
    case Milliwatts: return {"_mw", "_watts", 1, 1000};
    case Millijoules: return {"_mj", "_joules_total", 1, 1000};
    case KilobytesPerSecond: return {"", "_bytes_per_second", 1000};
    case Milliseconds: return {"_ms", "_seconds", 1, 1000};
    case Nanoseconds: return {"_ns", "_seconds_total", 1, 1e9};
    case Label:
    case Number: break;
  }
  return {};
}

std::string number_label(std::string_view name, std::optional<std::uint64_t> number) {
  return number ? metric_label(name, std::to_string(*number)) : "";
}

std::string mig_labels(const MigReading& mig) {
  return metric_label("mig_uuid", mig.uuid) + metric_label("profile", mig.profile) +
         number_label("gpu_instance_id", mig.gpu_instance_id) +
         number_label("compute_instance_id", mig.compute_instance_id);
}

class CupolaMetrics {
 public:
  explicit CupolaMetrics(std::span<const GpuReading> gpus) : gpus_(gpus) {}

  std::string write(std::span<const system::Health> health) && {
    identity();
    verdicts(health);
    xids();
    for (const system::QueryInfo& info : system::queries()) {
      if (info.unit != system::Unit::Label) query(info);
    }
    clock_events();
    nvlinks();
    mig_devices();
    activity();
    processes();
    return text_.take();
  }

 private:
  /// Calls `add_samples` with each GPU.
  template <class AddSamples>
  void family(std::string_view name, std::string_view help, AddSamples add_samples) {
    text_.start_family(fmt::format("cupola_gpu_{}", name), help, name.ends_with("_total"));
    for (const GpuReading& gpu : gpus_) add_samples(gpu);
  }

  /// A GPU that has never answered has an empty UUID.
  void add(const GpuReading& gpu, std::optional<double> value, std::string_view labels = {}) {
    if (value) text_.add(gpu, metric_label("uuid", gpu.uuid.value_or("")).append(labels), *value);
  }

  void identity() {
    family("up", "Whether the GPU could be read.", [&](auto& gpu) { add(gpu, !gpu.error); });
    family("info", "What the GPU is.", [&](const GpuReading& gpu) {
      if (gpu.error) return;
      add(gpu, 1,
          metric_label("name", gpu.name) + metric_label("pci_bus_id", gpu.pci_bus_id) +
              metric_label("vbios_version", gpu.vbios_version) +
              metric_label("driver_version", gpu.driver_version));
    });
  }

  void verdicts(std::span<const system::Health> health) {
    const auto health_of = [&](const GpuReading& gpu) -> auto& { return health[&gpu - &gpus_[0]]; };
    family("health", "The verdict: 0 is healthy, 1 unknown, 2 a warning and 3 critical.",
           [&](const GpuReading& gpu) { add(gpu, static_cast<int>(health_of(gpu).verdict)); });
    family("health_finding", "1 for each check that finds a fault.", [&](const GpuReading& gpu) {
      std::set<std::string> labels;
      for (const system::Finding& finding : health_of(gpu).findings) {
        labels.insert(metric_label("check", finding.check) +
                      metric_label("verdict", std::string{name_of(finding.verdict)}));
      }
      for (const std::string& each : labels) add(gpu, 1, each);
    });
    family("recovery_action", "1 for the action that the driver asks for after a fault.",
           [&](const GpuReading& gpu) {
             if (gpu.recovery_action) add(gpu, 1, metric_label("action", gpu.recovery_action));
           });
  }

  void xids() {
    family("xid_errors_total", "Xid errors since monitoring began.", [&](const GpuReading& gpu) {
      if (!gpu.xids) return;
      auto counts = *gpu.xids;
      // Prometheus sees no increase in a series that starts at 1.
      for (const std::uint64_t xid : critical_xids()) counts[xid];
      for (const auto& [xid, record] : counts) add(gpu, record.count, number_label("xid", xid));
    });
  }

  void query(const system::QueryInfo& info) {
    const BaseUnit unit = base_unit(info.unit);
    std::string_view name = info.name;
    name.remove_suffix(unit.old_suffix.size());
    if (name.starts_with("gpu_") && info.query != system::Query::gpu_max_pcie_generation) {
      name.remove_prefix(name.find('_') + 1);
    }
    family(fmt::format("{}{}", name, unit.suffix), info.description, [&](const GpuReading& gpu) {
      if (const auto value = metric_value(gpu[info.query]))
        add(gpu, *value * unit.times / unit.over);
    });
  }

  void clock_events() {
    family("clock_event_active", "Whether this reason holds the clocks down.", [&](auto& gpu) {
      for (const auto& [reason, bit] : system::enumerators<system::ClocksEventReasons>()) {
        if (!gpu.clock_event_mask || bit == 0) continue;
        add(gpu, (*gpu.clock_event_mask & bit) != 0, metric_label("reason", reason));
      }
    });
  }

  void nvlinks() {
    using Link = system::NvlinkStatus;
    const auto each_link = [&](const char* name, const char* help, auto Link::* member) {
      family(name, help, [&](const GpuReading& gpu) {
        for (const Link& link : gpu.nvlinks)
          add(gpu, link.*member, number_label("link", link.link));
      });
    };
    each_link("nvlink_up", "Whether the NVLink is up.", &Link::is_up);
    each_link("nvlink_tx_bytes_total", "Data sent over the NVLink.", &Link::sent_bytes);
    each_link("nvlink_rx_bytes_total", "Data received over the NVLink.", &Link::received_bytes);
    each_link("nvlink_replays_total", "Packets that the NVLink sent again.", &Link::replays);
    each_link("nvlink_crc_errors_total", "Damaged packets on the NVLink.", &Link::crc_errors);
    each_link("nvlink_recoveries_total", "Times that the NVLink was retrained.", &Link::recoveries);
    each_link("nvlink_failed_recoveries_total", "Times that retraining the NVLink failed.",
              &Link::failed_recoveries);
  }

  void mig_devices() {
    family("mig_info", "1 for each MIG device.", [&](const GpuReading& gpu) {
      for (const MigReading& mig : gpu.mig_devices) add(gpu, 1, mig_labels(mig));
    });
    using Memory = system::MemoryInfo;
    const auto memory = [&](const char* name, const char* help, std::uint64_t Memory::* member) {
      family(name, help, [&](const GpuReading& gpu) {
        for (const MigReading& mig : gpu.mig_devices) {
          if (mig.memory) add(gpu, (*mig.memory).*member, mig_labels(mig));
        }
      });
    };
    memory("mig_memory_total_bytes", "The memory of the MIG device's GPU instance.",
           &Memory::total);
    memory("mig_memory_used_bytes", "Allocated memory in that GPU instance.", &Memory::used);
    memory("mig_memory_free_bytes", "Free memory in that GPU instance.", &Memory::free);
  }

  void activity() {
    for (std::size_t i = 0; i < std::size(kGpmMetrics); ++i) {
      family(kGpmMetrics[i].name, kGpmMetrics[i].help, [&](const GpuReading& gpu) {
        add(gpu, gpu.activity[i]);
        for (const MigReading& mig : gpu.mig_devices) add(gpu, mig.activity[i], mig_labels(mig));
      });
    }
  }

  void processes() {
    family("process_memory_bytes", "The memory that a process holds on a GPU.", [&](auto& gpu) {
      if (!gpu.processes) return;
      // A pid can be listed twice, and one repeated series would spoil the whole scrape.
      std::map<std::string, std::uint64_t> bytes_by_labels;
      for (const system::ProcessSnapshot& process : *gpu.processes) {
        if (!process.used_gpu_memory) continue;
        bytes_by_labels[number_label("pid", process.pid) + metric_label("process", process.name) +
                        number_label("gpu_instance_id", process.gpu_instance_id)] +=
            *process.used_gpu_memory;
      }
      for (const auto& [labels, bytes] : bytes_by_labels) add(gpu, bytes, labels);
    });
  }

  std::span<const GpuReading> gpus_;
  Exposition text_;
};

}  // namespace

std::string metric_label(std::string_view name, const std::optional<std::string>& value) {
  if (!value) return {};
  std::string text = fmt::format(",{}=\"", name);
  for (const char letter : printable(*value)) {
    if (letter == '\\' || letter == '"') text += '\\';
    text += letter;
  }
  return text + '"';
}

void Exposition::start_family(std::string name, std::string_view help, bool is_counter) {
  name_ = std::move(name);
  heading_ = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         is_counter ? "counter" : "gauge");
}

void Exposition::add(const GpuReading& gpu, std::string_view labels, double value) {
  text_ += fmt::format("{}{}{{gpu=\"{}\"{}}} {}\n", heading_, name_, *gpu.index, labels, value);
  heading_.clear();
}

std::optional<double> metric_value(const system::Reading& reading) {
  if (const auto* truth = std::get_if<bool>(&reading)) return *truth;
  if (const auto* number = std::get_if<std::int64_t>(&reading)) return *number;
  return std::nullopt;
}

std::string cupola_metrics(std::span<const GpuReading> gpus,
                           std::span<const system::Health> health) {
  return CupolaMetrics{gpus}.write(health);
}

}  // namespace cupola::detail
