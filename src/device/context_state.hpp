#pragma once

#include <memory>

#include <cupola/device/context.hpp>

#include "api/driver.hpp"
#include "core/access.hpp"

namespace cupola::detail {

/// Per-device tables have this many slots; CUDA itself shows no more.
constexpr int kMostDevices = 64;

struct ContextState {
  static constexpr const char* kKind = "Context";

  CUcontext handle;
  int device;
  bool is_primary;
  Owner owner;
  /// The driver's. Unlike the handle, it is never reused, and a reset changes it.
  unsigned long long id = 0;
  /// Set once a primary context is seen to have been reset. A new state then takes its place.
  mutable std::atomic<bool> is_reset{false};
  /// Set for a green context that Cupola made.
  CUgreenCtx green = nullptr;
};

/// Asks the driver whether another library has reset the context, and with that destroyed all in
/// it.
bool has_been_reset(const ContextState& context);
/// The same for a caller that cannot throw: it sets `is_reset`, and returns any other failure.
CUresult look_for_reset(const ContextState& context) noexcept;
[[noreturn]] void refuse_reset_context();

inline const ContextState& require_live(const ContextState& context) {
  if (context.is_reset.load(std::memory_order_relaxed)) [[unlikely]] {
    refuse_reset_context();
  }
  return context;  // NOLINT(bugprone-return-const-ref-from-parameter): contexts are shared
}

using ContextPointer = std::shared_ptr<const ContextState>;

/// Retained on first use and kept for good: releasing the last reference would reset it under
/// every other library in the process.
const ContextPointer& primary_context(int device);
/// The same after asking the driver about a reset, for calls that are not hot.
const ContextPointer& checked_primary_context(int device);

ContextPointer context_for(CUcontext handle, Owner owner = {});
/// Null unless it is one of Cupola's.
ContextPointer find_green_context(CUcontext handle);

/// The context of a stream that is not a default one.
CUcontext context_of_stream(CUstream stream);
/// Has `event` follow all the work in `context`. Before CUDA 12.5, this waits for that work
/// instead.
void record_context(const ContextState& context, CUevent event);

inline CUcontext current_context(const Driver& cuda) {
  CUcontext current = nullptr;
  cuda.cuCtxGetCurrent(&current);
  return current;
}

/// The calling thread's context, or the first device's if it has none.
ContextPointer ambient_context(CUcontext current = current_context(driver()));
/// The calling thread's context if it is on `device`, and otherwise that device's primary one.
/// With a device of -1 it is `any_context`.
ContextPointer context_on(int device);
/// For a call that needs some context. One is made only if the process has none.
ContextPointer any_context();

/// For a call that nobody could catch the failure of. It is no news once the driver has gone or the
/// device has faulted.
void warn_if_failed(CUresult status, const char* action, const char* call) noexcept;

/// Makes a context current for a while, and then restores the caller's.
class ContextScope {
 public:
  ContextScope(const Driver& table, CUcontext context)
      : ContextScope(table, context, current_context(table)) {}
  /// For a caller that has just asked which is `current`.
  ContextScope(const Driver& table, CUcontext context, CUcontext current) : cuda(table) {
    if (current != context) push(context, current);
  }
  explicit ContextScope(CUcontext context) : ContextScope(driver(), context) {}
  explicit ContextScope(const ContextState& context) : ContextScope(require_live(context).handle) {}
  ContextScope(const ContextScope&) = delete;
  ~ContextScope() {
    if (pushed_) pop();
  }

  bool has_switched() const { return pushed_; }
  /// The context that this thread had before any scope switched it. Null if it had none.
  static CUcontext callers_context();

  const Driver& cuda;

 private:
  void push(CUcontext context, CUcontext current);
  void pop() const noexcept;

  bool pushed_ = false;
};

}  // namespace cupola::detail
