// The default counters of NVIDIA's dcgm-exporter, with its names, units and labels.

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>

#include "core/process.hpp"
#include "system/monitoring/metrics.hpp"

namespace cupola::detail {
namespace {

struct DcgmCounter {
  const char* name;
  system::Query query;
  const char* unit = "";
  bool is_counter = false;
  double divisor = 1;
};

constexpr DcgmCounter kDcgmCounters[] = {
    {"SM_CLOCK", system::Query::sm_clock_mhz, " In MHz."},
    {"MEM_CLOCK", system::Query::memory_clock_mhz, " In MHz."},
    {"MEMORY_TEMP", system::Query::memory_temperature, " In degrees Celsius."},
    {"GPU_TEMP", system::Query::gpu_temperature, " In degrees Celsius."},
    {"POWER_USAGE", system::Query::power_usage_mw, " In watts.", false, 1000},
    {"TOTAL_ENERGY_CONSUMPTION", system::Query::energy_mj, " In millijoules.", true},
    {"PCIE_REPLAY_COUNTER", system::Query::pcie_replays, "", true},
    {"GPU_UTIL", system::Query::gpu_utilization, " In percent."},
    {"MEM_COPY_UTIL", system::Query::memory_utilization, " In percent."},
    {"ENC_UTIL", system::Query::encoder_utilization, " In percent."},
    {"DEC_UTIL", system::Query::decoder_utilization, " In percent."},
    {"UNCORRECTABLE_REMAPPED_ROWS", system::Query::uncorrected_remapped_rows, "", true},
    {"CORRECTABLE_REMAPPED_ROWS", system::Query::corrected_remapped_rows, "", true},
    {"ROW_REMAP_FAILURE", system::Query::has_row_remapping_failed},
};

/// What has a series of its own: a GPU, or under MIG each of its GPU instances.
struct DcgmEntity {
  const GpuReading& gpu;
  const MigReading* mig;
  std::string labels;
};

std::string dcgm_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return setting("NODE_NAME").value_or(name.data());  // In a pod, the host's name is the pod's.
}

std::vector<DcgmEntity> dcgm_entities(std::span<const GpuReading> gpus) {
  const std::string host = dcgm_host_name();
  std::vector<DcgmEntity> entities;
  for (const GpuReading& gpu : gpus) {
    const std::string labels =
        metric_label("UUID", gpu.uuid.value_or("")) + metric_label("pci_bus_id", gpu.pci_bus_id) +
        metric_label("device", "nvidia" + std::to_string(gpu.minor_number.value_or(*gpu.index))) +
        metric_label("modelName", gpu.name) +
        // dcgm-exporter has spelled it both ways.
        metric_label("Hostname", host) + metric_label("hostname", host) +
        metric_label("DCGM_FI_DRIVER_VERSION", gpu.driver_version);
    if (gpu.mig_devices.empty()) entities.push_back({gpu, nullptr, labels});
    std::set<unsigned> seen;
    for (const MigReading& mig : gpu.mig_devices) {
      if (!seen.insert(mig.gpu_instance_id).second) continue;
      // "1c.3g.40gb" is a part of the GPU instance "3g.40gb".
      const std::size_t part = mig.profile.find("c.");
      entities.push_back(
          {gpu, &mig,
           labels +
               metric_label("GPU_I_PROFILE",
                            mig.profile.substr(part == std::string::npos ? 0 : part + 2)) +
               metric_label("GPU_I_ID", std::to_string(mig.gpu_instance_id))});
    }
  }
  return entities;
}

void add_dcgm_xids(Exposition& text, std::span<const DcgmEntity> entities) {
  text.start_family("DCGM_FI_DEV_XID_ERRORS", "The number of the latest Xid error, or 0.", false);
  for (const auto& [gpu, mig, labels] : entities) {
    if (!gpu.xids) continue;
    const auto latest =
        std::ranges::max_element(*gpu.xids, {}, [](const auto& each) { return each.second.last; });
    const std::uint64_t xid = latest == gpu.xids->end() ? 0 : latest->first;
    const std::string meaning{xid == 0 ? "No Error" : system::describe_xid(xid).meaning};
    text.add(
        gpu,
        labels + metric_label("err_code", std::to_string(xid)) + metric_label("err_msg", meaning),
        xid);
  }
}

}  // namespace

std::string dcgm_metrics(std::span<const GpuReading> gpus) {
  const std::vector<DcgmEntity> entities = dcgm_entities(gpus);
  Exposition text;
  const auto family = [&](const std::string& name, std::string_view help, bool is_counter,
                          const std::function<std::optional<double>(const DcgmEntity&)>& read) {
    text.start_family(name, help, is_counter);
    for (const DcgmEntity& each : entities) {
      if (const auto value = each.gpu.error ? std::nullopt : read(each)) {
        text.add(each.gpu, each.labels, *value);
      }
    }
  };
  const std::string device = "DCGM_FI_DEV_";
  for (const DcgmCounter& counter : kDcgmCounters) {
    const std::string help{system::queries()[static_cast<int>(counter.query)].description};
    family(device + counter.name, help + counter.unit, counter.is_counter, [&](const auto& each) {
      const auto value = metric_value(each.gpu[counter.query]);
      return value ? *value / counter.divisor : value;
    });
  }
  const auto memory = [&](const char* name, const char* help, auto of_gpu, auto of_mig) {
    family(device + name, help, false, [&](const DcgmEntity& each) -> std::optional<double> {
      if (each.mig ? !each.mig->memory : !(each.gpu.*of_gpu)) return std::nullopt;
      return (each.mig ? (*each.mig->memory).*of_mig : *(each.gpu.*of_gpu)) >> 20;
    });
  };
  using Memory = system::MemoryInfo;
  memory("FB_FREE", "Free memory in MiB.", &GpuReading::memory_free, &Memory::free);
  memory("FB_USED", "Allocated memory in MiB.", &GpuReading::memory_used, &Memory::used);
  memory("FB_RESERVED", "The driver's memory in MiB.", &GpuReading::memory_reserved,
         &Memory::reserved);
  // dcgm-exporter declares this rate a counter, and its megabyte is 1000 KiB.
  family(
      device + "NVLINK_BANDWIDTH_TOTAL", "Megabytes a second over all NVLinks, both ways.", true,
      [](const DcgmEntity& each) { return std::floor(each.gpu.nvlink_rate.value_or(0) / 1024e3); });
  family(device + "VGPU_LICENSE_STATUS", "Whether a virtual GPU has its licence.", false,
         [](const DcgmEntity& each) { return each.gpu.is_vgpu_licensed.value_or(false); });
  add_dcgm_xids(text, entities);
  for (std::size_t i = 0; i < std::size(kGpmMetrics); ++i) {
    if (!kGpmMetrics[i].dcgm_name) continue;
    family(kGpmMetrics[i].dcgm_name, kGpmMetrics[i].help, false, [i](const DcgmEntity& each) {
      return (each.mig ? each.mig->activity : each.gpu.activity)[i];
    });
  }
  return text.take();
}

}  // namespace cupola::detail
