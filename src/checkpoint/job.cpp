#include <unistd.h>

#include <algorithm>

#include "checkpoint/coordinator.hpp"

namespace cupola::checkpoint {

using detail::Coordinator;

std::uint64_t Target::bytes() const noexcept {
  std::uint64_t sum = 0;
  for (const auto& [gpu, size] : footprint) sum += size;
  return sum;
}

JobError::JobError(const std::string& message, std::exception_ptr cause,
                   std::vector<Target> targets)
    : Error(message), targets_(std::move(targets)) {
  cause_ = std::move(cause);
}

JobError::~JobError() = default;

std::vector<Target> suspend(const std::vector<int>& pids, const JobOptions& options) {
  if (!options.tree && std::ranges::count(pids, ::getpid()) > 0) {
    throw ValueError("a process suspends itself with suspend_self");
  }
  Coordinator coordinator{pids, options, ::getpid()};
  coordinator.suspend();
  return coordinator.targets();
}

std::vector<Target> resume(const std::vector<int>& pids, const JobOptions& options,
                           const RestoreOptions& restore) {
  Coordinator coordinator{pids, options, ::getpid()};
  coordinator.resume(restore);
  return coordinator.targets();
}

void take_step(int pid, Step step, const JobOptions& options, const RestoreOptions& restore) {
  if (options.tree) throw ValueError("a single step is for one process, not for a tree");
  Coordinator{{pid}, options, ::getpid()}.take_one(step, restore);
}

std::vector<Target> status(const std::vector<int>& pids, const JobOptions& options) {
  Coordinator coordinator{pids, options, ::getpid()};
  coordinator.measure();
  return coordinator.targets();
}

}  // namespace cupola::checkpoint
