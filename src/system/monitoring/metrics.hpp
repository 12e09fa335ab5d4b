#pragma once

#include "system/monitoring/gpu_reading.hpp"

namespace cupola::detail {

/// With the comma before it; nothing for a missing value.
std::string metric_label(std::string_view name, const std::optional<std::string>& value);

/// Prometheus's text format. A family with no samples is left out.
class Exposition {
 public:
  void start_family(std::string name, std::string_view help, bool is_counter);
  /// `labels` follow the GPU's index.
  void add(const GpuReading& gpu, std::string_view labels, double value);

  std::string take() { return std::move(text_); }

 private:
  std::string text_, name_, heading_;
};

/// A number or a truth value.
std::optional<double> metric_value(const system::Reading& reading);

/// `health` is in the order of `gpus`.
std::string cupola_metrics(std::span<const GpuReading> gpus,
                           std::span<const system::Health> health);
std::string dcgm_metrics(std::span<const GpuReading> gpus);

}  // namespace cupola::detail
