// Checkpoints. Each process has a thread that takes the steps, which other processes of the same
// user ask for over a socket.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <mutex>

#include "machine/machine.hpp"

namespace cupola::sim {

struct StepRequest {
  enum class Step { kGetState, kGetThread, kLock, kCheckpoint, kRestore, kUnlock };

  Step step = Step::kGetState;
  unsigned timeout_ms = 0;
  unsigned pair_count = 0;
  std::array<CUcheckpointGpuPair, kMaxBoards> pairs{};
};

/// Takes a step in this process, under the driver's lock; the result answers a question.
int take_checkpoint_step(const StepRequest& request);

/// Holds up a call for as long as this process is locked.
void wait_until_unlocked(std::unique_lock<std::mutex>& driver_lock);

/// If there can be no socket, the process merely cannot be checkpointed.
void start_restore_thread();

}  // namespace cupola::sim
