// GPU Performance Monitoring. A sample records only whose it is and when it was taken.

#include <cmath>
#include <span>

#include "nvml/state.hpp"

struct nvmlGpmSample_st {
  nvmlDevice_t device = nullptr;
  std::chrono::steady_clock::time_point time;
};

namespace cupola::sim::nvml {
namespace {

void take_sample(const Gpu& gpu, nvmlGpmSample_t sample) {
  require(gpu["gpm_supported"].number() != 0, NVML_ERROR_NOT_SUPPORTED);
  deref(sample) = {to_handle(gpu.index), std::chrono::steady_clock::now()};
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t* support) {
  return call(__func__, device, [&](const Gpu& gpu) {
    put(gpu["gpm_supported"], &versioned(support, NVML_GPM_SUPPORT_VERSION).isSupportedDevice);
  });
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) {
  return call(__func__, [&] {
    require(sample != nullptr);
    *sample = new nvmlGpmSample_st;
  });
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  return call(__func__, [&] { delete &deref(sample); });
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
  return call(__func__, device, [&](const Gpu& gpu) { take_sample(gpu, sample); });
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
  return call(__func__, device, [&](const Gpu& gpu) {
    require(instance < gpu.board.mig_slices.size() && gpu.board.mig_slices[instance] != 0);
    take_sample(gpu, sample);
  });
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* request) {
  return call(__func__, [&] {
    require(versioned(request, NVML_GPM_METRICS_GET_VERSION).numMetrics <= NVML_GPM_METRIC_MAX);
    const auto& [device, time] = deref(request->sample2);
    require(device == deref(request->sample1).device);
    const bool is_too_soon = time - request->sample1->time < std::chrono::milliseconds{100};
    const Answer& figures = to_gpu(device)["gpm"];
    for (nvmlGpmMetric_t& metric : std::span{request->metrics}.first(request->numMetrics)) {
      metric.nvmlReturn = NVML_SUCCESS;
      metric.value = metric.metricId < figures.items.size() ? figures.number(metric.metricId) : 0;
      if (is_too_soon && metric.metricId == NVML_GPM_METRIC_DRAM_BW_UTIL) metric.value = NAN;
    }
  });
}

}  // extern "C"
}  // namespace cupola::sim::nvml
