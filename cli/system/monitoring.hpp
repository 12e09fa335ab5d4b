#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <cupola/system/smi.hpp>
#include <cupola/system/snapshot.hpp>

/// What the monitoring commands share.
namespace cupola::cli {

/// The same as nvidia-smi's.
constexpr int kExitGpuLost = 15;
constexpr const char* kNotAvailable = "[N/A]";
constexpr const char* kIdHelp = "Only these GPUs: indices, UUIDs or bus ids, with commas between";
constexpr const char* kTimeoutHelp =
    "A GPU that takes more seconds than this to answer is down (3)";

/// The indices of the GPUs that `--id` names.
std::optional<std::vector<int>> chosen_gpus(const std::optional<std::string>& ids);

/// `kExitGpuLost` if a GPU could not be read, unless it is only closed to this user and others are
/// not.
template <class Gpu>
int exit_status(const std::vector<Gpu>& gpus) {
  std::vector<system::NvmlError> errors;
  for (const Gpu& gpu : gpus) {
    if (gpu.error) errors.push_back(*gpu.error);
  }
  return errors.empty() || smi_exit_status(errors, gpus.size()) == 0 ? 0 : kExitGpuLost;
}

/// Local time with milliseconds, after a `strftime` format.
std::string clock_text(std::chrono::system_clock::time_point time, const char* format);
double unix_seconds(std::chrono::system_clock::time_point time);

/// Throws if the output has been closed or is full.
void flush_output();

/// Refuses a time that is negative, not a number or absurdly long.
std::chrono::nanoseconds to_duration(double seconds, std::string_view option);
std::chrono::milliseconds to_milliseconds(double seconds, std::string_view option);

/// Makes Ctrl-C and SIGTERM a normal end, even inside a call that hangs. `status` must be static.
void exit_on_interruption(const std::atomic<int>& status);

/// Calls `sample` on a steady beat, `count` times or for ever. Returns the highest of its results.
int repeat(std::chrono::nanoseconds interval, std::optional<int> count,
           const std::function<int()>& sample);

}  // namespace cupola::cli
