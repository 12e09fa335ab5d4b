#include "device/stream_state.hpp"
#include "graph/executable/executable_state.hpp"

namespace cupola::detail {
namespace {

/// Waits in the release queue until its event is done.
struct AfterEvent final : Releasable {
  AfterEvent(Event done, Owner kept) : event(std::move(done)), owner(std::move(kept)) {}

  bool free() override {
    const RelaxedCapture relaxed;
    return event.is_done();
  }
  std::string describe() const override { return "what a graph no longer uses"; }

  Event event;
  Owner owner;
};

}  // namespace

void LaunchTracker::note_launch(const Stream& stream) {
  is_event_current_ = false;
  if (state_of(stream).is_owned) {
    if (!last_stream_ || last_stream_->identity() != stream.identity()) last_stream_ = stream;
    return;
  }
  // A borrowed stream may be gone, or mean another queue, by the time that the event is needed.
  last_stream_.reset();
  try {
    after_last_ = stream.record();
    is_event_current_ = true;
  } catch (const Error&) {
    after_last_.reset();  // The launch has succeeded, but its end cannot be told.
  }
}

bool LaunchTracker::release_after_launches(Owner owner) {
  if (is_blind) return false;
  if (!is_event_current_) {
    try {
      if (!last_stream_ || last_stream_->is_capturing()) return false;
      after_last_ = last_stream_->record();
    } catch (const Error&) {
      return false;  // The update itself has succeeded.
    }
    is_event_current_ = true;
    safe_point();
  }
  if (after_last_) release(new AfterEvent{*after_last_, std::move(owner)});
  return true;
}

}  // namespace cupola::detail
