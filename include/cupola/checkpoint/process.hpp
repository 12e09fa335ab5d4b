#pragma once

#include <chrono>
#include <map>

#include <cupola/core/uuid.hpp>

namespace cupola::checkpoint {

/// Where a process stands. The driver knows the first four; only a `Target` has the others.
enum class State {
  Running,
  Locked,        ///< Its CUDA calls block.
  Checkpointed,  ///< It has left the GPU.
  Failed,        ///< No step leads out of this.
  Exited,        ///< There is no such process, or no longer.
  NoCuda,
  Unreachable,  ///< It may not be asked, or did not answer.
};

/// "running", "locked", "checkpointed", "failed", "exited", "no-cuda" or "unreachable".
const char* to_string(State state) noexcept;

/// From each GPU that a process was on to the one that it should come back on.
using GpuMapping = std::map<Uuid, Uuid>;

/// The driver's four steps on one process, with no checks and no deadlines: `suspend` has those.
///
/// It keeps no state and undoes nothing. A step from the wrong state throws, as does any call on a
/// driver without checkpoints (`UnavailableError`).
class Process {
 public:
  /// Only stores the number, which must be positive.
  explicit Process(int pid);

  int pid() const noexcept { return pid_; }
  State state() const;
  /// The thread that must be left to run while the process is restored.
  int restore_thread_id() const;

  /// Blocks its later CUDA calls and waits for its work. A `timeout` of 0 is no limit; past any
  /// other, this throws and the process goes on running.
  void lock(std::chrono::milliseconds timeout = {}) const;
  /// Moves a locked process's GPU memory to the host, and gives up its GPUs.
  void checkpoint() const;
  /// Leaves it locked. A mapping that is not empty must name every GPU of the machine.
  void restore(const GpuMapping& mapping = {}) const;
  void unlock() const;

 private:
  int pid_;
};

/// Locks a process, and on the way out unlocks it unless it has been left in another state.
class [[nodiscard]] LockGuard {
 public:
  explicit LockGuard(Process process, std::chrono::milliseconds timeout = {});
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  /// A failure goes to the warning sink.
  ~LockGuard();

 private:
  Process process_;
};

}  // namespace cupola::checkpoint
