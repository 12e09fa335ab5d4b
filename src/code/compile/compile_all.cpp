#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include <cupola/code/program.hpp>

#include "code/compile/compilation.hpp"

namespace cupola {
namespace {

unsigned usable_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::max(1U, std::thread::hardware_concurrency());
}

/// One line on stderr, erased at the end.
class ProgressLine {
 public:
  explicit ProgressLine(bool is_shown) : is_shown_(is_shown) {}
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_) std::fputs("\r\033[K", stderr);
  }

  void show(std::size_t done, std::size_t total) const {
    if (is_shown_) std::fprintf(stderr, "\rcompiled %zu of %zu", done, total);
  }

 private:
  bool is_shown_;
};

class Batch {
 public:
  explicit Batch(std::span<const CompileJob> jobs)
      : jobs_(jobs), results_(jobs.size()), failures_(jobs.size()) {}

  void work(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (next_ < jobs_.size() && !has_failed_ && !stop.stop_requested()) {
      const std::size_t index = next_++;
      lock.unlock();
      try {
        const CompileJob& job = jobs_[index];
        results_[index] = job.program.compile(job.options, job.request);
      } catch (...) {
        failures_[index] = std::current_exception();
      }
      lock.lock();
      has_failed_ |= failures_[index] != nullptr;
      ++done_;
      if (is_over()) over_.notify_one();
    }
  }

  /// Returns how many are done, and whether that is the end.
  std::pair<std::size_t, bool> wait_a_while() {
    std::unique_lock lock{mutex_};
    over_.wait_for(lock, std::chrono::milliseconds{100}, [this] { return is_over(); });
    return {done_, is_over()};
  }

  std::vector<ObjectCode> take_results() {
    std::vector<ObjectCode> all;
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      if (failures_[i]) std::rethrow_exception(failures_[i]);
      all.push_back(std::move(*results_[i]));
    }
    return all;
  }

 private:
  bool is_over() const { return has_failed_ || done_ == jobs_.size(); }

  std::span<const CompileJob> jobs_;
  std::vector<std::optional<ObjectCode>> results_;
  std::vector<std::exception_ptr> failures_;
  std::mutex mutex_;
  std::condition_variable over_;
  std::size_t next_ = 0;
  std::size_t done_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::vector<ObjectCode> compile_all(std::span<const CompileJob> given,
                                    const CompileAllOptions& options) {
  // The default is the caller's current device, which the pool's threads would not see.
  std::vector<CompileJob> jobs(given.begin(), given.end());
  for (CompileJob& job : jobs)
    job.options.arch = detail::resolve(job.program, job.options, job.request).options.arch;

  Batch batch{jobs};
  {
    const ProgressLine line{options.show_progress.value_or(isatty(STDERR_FILENO) != 0)};
    std::vector<std::jthread> threads(std::min<std::size_t>(
        options.threads ? options.threads : usable_processors(), jobs.size()));
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&batch](const std::stop_token& stop) { batch.work(stop); }};
    }
    try {
      for (bool is_over = false; !is_over;) {
        std::size_t done = 0;
        std::tie(done, is_over) = batch.wait_a_while();
        line.show(done, jobs.size());
        if (options.on_progress) options.on_progress(done, jobs.size());
      }
    } catch (...) {
      for (std::jthread& thread : threads) thread.request_stop();
      throw;
    }
  }
  return batch.take_results();
}

}  // namespace cupola
