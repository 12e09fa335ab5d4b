#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace cupola::detail {

/// Runs tasks that compile, on threads whose calls of NVRTC go to worker processes. Destroying it
/// stops those that are running.
class Batch {
 public:
  /// `task` is called with each number below `count`, and must not throw. 0 `workers` is no limit
  /// but the machine's.
  Batch(std::size_t count, unsigned workers, std::function<void(std::size_t)> task);
  Batch(const Batch&) = delete;
  ~Batch();

  /// The next task to have ended; empty if none does within a moment.
  std::optional<std::size_t> next_ended();

  /// The batch whose task this thread is running, if its compiles are to go to workers.
  static Batch* current();
  std::stop_token stop_token() const { return stop_.get_token(); }

  /// Called by each compile that lacks the precompiled header `key`. Once a second one has asked,
  /// `make` is run once. It is told whether the others wait for it, which they do if that is
  /// sooner.
  void want_header(const std::string& key, const std::function<void(bool is_awaited)>& make);

 private:
  struct WantedHeader {
    int requests = 0;
    bool is_awaited = false;
  };

  void work();

  const std::size_t count_;
  const std::function<void(std::size_t)> task_;
  std::size_t thread_count_;
  bool uses_workers_;
  std::stop_source stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t next_ = 0;
  std::deque<std::size_t> ended_;
  std::map<std::string, WantedHeader> headers_;
  std::vector<std::jthread> threads_;
};

}  // namespace cupola::detail
