#include "core/workers.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "core/immortal.hpp"
#include "core/process.hpp"

namespace cupola::detail {
namespace {

class ThreadPool {
 public:
  ThreadPool() {
    constexpr int kThreads = 4;
    for (int i = 0; i < kThreads; ++i) start_background_thread("cupola-worker", [this] { work(); });
  }

  void submit(const void* lane, std::function<void()> body) {
    const std::lock_guard lock{mutex_};
    ++submitted_;
    if (lane) {
      const auto [entry, was_idle] = behind_.try_emplace(lane);
      if (!was_idle) return entry->second.push_back(std::move(body));
    }
    ready_.push_back({lane, std::move(body)});
    has_work_.notify_one();
  }

  std::size_t wait(std::chrono::milliseconds patience) {
    std::unique_lock lock{mutex_};
    const std::size_t wanted = submitted_;
    for (std::size_t seen = finished_; seen < wanted; seen = finished_) {
      if (!has_finished_.wait_for(lock, patience, [&] { return finished_ > seen; }))
        return wanted - seen;
    }
    return 0;
  }

 private:
  struct Task {
    const void* lane;
    std::function<void()> body;
  };

  void work() {
    std::unique_lock lock{mutex_};
    while (true) {
      has_work_.wait(lock, [this] { return !ready_.empty() && !must_leak(); });
      Task task = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      run_callback("a notification", task.body);
      task.body = nullptr;
      lock.lock();
      if (task.lane) advance(task.lane);
      ++finished_;
      has_finished_.notify_all();
    }
  }

  void advance(const void* lane) {
    auto& waiting = behind_.at(lane);
    if (waiting.empty()) {
      behind_.erase(lane);
      return;
    }
    ready_.push_back({lane, std::move(waiting.front())});
    waiting.pop_front();
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_finished_;
  std::size_t submitted_ = 0;
  std::size_t finished_ = 0;
  std::deque<Task> ready_;
  /// For each lane with a task ready or running, those that follow it.
  std::unordered_map<const void*, std::deque<std::function<void()>>> behind_;
};

}  // namespace

void start_background_thread(const char* name, std::function<void()> body) {
  std::thread{[name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    body();
  }}.detach();
}

void run_on_worker(const void* lane, std::function<void()> task) {
  immortal<ThreadPool>().submit(lane, std::move(task));
}

std::size_t wait_for_workers(std::chrono::milliseconds patience) {
  return immortal<ThreadPool>().wait(patience);
}

}  // namespace cupola::detail
