#include "code/workers/worker_pool.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>

#include "api/toolkit.hpp"
#include "core/failure.hpp"
#include "core/machine.hpp"
#include "core/release.hpp"
#include "core/subprocess.hpp"

namespace cupola::detail {
namespace {

using namespace std::chrono_literals;
using WorkerClock = std::chrono::steady_clock;

constexpr auto kIdleLife = 3s;
/// A worker's peak with CUB's headers is half of this.
constexpr std::uint64_t kMemoryPerWorker = std::uint64_t{512} << 20;
/// So that whatever NVRTC leaks stays small.
constexpr int kJobsPerWorker = 500;

void check_for_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) throw StateError("the compile was stopped");
  if (embedding.is_interruptible && embedding.is_interruptible()) embedding.check_interrupt();
}

struct Worker {
  static std::unique_ptr<Worker> start() {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      fail_with_errno("start", "a compile worker");
    auto worker = std::make_unique<Worker>(Descriptor{ends[0], "a compile worker"});
    const Descriptor theirs{ends[1], "a compile worker"};
    worker->pid = start_service({worker_program(), toolkit().nvrtc.path()},
                                {"CUDA_VISIBLE_DEVICES="}, theirs.number(), kWorkerSocket);
    return worker;
  }

  explicit Worker(Descriptor own_end) : socket(std::move(own_end)) {}

  /// Its end counts too.
  bool has_news(std::chrono::milliseconds patience) const {
    pollfd news{socket.number(), POLLIN, 0};
    return ::poll(&news, 1, static_cast<int>(patience.count())) > 0;
  }

  Descriptor socket;
  pid_t pid = 0;
  int jobs = 0;
  WorkerClock::time_point idle_since{};
};

class WorkerPool {
 public:
  /// A forked child starts afresh: the workers and the threads were its parent's.
  static WorkerPool& get() {
    static std::atomic<WorkerPool*> current{nullptr};
    WorkerPool* pool = current;
    if (pool && pool->owner_ == ::getpid()) return *pool;
    auto fresh = std::make_unique<WorkerPool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  std::unique_ptr<Worker> acquire(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    if (busy_ == 0 && idle_.empty()) limit_ = most_workers();
    while (!freed_.wait_for(lock, 20ms, [this] { return busy_ < std::max(limit_, 1U); })) {
      lock.unlock();
      check_for_stop(stop);
      lock.lock();
    }
    ++busy_;
    while (!idle_.empty()) {
      std::unique_ptr<Worker> worker = std::move(idle_.back());
      idle_.pop_back();
      if (!worker->has_news(0ms)) return worker;
      ending_.push_back(worker->pid);
    }
    lock.unlock();
    try {
      return Worker::start();
    } catch (...) {
      release(nullptr, false);
      throw;
    }
  }

  /// A worker that is not kept sees its socket close, and exits at once.
  void release(std::unique_ptr<Worker> worker, bool is_reusable) {
    const std::lock_guard lock{mutex_};
    --busy_;
    freed_.notify_one();
    if (!worker) return;
    if (is_reusable && ++worker->jobs < kJobsPerWorker) {
      worker->idle_since = WorkerClock::now();
      idle_.push_back(std::move(worker));
    } else {
      dismiss(*worker);
    }
    start_reaper();
  }

  void reap_later(pid_t child) {
    const std::lock_guard lock{mutex_};
    ending_.push_back(child);
    start_reaper();
  }

 private:
  void dismiss(const Worker& worker) {
    ::shutdown(worker.socket.number(), SHUT_RDWR);  // A forked child may hold it open.
    if (worker.pid != 0) ending_.push_back(worker.pid);
  }

  void start_reaper() {
    if (!has_reaper_) std::thread{[this] { reap(); }}.detach();
    has_reaper_ = true;
  }

  void reap() {
    std::unique_lock lock{mutex_};
    while (!idle_.empty() || !ending_.empty()) {
      lock.unlock();
      std::this_thread::sleep_for(100ms);
      lock.lock();
      while (!idle_.empty() && WorkerClock::now() - idle_.front()->idle_since > kIdleLife) {
        dismiss(*idle_.front());
        idle_.erase(idle_.begin());
      }
      std::erase_if(ending_, [](pid_t child) { return ::waitpid(child, nullptr, WNOHANG) != 0; });
    }
    has_reaper_ = false;
  }

  const pid_t owner_ = ::getpid();
  std::mutex mutex_;
  std::condition_variable freed_;
  /// The one that has been idle longest is first.
  std::vector<std::unique_ptr<Worker>> idle_;
  std::vector<pid_t> ending_;
  unsigned busy_ = 0;
  unsigned limit_ = 0;
  bool has_reaper_ = false;
};

[[noreturn]] void report_crash(Worker& worker, const std::string& name) {
  int status = 0;
  ::shutdown(worker.socket.number(), SHUT_RDWR);
  while (::waitpid(worker.pid, &status, 0) < 0 && errno == EINTR) continue;
  worker.pid = 0;
  const std::string cause = WIFSIGNALED(status)
                                ? ::strsignal(WTERMSIG(status))
                                : fmt::format("exit status {}", WEXITSTATUS(status));
  throw WorkerCrash(
      fmt::format(
          "{} did not compile: the compiler's process ended ({}){}", name, cause,
          WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL ? ", perhaps for want of memory" : ""),
      {ErrorDomain::Nvrtc, 0, "nvrtcCompileProgram", cause});
}

std::filesystem::path working_folder() {
  std::error_code has_been_removed;
  return std::filesystem::current_path(has_been_removed);
}

}  // namespace

std::filesystem::path worker_program() { return own_library_folder() / "cupola-compile-worker"; }

unsigned most_workers() {
  if (::access(worker_program().c_str(), X_OK) != 0) return 0;
  return std::clamp<std::uint64_t>(available_host_memory() / kMemoryPerWorker, 1,
                                   usable_processors());
}

NvrtcResult run_in_worker(NvrtcJob job, std::optional<HeaderDestination> destination,
                          const std::stop_token& stop) {
  const std::string name = job.name;
  const std::string request =
      encode(WorkerRequest{working_folder(), std::move(job), std::move(destination)});
  WorkerPool& pool = WorkerPool::get();
  std::unique_ptr<Worker> worker = pool.acquire(stop);
  std::optional<std::string> answer;
  try {
    if (send_message(worker->socket.number(), request)) {
      while (!worker->has_news(20ms)) check_for_stop(stop);
      answer = receive_message(worker->socket.number());
    }
    if (!answer) report_crash(*worker, name);
  } catch (...) {
    pool.release(std::move(worker), false);
    throw;
  }
  pool.release(std::move(worker), true);
  return decode_result(*answer);
}

void precompile_in_background(NvrtcJob job, HeaderDestination destination) {
  const std::unique_ptr<Worker> worker = Worker::start();
  send_message(worker->socket.number(), encode(WorkerRequest{working_folder(), std::move(job),
                                                             std::move(destination), true}));
  WorkerPool::get().reap_later(worker->pid);
}

}  // namespace cupola::detail
