#pragma once

#include <chrono>
#include <functional>

namespace cupola::detail {

/// Starts a thread that runs until the process ends and takes no signals.
void start_background_thread(const char* name, std::function<void()> body);

/// Runs `task` on one of a few shared threads. Tasks with the same non-null `lane` run one at a
/// time, in order. What a task throws goes to the warning sink.
void run_on_worker(const void* lane, std::function<void()> task);

/// Waits for the tasks submitted so far, while one ends within each `patience`. Returns how many
/// are left.
std::size_t wait_for_workers(std::chrono::milliseconds patience);

}  // namespace cupola::detail
