// The steps, as the target takes them. Its memory is on the host all along, so a checkpoint only
// takes it off the boards' books.

#include "driver/checkpoint/checkpoint.hpp"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <set>
#include <thread>

#include "driver/core/context.hpp"
#include "driver/core/settings.hpp"
#include "machine/usage.hpp"

namespace cupola::sim {
namespace {

struct Checkpointing {
  CUprocessState state = CU_PROCESS_STATE_RUNNING;
  bool is_beyond_restoring = false;
  std::condition_variable unlocked;
};

Checkpointing& checkpointing() { return immortal<Checkpointing>(); }

void require_state(CUprocessState needed) {
  constexpr const char* kNames[] = {"running", "locked", "checkpointed"};
  if (checkpointing().state == needed) return;
  refuse(CUDA_ERROR_ILLEGAL_STATE, "the process is {}, not {}", kNames[checkpointing().state],
         kNames[needed]);
}

void let_calls_through() {
  checkpointing().state = CU_PROCESS_STATE_RUNNING;
  checkpointing().unlocked.notify_all();
}

void lock_process(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  require_state(CU_PROCESS_STATE_RUNNING);
  checkpointing().state = CU_PROCESS_STATE_LOCKED;
  const auto deadline = Clock::now() + timeout;
  for (const ContextPtr& context :
       registry<Context>().select([](const Context&) { return true; })) {
    while (!context->unfinished.empty()) {
      const WorkPtr oldest = context->unfinished.front();
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      if (timeout.count() == 0) {
        wait_for(oldest);
      } else if (!wait_for(oldest, left)) {
        let_calls_through();
        refuse(CUDA_ERROR_NOT_READY, "the process still had work after {} ms", timeout.count());
      }
    }
  }
}

void take_transfer_time() {
  driver_mutex().unlock();
  std::this_thread::sleep_for(settings().checkpoint_time);
  driver_mutex().lock();
}

void checkpoint_process() {
  require_state(CU_PROCESS_STATE_LOCKED);
  take_transfer_time();
  checkpointing().state = CU_PROCESS_STATE_CHECKPOINTED;
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    get_device(ordinal).is_checkpointed = true;
    get_device(ordinal).publish();
  }
}

int board_with(const CUuuid& uuid) {
  for (int board = 0; board < settings().devices; ++board) {
    if (std::memcmp(board_uuid(board).data(), uuid.bytes, sizeof uuid.bytes) == 0) return board;
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "the mapping names a GPU that this machine lacks");
}

/// For each board, the one that its work is to come back on.
std::vector<int> destinations(const StepRequest& request) {
  std::vector<int> boards(settings().devices);
  std::iota(boards.begin(), boards.end(), 0);
  if (request.pair_count == 0) return boards;
  require(device_count() == settings().devices,
          "a process that CUDA_VISIBLE_DEVICES hides GPUs from cannot be moved");
  std::set<int> sources;
  std::set<int> targets;
  for (unsigned i = 0; i < request.pair_count; ++i) {
    const int source = board_with(request.pairs.at(i).oldUuid);
    boards[source] = board_with(request.pairs.at(i).newUuid);
    sources.insert(source);
    targets.insert(boards[source]);
  }
  require(request.pair_count == boards.size() && sources.size() == boards.size() &&
              targets.size() == boards.size(),
          "the mapping must name each of the {} GPUs once on either side", boards.size());
  return boards;
}

void restore_process(const StepRequest& request) {
  require_state(CU_PROCESS_STATE_CHECKPOINTED);
  if (checkpointing().is_beyond_restoring) {
    refuse(CUDA_ERROR_OPERATING_SYSTEM, "an earlier restore ran out of memory, which is for good");
  }
  const std::vector<int> boards = destinations(request);
  take_transfer_time();
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    const Device& device = get_device(ordinal);
    uint64_t taken = 0;
    for (const Usage& other : read_usage(boards[device.board])) taken += other.bytes;
    if (device.used_memory == 0 || taken <= device.free_memory()) continue;
    checkpointing().is_beyond_restoring = true;
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes do not fit on a GPU where others hold {} of {}",
           device.used_memory, taken, device.total_memory);
  }
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    Device& device = get_device(ordinal);
    device.board = boards[device.board];
    device.is_checkpointed = false;
    device.publish();
  }
  checkpointing().state = CU_PROCESS_STATE_LOCKED;
}

}  // namespace

int take_checkpoint_step(const StepRequest& request) {
  using enum StepRequest::Step;
  switch (request.step) {
    case kGetState: return checkpointing().state;
    case kGetThread: return gettid();
    case kLock: lock_process(std::chrono::milliseconds(request.timeout_ms)); return 0;
    case kCheckpoint: checkpoint_process(); return 0;
    case kRestore: restore_process(request); return 0;
    case kUnlock:
      require_state(CU_PROCESS_STATE_LOCKED);
      let_calls_through();
      return 0;
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "there is no such step");
}

void wait_until_unlocked(std::unique_lock<std::mutex>& driver_lock) {
  Checkpointing& process = checkpointing();
  process.unlocked.wait(driver_lock, [&] { return process.state == CU_PROCESS_STATE_RUNNING; });
}

}  // namespace cupola::sim
