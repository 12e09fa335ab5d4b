#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <cupola/system/device.hpp>

namespace cupola::system {

struct ProcessSnapshot : ProcessInfo {
  /// Empty under the rules of `process_name`.
  std::optional<std::string> name;
  /// The contexts that it has. A client of the Multi-Process Service counts as compute too.
  bool is_compute = false, is_graphics = false, is_mps = false;

  /// As nvidia-smi abbreviates it: "C", "G", "C+G", "M+C" or "M+C+G".
  std::string type() const;
};

/// One GPU's readings. Those that it lacks, that failed or that were not asked for are empty.
struct DeviceSnapshot {
#define X(name, type, ...) std::optional<type> name;
#include <cupola/system/queries.def>
#undef X

  std::optional<std::vector<ProcessSnapshot>> processes;
  /// Why the whole GPU could not be read. `index` is set even then.
  std::optional<NvmlError> error;
  /// The queries that failed for a reason other than lack of support.
  std::map<Query, Status> failures;

  Reading operator[](Query query) const;
};

struct Snapshot {
  std::chrono::system_clock::time_point time;
  std::vector<DeviceSnapshot> devices;
};

struct SnapshotOptions {
  /// By default, all the quick ones.
  std::optional<std::vector<Query>> queries;
  /// By default, every GPU.
  std::optional<std::vector<int>> indices;
  bool processes = true;
};

/// Reads the GPUs in one call. A sick one spoils only its own entry.
Snapshot snapshot(const SnapshotOptions& options = {});

}  // namespace cupola::system
