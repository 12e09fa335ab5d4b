#include "timing.hpp"

#include <algorithm>

#include <cupola/core/simulator.hpp>
#include <cupola/core/text.hpp>

#include "json.hpp"

namespace cupola::cli {

double time_on(const Stream& stream, const std::function<void()>& enqueue) {
  const Event end{stream.device(), {.timing_enabled = true}};
  const Event start = stream.record({.timing_enabled = true});
  enqueue();
  stream.record(end);
  end.sync();
  return (end - start).count();
}

void report_times(const char* kind, const std::string& name, Device device,
                  const std::vector<double>& times, bool as_json) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  const double median = (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
  if (as_json) {
    print_json({{kind, name},
                {"device", device.name()},
                {"simulated", simulator::is_enabled()},
                {"repeat", times.size()},
                {"median_ms", median},
                {"times_ms", times}});
  } else {
    fmt::print("{}: {:.4f} ms on {}{}\n", printable(name), median, device.name(),
               times.size() > 1 ? fmt::format(" (median of {})", times.size()) : "");
  }
}

}  // namespace cupola::cli
