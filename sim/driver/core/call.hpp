// What every exported function goes through.
//
// One lock guards all of the driver's state. A call holds it except while it waits, and queued work
// runs without it. So whatever a call still needs after a wait, it must hold by shared_ptr.
#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>
#include <type_traits>

#include "driver/core/refusal.hpp"

namespace cupola::sim {

std::mutex& driver_mutex();

/// State that is never destroyed, because the driver's threads and late callers outlive `exit`.
template <class T>
T& immortal() {
  static T& instance = *new T;
  return instance;
}

enum class Allowed {
  kAfterInit,    ///< After cuInit, and not inside a host callback.
  kInCallback,   ///< After cuInit, on any thread.
  kWhileLocked,  ///< Like kAfterInit, but a lock for a checkpoint does not hold it up.
  kAlways,       ///< Also before cuInit, at exit and in a forked child. Takes no lock.
};

CUresult run_call(const char* function, Allowed allowed, CUresult (*invoke)(const void*),
                  const void* body);

/// Runs `body` as the driver function `function`. A Refusal becomes the result, and is logged.
template <class Body>
CUresult call(const char* function, Allowed allowed, const Body& body) {
  const auto invoke = [](const void* erased) {
    const Body& typed = *static_cast<const Body*>(erased);
    if constexpr (std::is_void_v<decltype(typed())>) {
      typed();
      return CUDA_SUCCESS;
    } else {
      return typed();
    }
  };
  return run_call(function, allowed, invoke, &body);
}

template <class Body>
CUresult call(const char* function, const Body& body) {
  return call(function, Allowed::kAfterInit, body);
}

/// Has this thread's call run user code before it returns, without the lock and with calls
/// forbidden. False if the thread is in no call.
bool run_as_call_ends(std::function<void()> code);

/// False before cuInit, once exit has begun, and in a forked child.
bool driver_is_running();

/// Marks this thread as one of the driver's own, on which user code may not call CUDA.
void forbid_calls_on_this_thread();

}  // namespace cupola::sim
