#pragma once

#include <cupola/launch/host_launch.hpp>

#include "core/process.hpp"

namespace cupola::detail {

/// Runs a callback on the driver's thread: CUDA is barred meanwhile, and nothing escapes.
template <class Callback>
void run_host_callback(const Callback& callback) noexcept {
  const DriverCallbackScope scope;
  run_callback("a host callback", callback);
}

/// What the driver calls for a graph's `HostCallback`, which the graph keeps.
inline void run_kept_callback(void* callback) noexcept {
  run_host_callback(*static_cast<HostCallback*>(callback));
}

class StreamScope;

/// Has it run once in the stream's order, and released afterwards, or when the context faults.
void enqueue_callback(const StreamScope& stream, HostCallback callback);

}  // namespace cupola::detail
