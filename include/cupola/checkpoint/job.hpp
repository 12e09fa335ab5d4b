#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <cupola/checkpoint/process.hpp>
#include <cupola/core/error.hpp>

namespace cupola::checkpoint {

/// Bytes of memory, by GPU.
using Footprint = std::map<Uuid, std::uint64_t>;

/// One process of a job, as it was last seen.
struct Target {
  int pid = 0;
  std::string name;
  State state = State::Unreachable;
  /// What it holds or, once checkpointed, what it gave up. Empty if that is not known.
  Footprint footprint;
  /// What went wrong with it, or could not be checked.
  std::string remark;

  /// The whole of its footprint.
  std::uint64_t bytes() const noexcept;
};

/// How to find a job's processes, and how long to wait for them.
struct JobOptions {
  /// Adds their descendants, and passes over every process that has no CUDA.
  bool tree = false;
  /// For a process to answer, and for its queued work to end when it is locked.
  std::chrono::milliseconds timeout = std::chrono::seconds{30};
  /// For one process's memory to move out or back.
  std::chrono::milliseconds transfer_timeout = std::chrono::minutes{10};
  /// Told of each step before it is taken: "lock", "checkpoint", "wait", "restore" or "unlock".
  std::function<void(const Target&, std::string_view step)> on_progress{};
  /// Called often. Like `on_progress`, it stops the work by throwing.
  std::function<void()> check_interrupt{};
  /// Suspends a process that seems to share GPU memory, which may never be restored.
  bool allow_sharing = false;
};

/// Where a job comes back, and what happens if there is no room.
struct RestoreOptions {
  /// How long to wait for room before refusing.
  std::chrono::milliseconds wait{};
  /// Skips the check for room, and so needs no record of the footprint.
  /// A restore that runs out of memory can be for good.
  bool force = false;
  /// GPUs that it does not name stay as they are.
  GpuMapping gpu_mapping{};
};

/// A job was not suspended or resumed. The message ends with each process's state.
class JobError : public Error {
 public:
  JobError(const std::string& message, std::exception_ptr cause, std::vector<Target> targets);
  ~JobError() override;

  /// What stopped the work: a `TimeoutError`, an `OutOfMemoryError`, a callback's exception...
  const std::exception_ptr& cause() const noexcept { return cause_; }
  const std::vector<Target>& targets() const noexcept { return targets_; }

 private:
  std::exception_ptr cause_;
  std::vector<Target> targets_;
};

/// Takes processes off their GPUs: checks them all, locks them all, then checkpoints each.
///
/// If a step fails, runs out of time or is interrupted, every process is brought back to running as
/// far as the driver allows, and `JobError` is thrown. It may be repeated, and finishes the work of
/// a caller that was killed.
std::vector<Target> suspend(const std::vector<int>& pids, const JobOptions& options = {});

/// Checks that there is room for them all, restores each, then unlocks them all.
///
/// Without room, it throws `JobError` and changes nothing. Otherwise it is like `suspend`.
std::vector<Target> resume(const std::vector<int>& pids, const JobOptions& options = {},
                           const RestoreOptions& restore = {});

enum class Step { Lock, Checkpoint, Restore, Unlock };

/// One of the driver's steps on one process, with the checks, records and deadlines of `suspend`
/// and `resume`. A failure undoes nothing.
void take_step(int pid, Step step, const JobOptions& options = {},
               const RestoreOptions& restore = {});

/// Changes nothing. A process that is gone or silent is reported as such.
std::vector<Target> status(const std::vector<int>& pids, const JobOptions& options = {});

}  // namespace cupola::checkpoint
