#include "device/event_watcher.hpp"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <cupola/core/lifetime.hpp>

#include "core/failure.hpp"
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
    finish_notifications = []() noexcept { immortal<EventWatcher>().finish_ended(); };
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

  /// At exit: has every event looked at once more, and lets the workers run what that releases.
  void finish_ended() {
    using namespace std::chrono_literals;
    constexpr auto kPatience = 10s;
    std::unique_lock lock{mutex_};
    is_sweep_wanted_ = true;
    has_arrivals_.notify_one();
    has_swept_.wait_for(lock, kPatience, [this] { return !is_sweep_wanted_; });
    lock.unlock();
    if (const std::size_t left = wait_for_workers(kPatience)) {
      warn(fmt::format("exiting with {} notifications unfinished: none has returned for {} s", left,
                       kPatience.count()));
    }
  }

  void run() {
    auto last_news = Clock::now();
    std::chrono::nanoseconds pause{};
    while (!must_leak()) {
      const auto [any_new, is_wanted] = take_arrivals(pause);
      const auto start = Clock::now();
      const bool any_done = sweep();
      const auto end = Clock::now();
      if (is_wanted) {
        const std::lock_guard lock{mutex_};
        is_sweep_wanted_ = false;
        has_swept_.notify_all();
      }
      if (any_new || any_done) last_news = end;
      // Many lanes make a sweep slow; leave most of the time to those who are launching.
      pause = std::max<std::chrono::nanoseconds>(poll_interval(end - last_news), 3 * (end - start));
    }
  }

  /// Whether there were any, and whether exit is waiting for the next sweep.
  std::pair<bool, bool> take_arrivals(std::chrono::nanoseconds pause) {
    std::unique_lock lock{mutex_};
    const auto any = [this] { return !arrivals_.empty() || is_sweep_wanted_; };
    if (lanes_.empty()) {
      has_arrivals_.wait(lock, any);
    } else if (!has_arrivals_.wait_for(lock, pause, any)) {
      return {};
    }
    const bool is_wanted = is_sweep_wanted_;
    std::vector<Watch> arrivals = std::exchange(arrivals_, {});
    lock.unlock();
    for (Watch& watch : arrivals) lanes_[watch.lane].push_back(std::move(watch));
    return {true, is_wanted};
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
  std::condition_variable has_swept_;
  bool is_sweep_wanted_ = false;

  std::mutex polling_;
  std::unordered_map<const void*, std::deque<Watch>> lanes_;  // The watcher's thread alone.
};

}  // namespace

void watch_event(const void* lane, Event event, std::function<void(std::exception_ptr)> finished) {
  if (exiting) throw StateError("the process is exiting, and runs no more notifications: use sync");
  immortal<EventWatcher>().add({lane, std::move(event), std::move(finished)});
}

}  // namespace cupola::detail
