#include "memory/ordering.hpp"

#include <algorithm>

#include "core/failure.hpp"
#include "device/capture.hpp"
#include "memory/buffer_users.hpp"

namespace cupola::detail {
namespace {

bool is_default_handle(CUstream stream) {
  return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Another library works in the thread's context, if that is on the array's device.
ContextPointer context_of_producer(const Producer& producer, const StreamScope& on) {
  const auto named = [&](CUcontext handle) {
    return handle == on.context->handle ? on.context : context_for(handle);
  };
  if (producer.context) return named(producer.context);
  const bool is_any = producer.stream == kAnyStream;
  if (!is_any && !is_default_handle(producer.stream))
    return named(context_of_stream(producer.stream));
  if (CUcontext current = ContextScope::callers_context()) {
    ContextPointer context = named(current);
    // A primary context's work includes that of its green contexts.
    if (context->device == producer.device && !(is_any && context->green)) return context;
  }
  return primary_context(producer.device);
}

/// Whether another library would take the handle of `on` for a different context's default stream.
bool is_mistaken_by_others(const StreamScope& on) {
  if (!on.state.is_default() || !on.context_scope().has_switched()) return false;
  CUcontext current = ContextScope::callers_context();
  return current ? context_for(current)->device == on.context->device : !on.context->is_primary;
}

}  // namespace

bool Ordering::is_captured() {
  if (!is_captured_) is_captured_ = on_.is_capturing();
  return *is_captured_;
}

void Ordering::add_unsettled(BufferState& root) {
  using enum BufferState::Tracking;
  if (root.producer) return add(root.producer);
  if (root.tracking != None) {
    if (is_captured()) return;  // The graph keeps the buffer.
    if (BufferUsers* users = root.known_users.load(std::memory_order_acquire)) {
      for (const Event& event : users->prerequisites())
        on_.cuda.cuStreamWaitEvent(on_.handle, state_of(event).handle, 0);
    }
    if (root.tracking == EachUse) return to_mark_.push_back(&root);
    if (root.is_freed_on(on_)) {
      // The free follows this work by itself.
    } else if (on_.state.is_owned) {
      root.users().add_stream(stream_);
    } else if (on_.state.is_default()) {
      root.users().add_stream(default_stream_of(on_.context, CU_STREAM_LEGACY));
    } else {
      return to_mark_.push_back(&root);  // A borrowed stream may be destroyed before the buffer.
    }
  }
  root.settled_queue.store(on_.queue(), std::memory_order_relaxed);
}

void Ordering::keep(Buffer buffer) {
  // Such buffers wait in the release queue, which a loop of nothing but launches would never drain.
  static std::atomic<unsigned> count;
  if (++count % 64 == 0) safe_point();
  if (!is_captured()) to_mark_.push_back(&state_of(kept_.emplace_back(std::move(buffer))));
}

CUevent Ordering::own_event() { return event_ ? *event_ : event_.emplace(*on_.context); }

[[gnu::hot]] void Ordering::add(const Producer& given, bool is_waited_for) {
  if (!on_.state.orders_arrays.load(std::memory_order_relaxed)) return;
  is_waited_for = is_waited_for && !is_mistaken_by_others(on_);
  Producer producer = given;
  if (producer.device < 0) producer.device = on_.context->device;
  auto* const known = std::ranges::find_if(others_, [&](const OtherStream& other) {
    return other.producer.device == producer.device && other.producer.context == producer.context &&
           (producer.stream ? other.producer.stream == producer.stream
                            : other.producer.query == producer.query);
  });
  if (known != others_.end()) {
    if (known->context && !is_waited_for && !std::exchange(known->is_waited_for, true))
      wait_for(*known);
    return;
  }
  if (!producer.stream)
    producer.stream = producer.query.ask(producer.query.library, producer.device);
  const bool is_default = is_default_handle(producer.stream);
  const bool has_our_handle = producer.stream == on_.handle;
  OtherStream other{producer, nullptr, !is_waited_for};
  bool is_in_callers_green = false;
  if (producer.stream && (!has_our_handle || is_default)) {
    other.context = context_of_producer(producer, on_);
    is_in_callers_green = is_default && !producer.context && other.context->green;
    const bool is_ours = has_our_handle && other.context == on_.context;
    if (is_ours || (is_waited_for ? is_captured() : !wait_for(other))) other.context = nullptr;
  }
  others_.emplace_back() = std::move(other);
  if (is_in_callers_green) {  // The library may have queued work before that was made current.
    producer.context = primary_context(producer.device)->handle;
    add(producer);
  }
}

/// False where that would tie a capture to work outside it.
[[gnu::hot]] bool Ordering::wait_for(const OtherStream& other) {
  const Driver& cuda = on_.cuda;
  CUstream stream = other.producer.stream;
  if (stream == kAnyStream) {
    if (is_captured()) return false;
    if (is_any_builder_capturing()) {
      throw StateError(
          "the array's library does not name its stream, and waiting for every stream would spoil "
          "a capture: end the capture first, or order by hand and turn orders_arrays off");
    }
    const ScratchEvent event{*other.context};
    record_context(*other.context, event);
    cuda.cuStreamWaitEvent(on_.handle, event, 0);
    return true;
  }

  std::optional<ContextScope> scope;
  if (other.context != on_.context || is_default_handle(other.producer.stream))
    scope.emplace(*other.context);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = cuda.cuStreamIsCapturing.attempt(stream, &status);
  // The legacy stream takes no work while a stream that it would wait for is captured.
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return false;
  cuda.cuStreamIsCapturing.check(asked);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE && is_captured()) return false;
  std::optional<ScratchEvent> theirs;
  CUevent event = other.context == on_.context ? own_event() : theirs.emplace(*other.context);
  cuda.cuEventRecord(event, stream);
  scope.reset();
  cuda.cuStreamWaitEvent(on_.handle, event, 0);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {  // This stream is now a branch of that capture.
    on_.state.may_capture = true;
    is_captured_ = true;
  }
  return true;
}

[[gnu::hot]] void Ordering::hold_up(const OtherStream& other, CUevent end) const {
  if (other.producer.stream != kAnyStream) {
    std::optional<ContextScope> scope;
    if (other.context != on_.context || is_default_handle(other.producer.stream))
      scope.emplace(*other.context);
    on_.cuda.cuStreamWaitEvent(other.producer.stream, end, 0);
  } else if (is_any_builder_capturing() || !on_.cuda.cuCtxWaitEvent) {
    const RelaxedCapture relaxed;
    on_.cuda.cuEventSynchronize(end);
  } else {
    on_.cuda.cuCtxWaitEvent(other.context->handle, end);
  }
}

[[gnu::hot]] void Ordering::finish_unsettled() {
  const bool was_captured = is_captured_.value_or(false);
  try {
    CUevent end = nullptr;
    for (const OtherStream& other : others_) {
      if (!other.context) continue;
      if (!end) on_.cuda.cuEventRecord(end = own_event(), on_.handle);
      hold_up(other, end);
    }
    event_.reset();  // Marking a buffer can use it again.
    if (was_captured) return;
    for (BufferState* root : to_mark_) root->users().add_event(stream_, on_);
  } catch (const Error& error) {
    if (was_captured) throw;
    // The operation is queued, and waiting for it is the other way to the same order.
    on_.cuda.cuStreamSynchronize(on_.handle);
    warn(fmt::format("waited on the host to order an operation: {}", error.what()));
  }
}

}  // namespace cupola::detail
