#pragma once

#include <unistd.h>

#include <cupola/system/monitor.hpp>

#include "system/monitoring/gpu_watcher.hpp"

namespace cupola::detail {

class MonitorState {
 public:
  static constexpr const char* kKind = "the monitor";

  struct Round {
    std::vector<system::Health> health;
    std::string metrics;
  };

  explicit MonitorState(const system::MonitorOptions& options);
  MonitorState(const MonitorState&) = delete;
  ~MonitorState();

  /// The last reading of all the GPUs if it is young enough, and otherwise a new one.
  std::shared_ptr<const Round> current();

 private:
  const system::MonitorOptions options_;
  const pid_t owner_ = getpid();
  std::vector<std::shared_ptr<GpuWatcher>> watchers_;

  std::mutex mutex_;
  std::shared_ptr<const Round> last_;
  GpuWatcher::Time last_time_;
};

}  // namespace cupola::detail
