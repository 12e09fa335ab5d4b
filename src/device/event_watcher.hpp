#pragma once

#include <exception>
#include <functional>

#include <cupola/device/event.hpp>

namespace cupola::detail {

/// Calls `finished`, on the watcher's one thread, once `event` is done or its work has failed.
/// It must be quick and must not throw.
///
/// The watcher polls, because anything queued on a stream to signal the host would hold that
/// stream up. Events with the same `lane` must finish in order; only the first of each is polled.
void watch_event(const void* lane, Event event, std::function<void(std::exception_ptr)> finished);

}  // namespace cupola::detail
