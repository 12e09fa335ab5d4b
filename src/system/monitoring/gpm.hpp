#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include <cupola/system/device.hpp>

#include "api/nvml.hpp"

/// GPU Performance Monitoring: means over the time between two samples of the hardware's counters.
namespace cupola::detail {

struct GpmMetric {
  nvmlGpmMetricId_t id;
  const char* name;
  /// Null unless it is among dcgm-exporter's defaults.
  const char* dcgm_name;
  const char* help;
  /// From NVML's percent or MiB a second.
  double scale;
};

// clang-format off
inline constexpr GpmMetric kGpmMetrics[] = {
    {NVML_GPM_METRIC_GRAPHICS_UTIL, "engine_active_ratio", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "The share of time in which the compute and graphics engine had work.", 0.01},
    {NVML_GPM_METRIC_SM_UTIL, "sm_active_ratio", nullptr, "The share of the multiprocessors that had work.", 0.01},
    {NVML_GPM_METRIC_SM_OCCUPANCY, "sm_occupancy_ratio", nullptr, "The share of the possible warps that were resident.", 0.01},
    {NVML_GPM_METRIC_ANY_TENSOR_UTIL, "tensor_active_ratio", "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "The share of time in which the tensor cores had work.", 0.01},
    {NVML_GPM_METRIC_DRAM_BW_UTIL, "dram_active_ratio", "DCGM_FI_PROF_DRAM_ACTIVE", "The share of the memory's bandwidth that was used.", 0.01},
    {NVML_GPM_METRIC_PCIE_TX_PER_SEC, "pcie_mean_tx_bytes_per_second", "DCGM_FI_PROF_PCIE_TX_BYTES", "Bytes a second sent over PCIe since the reading before.", 1 << 20},
    {NVML_GPM_METRIC_PCIE_RX_PER_SEC, "pcie_mean_rx_bytes_per_second", "DCGM_FI_PROF_PCIE_RX_BYTES", "Bytes a second received over PCIe since the reading before.", 1 << 20},
};
// clang-format on

/// In the order of `kGpmMetrics`, and scaled.
using GpmFigures = std::array<std::optional<double>, std::size(kGpmMetrics)>;

/// Samples one GPU, or one of its MIG GPU instances.
class GpmSampler {
 public:
  /// Takes the first sample, if the GPU can.
  GpmSampler(system::Device gpu, std::optional<unsigned> gpu_instance_id);

  /// The means since the last sample. Waits until that is as old as NVML requires.
  GpmFigures read();

 private:
  struct Free {
    void operator()(nvmlGpmSample_t sample) const;
  };
  using Sample = std::unique_ptr<std::remove_pointer_t<nvmlGpmSample_t>, Free>;

  Sample take();

  system::Device gpu_;
  std::optional<unsigned> gpu_instance_id_;
  std::chrono::steady_clock::time_point last_time_;
  Sample last_;
};

}  // namespace cupola::detail
