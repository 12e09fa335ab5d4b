#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include <cupola/device/stream.hpp>

namespace cupola {

/// Queues work on the stream that it is given, which may be capturing.
using Enqueue = std::function<void(const Stream&)>;

struct BenchmarkOptions {
  /// Whether each call finds none of its data in the L2 cache.
  bool cold_cache = false;
  /// By default 15, or as few as 3 of a call that takes long.
  std::optional<int> samples{};
  /// A sample is as many calls as take about this long.
  std::chrono::microseconds sample_time{1000};
  /// Runs before each call and is not counted: to restore an array that is changed in place.
  Enqueue prepare{};
};

/// The device's time for one call, in microseconds.
struct Timing {
  double median_us() const { return quantile_us(0.5); }
  /// The range of the middle half of the samples.
  double spread_us() const { return quantile_us(0.75) - quantile_us(0.25); }
  double quantile_us(double fraction) const;

  std::vector<double> samples_us;
  int calls_per_sample = 1;
};

/// Times `call` warmed up and replayed in a graph, so that the host's cost of launching is left
/// out. The call runs many times.
///
///     auto time = cupola::benchmark(stream, [&](auto& on) { launch(on, config, kernel, x, n); });
Timing benchmark(const Stream& stream, const Enqueue& call, const BenchmarkOptions& options = {});

}  // namespace cupola
