#include "core/failure.hpp"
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

const std::optional<Event>& LaunchTracker::end_of_launches(CUgraphExec handle,
                                                           const ContextPointer& context) {
  if (!is_exposed && is_event_current_) return after_last_;
  if (!is_exposed && last_stream_ && !last_stream_->is_capturing()) {
    after_last_ = last_stream_->record();
  } else {
    // The driver orders an upload after every earlier launch, whoever made it.
    const RelaxedCapture relaxed;
    if (!upload_stream_) upload_stream_.emplace(Access::wrap<Context>(context));
    const StreamScope on{*upload_stream_};
    on.cuda.cuGraphUpload(handle, on.handle);
    after_last_ = upload_stream_->record();
  }
  is_event_current_ = true;
  return after_last_;
}

bool LaunchTracker::is_surely_idle() const {
  if (is_exposed) return false;
  const RelaxedCapture relaxed;
  if (is_event_current_) return !after_last_ || after_last_->is_done();
  return last_stream_ && !last_stream_->is_capturing() && last_stream_->is_done();
}

void ExecutableState::retire(Owner replaced) {
  if (!replaced) return;
  try {
    if (const std::optional<Event>& end = launches.end_of_launches(handle, context)) {
      retired.push_back(std::make_unique<AfterEvent>(*end, std::move(replaced)));
    } else {
      retired.push_back(std::make_unique<Held<Owner>>(std::move(replaced)));
    }
  } catch (const Error&) {
    in_use->others.push_back(std::move(replaced));  // The update itself has succeeded.
  }
}

void ExecutableLock::unlock_and_release() noexcept {
  auto retired = std::exchange(state_.retired, {});
  state_.mutex.unlock();
  safe_point();
  for (auto& each : retired) release(each.release());
}

}  // namespace cupola::detail
