#pragma once

#include <map>

#include <cupola/system/health.hpp>
#include <cupola/system/snapshot.hpp>

#include "system/monitoring/gpm.hpp"

namespace cupola::detail {

/// One MIG device.
struct MigReading {
  std::optional<std::string> uuid;
  /// As in "3g.40gb".
  std::string profile;
  unsigned gpu_instance_id, compute_instance_id;
  std::optional<system::MemoryInfo> memory;
  /// Of its whole GPU instance.
  GpmFigures activity;
};

struct XidRecord {
  std::uint64_t count = 0;
  std::chrono::steady_clock::time_point last;
};

/// All that health checks and metrics know of one GPU at one time.
struct GpuReading : system::DeviceSnapshot {
  std::vector<system::NvlinkStatus> nvlinks;
  std::vector<MigReading> mig_devices;
  GpmFigures activity;
  /// In bytes a second since the reading before, both ways together.
  std::optional<double> nvlink_rate;
  /// By number. Empty if they cannot be watched.
  std::optional<std::map<std::uint64_t, XidRecord>> xids;
};

/// The queries that `judge` looks at.
std::span<const system::Query> health_queries();
system::Health judge(const GpuReading& gpu);

/// The Xids whose verdict is critical.
std::vector<std::uint64_t> critical_xids();

}  // namespace cupola::detail
