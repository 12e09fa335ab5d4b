#include <bit>
#include <vector>

#include <cupola/checkpoint/process.hpp>

#include "checkpoint/steps.hpp"
#include "core/failure.hpp"

namespace cupola {
namespace {

constexpr int kFirstDriverWithCheckpoints = 12080;

[[noreturn]] void refuse_checkpoints(const char* call, int code, std::string_view reason) {
  throw UnavailableError(
      fmt::format("CUDA checkpointing is not supported by the installed NVIDIA driver. {}", reason),
      {ErrorDomain::Driver, code, call});
}

std::string_view advice_on(CUresult status) {
  switch (status) {
    case CUDA_ERROR_ILLEGAL_STATE:
      return "The steps go in order: lock, checkpoint, restore, unlock";
    case CUDA_ERROR_NOT_INITIALIZED: return "The process has not started CUDA, or has exited";
    case CUDA_ERROR_NOT_READY: return "Its queued work did not end in time, so it is still running";
    default: return {};
  }
}

template <class Function, class Argument>
void ask_driver(Function detail::Driver::* step, int pid, Argument argument) {
  const detail::Driver& cuda = detail::checkpoint_driver();
  const Function& function = cuda.*step;
  if (cuda.version < kFirstDriverWithCheckpoints || !function.pointer) {
    refuse_checkpoints(function.name, CUDA_ERROR_NOT_FOUND,
                       fmt::format("It is for CUDA {}; {} needs {} or later",
                                   detail::cuda_version_text(cuda.version), function.name,
                                   detail::driver_text(kFirstDriverWithCheckpoints)));
  }
  const CUresult status = function.attempt(pid, argument);
  // A driver that has told a process's state does have checkpoints.
  CUprocessState state{};
  if (status == CUDA_ERROR_NOT_SUPPORTED &&
      cuda.cuCheckpointProcessGetState.attempt(pid, &state) == CUDA_SUCCESS &&
      function.name != cuda.cuCheckpointProcessGetState.name) {
    throw UnavailableError(
        fmt::format("process {} uses something that the driver cannot checkpoint, such as managed "
                    "or shared memory ({} failed with CUDA_ERROR_NOT_SUPPORTED)",
                    pid, function.name),
        {ErrorDomain::Driver, status, function.name});
  }
  if (status == CUDA_ERROR_NOT_FOUND || status == CUDA_ERROR_NOT_SUPPORTED) {
    refuse_checkpoints(function.name, status,
                       fmt::format("{} refused process {}", function.name, pid));
  }
  function.check(status, fmt::format("process {}", pid), advice_on(status));
}

}  // namespace

const detail::Driver& detail::checkpoint_driver() {
  return suspended && !forked ? *started_driver : driver();
}

namespace checkpoint {

using detail::Driver;

const char* to_string(State state) noexcept {
  switch (state) {
    case State::Running: return "running";
    case State::Locked: return "locked";
    case State::Checkpointed: return "checkpointed";
    case State::Failed: return "failed";
    case State::Exited: return "exited";
    case State::NoCuda: return "no-cuda";
    case State::Unreachable: break;
  }
  return "unreachable";
}

Process::Process(int pid) : pid_(pid) {
  if (pid <= 0) detail::fail<ValueError>("pid must be a positive int, got {}", pid);
}

State Process::state() const {
  CUprocessState state{};
  ask_driver(&Driver::cuCheckpointProcessGetState, pid_, &state);
  switch (state) {
    case CU_PROCESS_STATE_RUNNING: return State::Running;
    case CU_PROCESS_STATE_LOCKED: return State::Locked;
    case CU_PROCESS_STATE_CHECKPOINTED: return State::Checkpointed;
    case CU_PROCESS_STATE_FAILED: return State::Failed;
    default: break;  // CUDA 13.4 adds states for steps that are taken in two calls.
  }
  detail::fail<StateError>(
      "process {} is in state {}, as in the middle of another tool's checkpoint: let that finish",
      pid_, static_cast<int>(state));
}

int Process::restore_thread_id() const {
  int thread = 0;
  ask_driver(&Driver::cuCheckpointProcessGetRestoreThreadId, pid_, &thread);
  return thread;
}

void Process::lock(std::chrono::milliseconds timeout) const {
  if (timeout.count() < 0 || timeout.count() > UINT32_MAX) {
    detail::fail<ValueError>("timeout_ms must be >= 0 and fit in 32 bits, got {}", timeout.count());
  }
  CUcheckpointLockArgs arguments{};
  arguments.timeoutMs = timeout.count();
  ask_driver(&Driver::cuCheckpointProcessLock, pid_, &arguments);
}

void Process::checkpoint() const {
  ask_driver(&Driver::cuCheckpointProcessCheckpoint, pid_, nullptr);
}

void Process::restore(const GpuMapping& mapping) const {
  if (!mapping.empty()) detail::checkpoint_driver().require(13000, "restoring onto other GPUs");
  std::vector<CUcheckpointGpuPair> pairs;
  for (const auto& [from, to] : mapping) {
    pairs.push_back({std::bit_cast<CUuuid>(from), std::bit_cast<CUuuid>(to)});
  }
  CUcheckpointRestoreArgs arguments{};
  arguments.gpuPairs = pairs.data();
  arguments.gpuPairsCount = pairs.size();
  ask_driver(&Driver::cuCheckpointProcessRestore, pid_, pairs.empty() ? nullptr : &arguments);
}

void Process::unlock() const { ask_driver(&Driver::cuCheckpointProcessUnlock, pid_, nullptr); }

LockGuard::LockGuard(Process process, std::chrono::milliseconds timeout) : process_(process) {
  process_.lock(timeout);
}

LockGuard::~LockGuard() {
  try {
    if (process_.state() == State::Locked) process_.unlock();
  } catch (const std::exception& error) {
    detail::warn(fmt::format("could not unlock process {}: {}", process_.pid(), error.what()));
  }
}

}  // namespace checkpoint
}  // namespace cupola
