#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <utility>

/// What this process, and this thread, may do at the moment.
namespace cupola::detail {

inline std::atomic<bool> exiting{false};
/// Set in a child whose parent had started CUDA.
inline std::atomic<bool> forked{false};
/// Set from `suspend_self` to `resume_self`, when a call of the driver would block.
inline std::atomic<bool> suspended{false};
inline std::atomic<bool> has_run_callbacks{false};
inline thread_local bool is_running_callback = false;

/// A shared library reaches a thread's own variable through a call, which most programs are spared.
inline bool in_driver_callback() noexcept {
  return has_run_callbacks.load(std::memory_order_relaxed) && is_running_callback;
}

/// Whether the driver is gone or was never this process's, so that nothing may be freed.
inline bool must_leak() noexcept {
  return exiting.load(std::memory_order_relaxed) || forked.load(std::memory_order_relaxed);
}

/// Set by the first notification, and called as exit begins.
inline std::atomic<void (*)() noexcept> finish_notifications{nullptr};

/// Starts watching for exit and fork. Called after `cuInit`, so as to run before its exit handlers.
void watch_process();

/// Marks the time that user code spends on a thread of the driver's.
class DriverCallbackScope {
 public:
  DriverCallbackScope() noexcept : before_(std::exchange(is_running_callback, true)) {
    if (!has_run_callbacks.load(std::memory_order_relaxed)) has_run_callbacks = true;
  }
  DriverCallbackScope(const DriverCallbackScope&) = delete;
  ~DriverCallbackScope() { is_running_callback = before_; }

 private:
  bool before_;
};

/// For a variable that background threads write often, and that would otherwise slow down the
/// readers of its neighbours.
template <class Value>
struct alignas(64) LoneAtomic : std::atomic<Value> {};

inline LoneAtomic<int> running_callbacks;

/// Parks the thread or reports the exception, as fits what a user's callback threw.
void handle_callback_exception(const char* where) noexcept;

/// Runs user code on a background thread, unless exit has begun. Nothing escapes.
template <class Callback>
void run_callback(const char* where, const Callback& callback) noexcept {
  ++running_callbacks;
  try {
    if (!exiting) callback();
  } catch (...) {
    handle_callback_exception(where);
  }
  --running_callbacks;
}

/// An environment variable, unless it is unset or empty.
std::optional<std::string> setting(const char* name);
/// Whether one is set to anything but 0, false, no or off.
bool setting_is_on(const char* name);

}  // namespace cupola::detail
