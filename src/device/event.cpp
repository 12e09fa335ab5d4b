#include <array>
#include <mutex>
#include <thread>

#include "core/failure.hpp"
#include "device/backoff.hpp"
#include "device/stream_state.hpp"
#include "device/waiting.hpp"

namespace cupola {
namespace detail {

namespace {

/// Making and destroying an event costs as much as recording it, so each device keeps the last one.
struct SpareEvent {
  std::atomic<CUevent> event{nullptr};
  std::atomic<const ContextState*> context{nullptr};
};
std::array<SpareEvent, kMostDevices> spare_events;

void destroy_spare_events() noexcept {
  for (auto& spare : spare_events) {
    if (!spare.event.load(std::memory_order_relaxed)) continue;
    warn_if_failed(look_for_reset(*spare.context), "checking a spare event", "cuCtxGetId");
    if (CUevent event = spare.event.exchange(nullptr); event && !spare.context.load()->is_reset) {
      const auto& destroy = driver().cuEventDestroy;
      warn_if_failed(destroy.attempt(event), "releasing a spare event", destroy.name);
    }
  }
}

/// Null unless it is a live primary context. A spare from before a reset is forgotten.
SpareEvent* spare_of(const ContextState& context) noexcept {
  if (!context.is_primary || context.is_reset.load(std::memory_order_relaxed)) return nullptr;
  SpareEvent& spare = spare_events[context.device];
  if (spare.context.load(std::memory_order_acquire) != &context) [[unlikely]] {
    static std::mutex mutex;
    const std::lock_guard lock{mutex};
    if (spare.context != &context) spare.event = nullptr;
    spare.context = &context;
    add_collector(destroy_spare_events);
  }
  return &spare;
}

bool keep_as_spare(CUevent event, const ContextState& context) noexcept {
  SpareEvent* spare = spare_of(context);
  CUevent none = nullptr;
  return spare && spare->event.compare_exchange_strong(none, event);
}

/// For a call that gives the event to the driver.
const EventState& live_state_of(const Event& event) {
  require_live(*state_of(event).context);
  return state_of(event);
}

}  // namespace

void create_event(EventState& event, EventOptions options) {
  if (options.ipc_enabled && options.timing_enabled) {
    throw TypeError("IPC-enabled events cannot use timing");
  }
  const unsigned flags = (options.timing_enabled ? 0 : CU_EVENT_DISABLE_TIMING) |
                         (options.blocking_sync ? CU_EVENT_BLOCKING_SYNC : 0) |
                         (options.ipc_enabled ? CU_EVENT_INTERPROCESS : 0);
  driver().cuEventCreate(&event.handle, flags);
  event.options = options;
  event.is_owned = true;
}

CUevent take_spare_event(const ContextState& context) noexcept {
  SpareEvent* spare = spare_of(context);
  return spare ? spare->event.exchange(nullptr) : nullptr;
}

ScratchEvent::ScratchEvent(const ContextState& context)
    : handle_(take_spare_event(context)), context_(context) {
  if (!handle_) ContextScope{context}.cuda.cuEventCreate(&handle_, CU_EVENT_DISABLE_TIMING);
}

ScratchEvent::~ScratchEvent() {
  if (keep_as_spare(handle_, context_) || context_.is_reset) return;
  const auto& destroy = started_driver.load()->cuEventDestroy;
  warn_if_failed(destroy.pointer(handle_), "releasing an event", destroy.name);
}

bool EventState::free_quickly() noexcept {
  if (!is_owned) return true;
  // `may_capture` also covers an event whose handle has been given out.
  if (options.timing_enabled || options.blocking_sync || options.ipc_enabled || may_capture)
    return false;
  return keep_as_spare(handle, *context);
}

bool EventState::free() {
  if (is_owned && !has_been_reset(*context)) driver().cuEventDestroy(handle);
  return true;
}

std::string EventState::describe() const {
  return fmt::format("event {}", static_cast<void*>(handle));
}

}  // namespace detail

using detail::driver;
using detail::state_of;

Event::Event(Device device, EventOptions options) : Event(device.context(), options) {}

Event::Event(const Context& context, EventOptions options)
    : Handle(detail::make_state<detail::EventState>()) {
  state_->context = detail::Access::share(context);
  const detail::ContextScope scope{*state_->context};
  create_event(*state_, options);
}

Event Event::borrow(CUevent_st* handle, const Context& context, EventOptions options, Owner owner) {
  if (!handle) throw ValueError("cannot borrow a null event");
  auto state = detail::make_state<detail::EventState>();
  state->handle = handle;
  state->context = detail::Access::share(context);
  state->options = options;
  state->owner = std::move(owner);
  state->may_capture = true;
  return Event{std::move(state)};
}

CUevent_st* Event::handle() const noexcept {
  if (!state_) return nullptr;
  state_->may_capture.store(true, std::memory_order_relaxed);
  return state_->handle;
}

EventOptions Event::options() const { return state_of(*this).options; }

Context Event::context() const { return detail::Access::wrap<Context>(state_of(*this).context); }

Device Event::device() const { return context().device(); }

bool Event::is_done() const {
  CUevent handle = detail::live_state_of(*this).handle;
  const CUresult status = driver().cuEventQuery.attempt(handle);
  if (status != CUDA_ERROR_NOT_READY) driver().cuEventQuery.check(status);
  return status == CUDA_SUCCESS;
}

void Event::sync() const {
  const detail::EventState& event = detail::live_state_of(*this);
  detail::wait_interruptibly(event);
  driver().cuEventSynchronize(event.handle);
  detail::safe_point();
}

bool Event::wait_for(std::chrono::nanoseconds timeout) const {
  // The shortest sleep lasts about this long, so a short wait is better off spinning.
  constexpr std::chrono::microseconds kSpin{60};
  if (timeout.count() < 0) throw ValueError("a timeout cannot be negative");
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited >= timeout) return false;
    if (waited > kSpin) {
      std::this_thread::sleep_for(std::min(detail::poll_interval(waited), timeout - waited));
    }
  }
  detail::safe_point();
  return true;
}

void Event::sync(std::chrono::nanoseconds timeout) const {
  if (!wait_for(timeout)) {
    detail::fail<TimeoutError>("the work was not done within {} s",
                               std::chrono::duration<double>{timeout}.count());
  }
}

Milliseconds Event::operator-(const Event& start) const {
  const detail::EventState& first = detail::live_state_of(start);
  const detail::EventState& last = detail::live_state_of(*this);
  if (!first.options.timing_enabled || !last.options.timing_enabled) {
    throw StateError("Both Events must be created with timing enabled to be subtracted");
  }
  float elapsed = 0;
  const detail::Driver& cuda = driver();
  const auto& measure =
      cuda.cuEventElapsedTime ? cuda.cuEventElapsedTime : cuda.cuEventElapsedTime_v2000;
  const CUresult status = measure.attempt(&elapsed, first.handle, last.handle);
  if (status == CUDA_ERROR_NOT_READY) {
    throw StateError("One or both events have not completed: sync the later one first");
  }
  if (status == CUDA_ERROR_INVALID_HANDLE) {
    throw StateError("Both Events must be recorded, on one device, before they can be subtracted");
  }
  measure.check(status);
  return Milliseconds{elapsed};
}

bool Event::operator==(const Event& other) const noexcept {
  return state_ && other.state_ ? state_->handle == other.state_->handle : state_ == other.state_;
}

}  // namespace cupola
