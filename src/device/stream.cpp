#include <unordered_map>

#include "core/failure.hpp"
#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"
#include "device/waiting.hpp"

namespace cupola {
namespace detail {
namespace {

struct OwnedStreams {
  std::mutex mutex;
  std::unordered_map<CUstream, std::weak_ptr<StreamState>> by_handle;
};

}  // namespace

std::shared_ptr<StreamState> find_owned_stream(CUstream handle) {
  auto& owned = immortal<OwnedStreams>();
  const std::lock_guard lock{owned.mutex};
  const auto found = owned.by_handle.find(handle);
  return found == owned.by_handle.end() ? nullptr : found->second.lock();
}

bool StreamState::free() {
  if (!is_owned) return true;
  auto& owned = immortal<OwnedStreams>();
  std::unique_lock lock{owned.mutex};
  owned.by_handle.erase(handle);
  lock.unlock();
  if (!has_been_reset(*context)) ContextScope{*context}.cuda.cuStreamDestroy(handle);
  return true;
}

std::string StreamState::describe() const {
  return fmt::format("stream {}", static_cast<void*>(handle));
}

Stream default_stream_of(const ContextPointer& context, CUstream handle) {
  // It owns nothing, so it needs no deferred release.
  auto state = std::make_shared<StreamState>();
  state->handle = handle;
  state->context = context;
  state->may_capture = true;
  return Access::wrap<Stream>(std::move(state));
}

Stream stream_on(const Stream& stream, int device) {
  const StreamState& state = state_of(stream);
  if (state.context) return stream;
  Stream placed = default_stream_of(context_on(device), state.handle);
  state_of(placed).was_null = state.was_null;
  state_of(placed).orders_arrays = state.orders_arrays.load();
  return placed;
}

void StreamScope::refuse_per_thread_in_green() {
  throw ValueError(
      "the per-thread default stream cannot be used in a green context: create a stream in it");
}

bool StreamScope::ask_if_capturing() const {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult status = cuda.cuStreamIsCapturing.attempt(handle, &capture);
  // The legacy stream, while a stream that it would wait for is captured.
  if (status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  cuda.cuStreamIsCapturing.check(status);
  return capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

void StreamScope::refuse_capture(std::string_view action) const {
  if (is_capturing()) fail<StateError>("cannot {} on a capturing stream", action);
}

}  // namespace detail

using detail::state_of;
using detail::StreamScope;

namespace {

[[gnu::noinline]] void capture_timing(const Stream& stream, const StreamScope& on,
                                      const Event& event) {
  const detail::CapturePoint point = capture_point(on);
  if (!point.graph) throw StateError("the capture has been invalidated");
  if (const auto listener = detail::listener_of(point.graph)) {
    listener->append(on, event);
  } else {
    detail::attach_to_graph(point.graph, std::make_unique<detail::Held<Event>>(event));
    on.cuda.cuEventRecordWithFlags(state_of(event).handle, on.handle, CU_EVENT_RECORD_EXTERNAL);
  }
  using Captured = detail::EventState::Captured;
  state_of(event).captured =
      std::make_unique<Captured>(Captured{stream.record(), stream, point.id});
}

void record_on(const Stream& stream, const StreamScope& on, const Event& event) {
  detail::EventState& marker = state_of(event);
  detail::require_live(*marker.context);
  if (on.state.may_capture.load(std::memory_order_relaxed)) {
    marker.may_capture.store(true, std::memory_order_relaxed);
  }
  if (marker.options.timing_enabled && on.is_capturing()) return capture_timing(stream, on, event);
  on.cuda.cuEventRecord(marker.handle, on.handle);
  if (marker.captured) marker.captured.reset();
}

}  // namespace

Stream::Stream(Device device, StreamOptions options) : Stream(device.working_context(), options) {}

Stream::Stream(const Context& context, StreamOptions options)
    : Handle(detail::make_state<detail::StreamState>()) {
  state_->context = detail::Access::share(context);
  const detail::ContextScope scope{*state_->context};
  if (options.priority) {
    int least = 0;
    int greatest = 0;
    scope.cuda.cuCtxGetStreamPriorityRange(&least, &greatest);
    if (*options.priority < greatest || *options.priority > least) {
      detail::fail<ValueError>("priority {} is out of range [{}, {}]", *options.priority, greatest,
                               least);
    }
  }
  const unsigned flags = options.nonblocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  CUgreenCtx green = state_->context->green;
  if (green && !options.nonblocking)
    throw ValueError("a green context's streams must be nonblocking");
  // In CUDA 12.4, a stream belongs to the green context that is current.
  if (green && scope.cuda.cuGreenCtxStreamCreate) {
    scope.cuda.cuGreenCtxStreamCreate(&state_->handle, green, flags, options.priority.value_or(0));
  } else {
    scope.cuda.cuStreamCreateWithPriority(&state_->handle, flags, options.priority.value_or(0));
  }
  state_->is_owned = true;
  state_->is_nonblocking = options.nonblocking;
  auto& owned = detail::immortal<detail::OwnedStreams>();
  const std::lock_guard lock{owned.mutex};
  owned.by_handle[state_->handle] = state_;
}

Stream Stream::borrow(CUstream_st* handle, Owner owner) {
  auto state = detail::make_state<detail::StreamState>();
  state->handle = handle ? handle : CU_STREAM_LEGACY;
  state->was_null = !handle;
  state->owner = std::move(owner);
  state->may_capture = true;
  if (!state->is_default()) state->context = detail::context_for(detail::context_of_stream(handle));
  return Stream{std::move(state)};
}

Stream Stream::legacy_default() { return detail::default_stream_of(nullptr, CU_STREAM_LEGACY); }

Stream Stream::per_thread_default() {
  return detail::default_stream_of(nullptr, CU_STREAM_PER_THREAD);
}

Stream Stream::default_for(Device device) {
  const bool per_thread = detail::setting_is_on("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM");
  return detail::default_stream_of(detail::checked_primary_context(device.id()),
                                   per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY);
}

Stream Stream::on(Device device) const { return detail::stream_on(*this, device.id()); }

CUstream_st* Stream::handle() const noexcept {
  if (!state_ || state_->was_null) return nullptr;
  state_->may_capture.store(true, std::memory_order_relaxed);
  return state_->handle;
}

Context Stream::context() const {
  const detail::ContextPointer& own = state_of(*this).context;
  return detail::Access::wrap<Context>(own ? own : detail::ambient_context());
}

Device Stream::device() const { return context().device(); }

bool Stream::is_nonblocking() const {
  if (state_of(*this).is_owned || state_->is_default()) return state_->is_nonblocking;
  const StreamScope stream{*this};
  stream.refuse_capture("ask for the flags");
  unsigned flags = 0;
  stream.cuda.cuStreamGetFlags(stream.handle, &flags);
  return (flags & CU_STREAM_NON_BLOCKING) != 0;
}

int Stream::priority() const {
  const StreamScope stream{*this};
  int priority = 0;
  stream.cuda.cuStreamGetPriority(stream.handle, &priority);
  return priority;
}

bool Stream::is_capturing() const { return StreamScope{*this}.is_capturing(); }

bool Stream::orders_arrays() const { return state_of(*this).orders_arrays; }

void Stream::set_orders_arrays(bool is_ordering) const {
  state_of(*this).orders_arrays = is_ordering;
}

Event Stream::record(EventOptions options) const {
  const StreamScope stream{*this};
  const bool is_plain = !options.timing_enabled && !options.blocking_sync && !options.ipc_enabled;
  auto marker = detail::make_state<detail::EventState>();
  marker->context = stream.context;
  marker->handle = is_plain ? take_spare_event(*stream.context) : nullptr;
  marker->is_owned = marker->handle != nullptr;
  if (!marker->handle) create_event(*marker, options);
  Event event = detail::Access::wrap<Event>(std::move(marker));
  record_on(*this, stream, event);
  return event;
}

void Stream::record(const Event& event) const {
  detail::EventState& marker = state_of(event);
  const StreamScope stream{*this, [&] { return marker.context->device; }};
  if (marker.context->device != stream.context->device) {
    detail::fail<ValueError>("an event of device {} cannot be recorded on a stream of device {}",
                             marker.context->device, stream.context->device);
  }
  record_on(*this, stream, event);
}

void Stream::wait(const Event& event) const {
  const detail::EventState& marker = state_of(event);
  if (const auto& captured = marker.captured;
      captured && capture_point(StreamScope{captured->stream}).id == captured->capture_id) {
    return wait(captured->plain);
  }
  const StreamScope stream{*this};
  detail::require_live(*marker.context);
  if (marker.may_capture) stream.state.may_capture = true;
  stream.cuda.cuStreamWaitEvent(stream.handle, marker.handle, 0);
}

void Stream::wait(const Stream& other) const {
  // A default stream with no device of its own is that of this one's context.
  const StreamScope stream{*this};
  wait(other.record());
}

bool Stream::is_done() const {
  const StreamScope stream{*this};
  stream.refuse_capture("ask for progress");
  const CUresult status = stream.cuda.cuStreamQuery.attempt(stream.handle);
  if (status != CUDA_ERROR_NOT_READY) stream.cuda.cuStreamQuery.check(status);
  return status == CUDA_SUCCESS;
}

void Stream::sync() const {
  {
    detail::StreamState& state = state_of(*this);
    // Others can queue work on a stream whose handle they have.
    const bool may_take_long = state.may_be_busy || state.may_capture;
    const StreamScope stream{state, detail::ContextNeed::ForDefaultStreams};
    if (may_take_long) detail::wait_interruptibly(stream);
    state.may_be_busy.store(false, std::memory_order_relaxed);
    stream.cuda.cuStreamSynchronize(stream.handle);
  }
  detail::safe_point();
}

void Stream::sync(std::chrono::nanoseconds timeout) const {
  StreamScope{*this}.refuse_capture("wait");
  record().sync(timeout);
}

bool Stream::operator==(const Stream& other) const noexcept {
  if (!state_ || !other.state_) return state_ == other.state_;
  const auto& mine = state_->context;
  const auto& theirs = other.state_->context;
  return state_->handle == other.state_->handle &&
         (!mine || !theirs || mine->handle == theirs->handle);
}

}  // namespace cupola
