#include "device/event_watcher.hpp"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <cupola/core/lifetime.hpp>

#include "core/immortal.hpp"
#include "core/workers.hpp"
#include "device/backoff.hpp"
#include "device/capture.hpp"

namespace cupola::detail {
namespace {

struct Watch {
  const void* lane;
  Event event;
  std::function<void(std::exception_ptr)> finished;
};

class EventWatcher {
 public:
  EventWatcher() {
    start_background_thread("cupola-watcher", [this] { run(); });
    std::atexit([] {
      begin_exit();
      // The driver must not be torn down under a poll.
      if (!forked) const std::lock_guard wait_for_poll{immortal<EventWatcher>().polling_};
    });
  }

  void add(Watch watch) {
    const std::lock_guard lock{mutex_};
    arrivals_.push_back(std::move(watch));
    has_arrivals_.notify_one();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void run() {
    auto last_news = Clock::now();
    std::chrono::nanoseconds pause{};
    while (!must_leak()) {
      const bool any_new = take_arrivals(pause);
      const auto start = Clock::now();
      const bool any_done = sweep();
      const auto end = Clock::now();
      if (any_new || any_done) last_news = end;
      // Many lanes make a sweep slow; leave most of the time to those who are launching.
      pause = std::max<std::chrono::nanoseconds>(poll_interval(end - last_news), 3 * (end - start));
    }
  }

  bool take_arrivals(std::chrono::nanoseconds pause) {
    std::unique_lock lock{mutex_};
    const auto any = [this] { return !arrivals_.empty(); };
    if (lanes_.empty()) {
      has_arrivals_.wait(lock, any);
    } else if (!has_arrivals_.wait_for(lock, pause, any)) {
      return false;
    }
    std::vector<Watch> arrivals = std::exchange(arrivals_, {});
    lock.unlock();
    for (Watch& watch : arrivals) lanes_[watch.lane].push_back(std::move(watch));
    return true;
  }

  bool sweep() {
    bool any_done = false;
    for (auto lane = lanes_.begin(); lane != lanes_.end();) {
      std::deque<Watch>& watches = lane->second;
      std::exception_ptr failure;
      while (!watches.empty() && has_ended(watches.front().event, failure)) {
        watches.front().finished(std::exchange(failure, nullptr));
        watches.pop_front();
        any_done = true;
      }
      lane = watches.empty() ? lanes_.erase(lane) : std::next(lane);
    }
    return any_done;
  }

  bool has_ended(const Event& event, std::exception_ptr& failure) {
    const std::lock_guard lock{polling_};
    try {
      if (must_leak()) return false;
      const RelaxedCapture relaxed;
      return event.is_done();
    } catch (...) {
      if (suspended) return false;
      failure = std::current_exception();
      return true;
    }
  }

  std::mutex mutex_;
  std::condition_variable has_arrivals_;
  std::vector<Watch> arrivals_;

  std::mutex polling_;
  std::unordered_map<const void*, std::deque<Watch>> lanes_;  // The watcher's thread alone.
};

}  // namespace

void watch_event(const void* lane, Event event, std::function<void(std::exception_ptr)> finished) {
  immortal<EventWatcher>().add({lane, std::move(event), std::move(finished)});
}

}  // namespace cupola::detail
