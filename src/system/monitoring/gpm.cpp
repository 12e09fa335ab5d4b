#include "system/monitoring/gpm.hpp"

#include <cmath>
#include <thread>

namespace cupola::detail {

void GpmSampler::Free::operator()(nvmlGpmSample_t sample) const {
  static_cast<void>(nvml().nvmlGpmSampleFree.attempt(sample));
}

GpmSampler::GpmSampler(system::Device gpu, std::optional<unsigned> gpu_instance_id)
    : gpu_(gpu), gpu_instance_id_(gpu_instance_id), last_(take()) {}

GpmSampler::Sample GpmSampler::take() {
  const Nvml& api = nvml();
  nvmlGpmSupport_t support{NVML_GPM_SUPPORT_VERSION};
  if (!api.nvmlGpmQueryDeviceSupport.ask(gpu_.handle(), &support) || !support.isSupportedDevice) {
    return nullptr;
  }
  nvmlGpmSample_t allocated = nullptr;
  api.nvmlGpmSampleAlloc(&allocated);
  Sample sample{allocated};
  const bool is_taken =
      gpu_instance_id_ ? api.nvmlGpmMigSampleGet.ask(gpu_.handle(), *gpu_instance_id_, allocated)
                       : api.nvmlGpmSampleGet.ask(gpu_.handle(), allocated);
  last_time_ = std::chrono::steady_clock::now();
  return is_taken ? std::move(sample) : nullptr;
}

GpmFigures GpmSampler::read() {
  constexpr std::chrono::milliseconds kShortestInterval{101};
  if (last_) std::this_thread::sleep_until(last_time_ + kShortestInterval);
  const Sample before = std::exchange(last_, take());
  GpmFigures figures;
  if (!before || !last_) return figures;

  const auto request = std::make_unique<nvmlGpmMetricsGet_t>();
  request->version = NVML_GPM_METRICS_GET_VERSION;
  request->numMetrics = figures.size();
  request->sample1 = before.get();
  request->sample2 = last_.get();
  for (std::size_t i = 0; i < figures.size(); ++i) request->metrics[i].metricId = kGpmMetrics[i].id;
  if (!nvml().nvmlGpmMetricsGet.ask(request.get())) return figures;
  for (std::size_t i = 0; i < figures.size(); ++i) {
    const nvmlGpmMetric_t& found = request->metrics[i];
    if (found.nvmlReturn == NVML_SUCCESS && std::isfinite(found.value)) {
      figures[i] = found.value * kGpmMetrics[i].scale;
    }
  }
  return figures;
}

}  // namespace cupola::detail
