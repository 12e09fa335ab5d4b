#pragma once

#include "device/stream_state.hpp"

/// The driver's waits cannot be interrupted. On a thread whose waits should be, such as Python's
/// main one, these poll until the work has ended; elsewhere they return at once. Either way the
/// driver's own wait must follow, since only that flushes `printf` and lets pools shrink.
namespace cupola::detail {

void wait_interruptibly(const StreamScope& stream);
void wait_interruptibly(const EventState& event);
void wait_interruptibly(const ContextState& context);

}  // namespace cupola::detail
