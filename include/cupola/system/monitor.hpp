#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/core/handle.hpp>
#include <cupola/system/health.hpp>

namespace cupola::detail {
class MonitorState;
class MetricsServerState;
}  // namespace cupola::detail

namespace cupola::system {

struct MonitorOptions {
  /// By default, every GPU.
  std::optional<std::vector<int>> indices;
  /// Also read the activity of the multiprocessors, tensor cores and memory (Hopper and later).
  bool gpm = false;
  /// Also give dcgm-exporter's default counters, under its names. This turns `gpm` on.
  bool dcgm_names = false;
  /// A GPU that takes longer to answer is down.
  std::chrono::milliseconds timeout{3000};
  /// Callers within this time of a reading share it.
  std::chrono::milliseconds max_age{1000};
};

/// Watches GPUs: it counts their Xid errors from now on, and reads the rest when it is asked.
///
/// Each GPU is read on a thread of its own, so one that hangs is reported as down and holds up no
/// other.
///
///     const Monitor monitor;
///     for (const Health& gpu : monitor.health()) std::cout << name_of(gpu.verdict);
class Monitor : public Handle<detail::MonitorState> {
 public:
  explicit Monitor(const MonitorOptions& options = {});

  /// For each GPU, counting the Xid errors that this monitor has seen.
  std::vector<Health> health() const;
  /// In Prometheus's text format.
  std::string metrics() const;
};

/// Serves a monitor's metrics over HTTP at /metrics, on threads of its own, until it is closed.
class MetricsServer : public Handle<detail::MetricsServerState> {
 public:
  /// `address` is "PORT", "HOST" or "HOST:PORT", with an IPv6 host in brackets. The host is
  /// 127.0.0.1 and the port 9400 unless given; port 0 takes a free one.
  explicit MetricsServer(const Monitor& monitor, std::string_view address = "");

  /// As in "http://127.0.0.1:9400/metrics".
  std::string url() const;
};

}  // namespace cupola::system
