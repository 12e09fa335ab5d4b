#pragma once

#include <condition_variable>
#include <mutex>

#include <cupola/system/events.hpp>

#include "system/monitoring/gpu_reading.hpp"

namespace cupola::detail {

/// Makes all of a monitor's calls for one GPU, on a thread of its own, which a hung call may keep
/// for ever.
class GpuWatcher {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// The thread holds a reference until `stop`. It has until `deadline` to start watching for Xids,
  /// which `await` waits for.
  static std::shared_ptr<GpuWatcher> start(int index, std::vector<system::Query> queries,
                                           bool with_gpm, Time deadline);
  GpuWatcher(int index, std::vector<system::Query> queries, bool with_gpm);

  /// Begins a reading, unless one is under way, and gives it until `deadline`.
  void request(Time deadline);
  /// The reading, or past its deadline one whose error is a timeout.
  GpuReading await();
  /// Waits for the thread to let go of NVML, unless the thread is past its deadline.
  void stop(Time deadline);

 private:
  void run();
  GpuReading read();
  void watch_xids();
  void read_nvlinks(system::Device gpu, GpuReading& reading);
  void read_mig_devices(system::Device gpu, GpuReading& reading);
  void read_activity(system::Device gpu, GpuReading& reading);
  /// A reading with only what is remembered. Needs the lock.
  GpuReading unreadable(const system::NvmlError& error) const;

  const int index_;
  const std::vector<system::Query> queries_;
  const bool with_gpm_;

  // The thread's own.
  std::optional<system::DeviceEvents> events_;
  std::map<std::optional<unsigned>, GpmSampler> samplers_;
  std::optional<std::pair<Time, std::uint64_t>> nvlink_bytes_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_busy_ = true;
  bool is_stopping_ = false;
  bool has_stopped_ = false;
  Time deadline_;
  GpuReading latest_;
  /// What stays known of a GPU that no longer answers: its names and its Xids.
  GpuReading remembered_;
};

}  // namespace cupola::detail
