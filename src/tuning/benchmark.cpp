#include <cupola/tuning/benchmark.hpp>

#include <algorithm>
#include <cmath>

#include <cupola/graph/builder.hpp>

namespace cupola {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int kMostCallsPerSample = 200;
constexpr Microseconds kTimeForAllSamples{300'000};

Graph graph_repeating(const Stream& stream, int count, const Enqueue& step) {
  const GraphBuilder builder{stream};
  builder.begin_building();
  for (int i = 0; i < count; ++i) step(builder.stream());
  if (builder.end_building().definition().nodes().empty()) {
    throw ValueError(
        "the call queued nothing on the stream that it was given, so there is nothing to time");
  }
  return builder.complete({.auto_free_on_launch = true, .upload_stream = stream});
}

/// Each launch is queued while the one before it runs, so the device never waits for the host.
std::vector<double> time_in_turns(const Stream& stream, const std::vector<Graph>& graphs,
                                  int rounds) {
  std::vector<Event> marks;
  while (marks.size() <= rounds * graphs.size())
    marks.emplace_back(stream.device(), EventOptions{.timing_enabled = true});
  graphs[0].launch(stream);
  stream.record(marks[0]);
  for (std::size_t i = 1; i < marks.size(); ++i) {
    graphs[(i - 1) % graphs.size()].launch(stream);
    stream.record(marks[i]);
  }
  stream.sync();
  std::vector<double> times;
  for (std::size_t i = 1; i < marks.size(); ++i)
    times.push_back(Microseconds{marks[i] - marks[i - 1]}.count());
  return times;
}

}  // namespace

double Timing::quantile_us(double fraction) const {
  if (samples_us.empty() || !(fraction >= 0 && fraction <= 1))
    throw ValueError("a quantile needs samples, and a fraction from 0 to 1");
  std::vector<double> sorted = samples_us;
  std::ranges::sort(sorted);
  const double place = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

Timing benchmark(const Stream& stream, const Enqueue& call, const BenchmarkOptions& options) {
  if (options.samples.value_or(1) < 1) throw ValueError("a benchmark needs at least one sample");
  const Device device = stream.device();
  std::optional<Buffer> evictor;
  if (options.cold_cache)
    evictor.emplace(2 * std::size_t(device.properties().l2_cache_size()), stream);
  const Enqueue prepare = [&](const Stream& on) {
    if (options.prepare) options.prepare(on);
    if (evictor) evictor->fill(std::uint8_t{0}, on);
  };
  const Enqueue step = [&](const Stream& on) {
    prepare(on);
    call(on);
  };

  // The first call may compile and load. Whatever fills its arguments must have ended.
  device.sync();
  step(stream);
  const Graph single = graph_repeating(stream, 1, step);
  stream.sync();
  const auto start = std::chrono::steady_clock::now();
  single.launch(stream);
  stream.sync();
  const Microseconds once = std::chrono::steady_clock::now() - start;

  Timing timing;
  const int calls = timing.calls_per_sample =
      std::clamp(static_cast<int>(options.sample_time / once), 1, kMostCallsPerSample);
  std::vector<Graph> graphs{calls == 1 ? single : graph_repeating(stream, calls, step)};
  // What is not to count is timed alone, and taken off.
  if (options.prepare || evictor) graphs.push_back(graph_repeating(stream, calls, prepare));
  const int samples = options.samples.value_or(
      std::clamp(static_cast<int>(kTimeForAllSamples / (once * calls)), 3, 15));
  const std::vector<double> times = time_in_turns(stream, graphs, samples);
  for (std::size_t i = 0; i < times.size(); i += graphs.size()) {
    timing.samples_us.push_back(std::max(0.0, times[i] - (graphs.size() > 1 ? times[i + 1] : 0)) /
                                calls);
  }
  return timing;
}

}  // namespace cupola
