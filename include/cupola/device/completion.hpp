#pragma once

#include <chrono>
#include <coroutine>
#include <exception>

#include <cupola/core/callable.hpp>
#include <cupola/core/handle.hpp>

namespace cupola {

namespace detail {
struct CompletionState;
}

/// Runs on one of Cupola's worker threads, where CUDA may be called. Its argument is null, or the
/// reason why the work failed. What it throws goes to the warning sink.
using Notification = Callable<std::exception_ptr>;

/// A future for work on the device. `co_await` resumes on a worker thread, or throws its failure.
class Completion : public Handle<detail::CompletionState> {
 public:
  /// True once the work has ended, well or badly.
  bool is_ready() const;
  /// Returns `is_ready()`.
  bool wait_for(std::chrono::nanoseconds timeout) const;
  /// Waits, and throws if the work failed.
  void get() const;
  /// Has `notification` run when the work ends, or soon if it has ended.
  void then(Notification notification) const;

  bool await_ready() const { return is_ready(); }
  void await_suspend(std::coroutine_handle<> waiter) const {
    then([waiter](const std::exception_ptr&) { waiter.resume(); });
  }
  void await_resume() const { get(); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
