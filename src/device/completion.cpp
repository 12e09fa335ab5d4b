#include <condition_variable>
#include <vector>

#include "core/failure.hpp"
#include "core/workers.hpp"
#include "device/event_watcher.hpp"
#include "device/stream_state.hpp"

namespace cupola {
namespace detail {

struct CompletionState final : Releasable {
  static constexpr const char* kKind = "Completion";

  void finish(const std::exception_ptr& outcome);

  std::mutex mutex;
  std::condition_variable ended;
  bool is_ready = false;
  std::exception_ptr failure;
  std::vector<Notification> waiting;
};

namespace {

void dispatch(const void* lane, Notification notification, std::exception_ptr failure) {
  run_on_worker(lane, [notification = std::move(notification), failure = std::move(failure)] {
    notification(failure);
  });
}

/// Watches for the end of the work that `stream` holds now.
template <class Finished>
void watch_stream(const Stream& stream, const Finished& finished) {
  // One handle, but a different queue for each thread.
  static thread_local const char per_thread_lane = 0;
  StreamState& state = state_of(stream);
  const void* lane = &state;
  if (state.handle == CU_STREAM_PER_THREAD) lane = &per_thread_lane;
  if (state.handle == CU_STREAM_LEGACY) lane = stream.context().handle();

  std::unique_lock lock{state.completion_order, std::defer_lock};
  try {
    StreamScope{stream}.refuse_capture("wait for work");
    lock.lock();
    // Holding the stream keeps its address from becoming another stream's lane.
    watch_event(lane, stream.record(),
                [lane, stream, finished](const std::exception_ptr& failure) mutable {
                  finished(lane, failure);
                });
  } catch (const Error& error) {
    // Once work has faulted, recording fails too. That is news for the waiter, not for the caller.
    if (error.domain() != ErrorDomain::Driver) throw;
    finished(lane, std::current_exception());
  }
}

}  // namespace

void CompletionState::finish(const std::exception_ptr& outcome) {
  std::unique_lock lock{mutex};
  is_ready = true;
  failure = outcome;
  std::vector<Notification> notifications = std::exchange(waiting, {});
  ended.notify_all();
  lock.unlock();
  for (Notification& notification : notifications) {
    dispatch(nullptr, std::move(notification), outcome);
  }
}

}  // namespace detail

using detail::state_of;

Completion Stream::completion() const {
  auto state = detail::make_state<detail::CompletionState>();
  detail::watch_stream(
      *this, [state](const void*, const std::exception_ptr& failure) { state->finish(failure); });
  return detail::Access::wrap<Completion>(std::move(state));
}

void Stream::notify(Notification notification) const {
  if (!notification) throw ValueError("notify needs something to call");
  // Shared, so that it can be moved out and have its last reference dropped by the worker.
  detail::watch_stream(*this, [slot = std::make_shared<Notification>(std::move(notification))](
                                  const void* lane, const std::exception_ptr& failure) {
    detail::dispatch(lane, std::move(*slot), failure);
  });
}

Completion Event::completion() const {
  const void* lane = &state_of(*this);
  detail::driver();
  auto state = detail::make_state<detail::CompletionState>();
  detail::watch_event(lane, *this,
                      [state](const std::exception_ptr& failure) { state->finish(failure); });
  return detail::Access::wrap<Completion>(std::move(state));
}

bool Completion::is_ready() const {
  auto& state = state_of(*this);
  const std::lock_guard lock{state.mutex};
  return state.is_ready;
}

bool Completion::wait_for(std::chrono::nanoseconds timeout) const {
  constexpr std::chrono::hours kLongest{24 * 365 * 100};  // Any more overflows the deadline.
  auto& state = state_of(*this);
  detail::driver();  // Refuses the places where the wait could never end.
  std::unique_lock lock{state.mutex};
  return state.ended.wait_for(lock, std::min<std::chrono::nanoseconds>(timeout, kLongest),
                              [&] { return state.is_ready; });
}

void Completion::get() const {
  wait_for(std::chrono::nanoseconds::max());
  if (state_->failure) std::rethrow_exception(state_->failure);
}

void Completion::then(Notification notification) const {
  if (!notification) throw ValueError("then needs something to call");
  // A copy: the notification may resume a coroutine that destroys this object.
  const auto state = detail::Access::share(*this);
  std::unique_lock lock{state->mutex};
  if (!state->is_ready) return state->waiting.push_back(std::move(notification));
  lock.unlock();
  detail::dispatch(nullptr, std::move(notification), state->failure);
}

}  // namespace cupola
