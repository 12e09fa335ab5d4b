#include <cupola/system/events.hpp>

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "core/process.hpp"
#include "system/asking.hpp"

namespace cupola::detail {

/// Whatever NVML hands over is parked here first, and leaves only through `take`. So no way of
/// abandoning a wait can lose it.
template <class Event>
struct EventSetState {
  static constexpr const char* kKind = "the event set";

  /// One native wait, which gives nothing if the time runs out.
  std::function<std::vector<Event>(unsigned milliseconds)> read;
  std::function<nvmlReturn_t()> free;
  const pid_t owner = getpid();

  std::mutex mutex;
  std::condition_variable changed;
  bool is_being_read = false;
  std::deque<Event> events;
  std::exception_ptr failure;

  ~EventSetState() {
    if (!free || owner != getpid() || exiting) return;
    if (const nvmlReturn_t status = free(); status != NVML_SUCCESS) {
      warn(
          fmt::format("an NVML event set could not be freed: status {}", static_cast<int>(status)));
    }
  }

  bool has_news() const { return !events.empty() || failure; }

  std::unique_lock<std::mutex> lock() {
    if (owner != getpid()) throw StateError("an event set cannot be used in a forked child");
    return std::unique_lock{mutex};
  }
};

}  // namespace cupola::detail

namespace cupola::system {
namespace {

using detail::nvml;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

std::vector<DeviceEvent> read_device_events(nvmlEventSet_t set, unsigned timeout_ms) {
  const auto& wait = nvml().nvmlEventSetWait_v2;
  nvmlEventData_t event{};
  const nvmlReturn_t status = wait.attempt(set, &event, timeout_ms);
  if (status == NVML_ERROR_TIMEOUT) return {};
  wait.check(status);
  return {{Device::borrow(event.device), static_cast<EventType>(event.eventType), event.eventData,
           detail::unless_absent(event.gpuInstanceId),
           detail::unless_absent(event.computeInstanceId)}};
}

std::vector<SystemEvent> read_system_events(nvmlSystemEventSet_t set, unsigned timeout_ms) {
  const auto& wait = nvml().nvmlSystemEventSetWait;
  std::array<nvmlSystemEventData_v1_t, 64> batch{};
  nvmlSystemEventSetWaitRequest_t request{nvmlSystemEventSetWaitRequest_v1, timeout_ms, set,
                                          batch.data(), batch.size()};
  const nvmlReturn_t status = wait.attempt(&request);
  if (status == NVML_ERROR_TIMEOUT) return {};
  wait.check(status);
  std::vector<SystemEvent> events;
  for (const auto& event : std::span{batch}.first(request.numEvent)) {
    events.push_back({static_cast<SystemEventType>(event.eventType), event.gpuId});
  }
  return events;
}

}  // namespace

template <class Event>
void EventSet<Event>::collect(milliseconds at_most) const {
  auto& state = detail::state_of(*this);
  const auto end = steady_clock::now() + std::clamp(at_most, milliseconds{1}, kSlice);
  auto lock = state.lock();
  const auto may_go_on = [&] { return state.has_news() || !state.is_being_read; };
  if (!state.changed.wait_until(lock, end, may_go_on) || state.has_news()) return;

  state.is_being_read = true;
  lock.unlock();
  std::vector<Event> events;
  std::exception_ptr failure;
  try {
    const auto rest = std::chrono::ceil<milliseconds>(end - steady_clock::now());
    events = state.read(std::max(rest, milliseconds{1}).count());
    // NVML may give up early, and the caller's loop must not spin.
    if (events.empty()) std::this_thread::sleep_until(end);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  state.is_being_read = false;
  state.changed.notify_all();
  state.failure = failure;
  state.events.insert(state.events.end(), events.begin(), events.end());
}

template <class Event>
std::vector<Event> EventSet<Event>::take(std::size_t count) const {
  auto& state = detail::state_of(*this);
  const auto lock = state.lock();
  if (state.failure) std::rethrow_exception(std::exchange(state.failure, nullptr));
  const auto end = state.events.begin() + std::min(count, state.events.size());
  std::vector<Event> taken{state.events.begin(), end};
  state.events.erase(state.events.begin(), end);
  return taken;
}

template <class Event>
std::optional<Event> EventSet<Event>::wait(Timeout timeout, const std::stop_token& stop) const {
  const auto start = steady_clock::now();
  const auto rest = [&] {
    if (!timeout) return kSlice;
    return *timeout - std::chrono::floor<milliseconds>(steady_clock::now() - start);
  };
  while (!stop.stop_requested()) {
    collect(rest());
    if (stop.stop_requested()) break;
    if (const auto events = take(1); !events.empty()) return events.front();
    if (rest() <= milliseconds{0}) break;
  }
  return std::nullopt;
}

template <class Event>
std::future<std::optional<Event>> EventSet<Event>::wait_async(Timeout timeout,
                                                              std::stop_token stop) const {
  return std::async(std::launch::async, [set = *this, timeout, stop = std::move(stop)] {
    return set.wait(timeout, stop);
  });
}

template class EventSet<DeviceEvent>;
template class EventSet<SystemEvent>;

std::string SystemEvent::pci_bus_id() const {
  return fmt::format("{:08X}:{:02X}:{:02X}.0", gpu_id >> 16, (gpu_id >> 8) & 0xFF, gpu_id & 0xFF);
}

std::optional<Flags<EventType>> Device::supported_event_types() const {
  return detail::convert<Flags<EventType>>(
      detail::ask_value(nvml().nvmlDeviceGetSupportedEventTypes, handle_));
}

DeviceEvents register_events(Device device, Flags<EventType> types) {
  const detail::Nvml& api = nvml();
  // NVML may refuse the whole request for one type that it lacks.
  const auto supported = types.bits & device.supported_event_types().value_or(types).bits;
  if (types.bits != 0 && supported == 0) {
    api.nvmlDeviceRegisterEvents.check(NVML_ERROR_NOT_SUPPORTED, "none of these events is offered");
  }
  auto state = std::make_shared<detail::EventSetState<DeviceEvent>>();
  nvmlEventSet_t set = nullptr;
  api.nvmlEventSetCreate(&set);
  state->free = [&api, set] { return api.nvmlEventSetFree.attempt(set); };
  state->read = std::bind_front(read_device_events, set);
  api.nvmlDeviceRegisterEvents(device.handle(), supported, set);
  return detail::Access::wrap<DeviceEvents>(std::move(state));
}

SystemEvents register_system_events(Flags<SystemEventType> types) {
  const detail::Nvml& api = nvml();
  auto state = std::make_shared<detail::EventSetState<SystemEvent>>();
  nvmlSystemEventSetCreateRequest_t created{nvmlSystemEventSetCreateRequest_v1};
  api.nvmlSystemEventSetCreate(&created);
  state->free = [&api, set = created.set] {
    nvmlSystemEventSetFreeRequest_t request{nvmlSystemEventSetFreeRequest_v1, set};
    return api.nvmlSystemEventSetFree.attempt(&request);
  };
  state->read = std::bind_front(read_system_events, created.set);
  nvmlSystemRegisterEventRequest_t request{nvmlSystemRegisterEventRequest_v1, types.bits,
                                           created.set};
  api.nvmlSystemRegisterEvents(&request);
  return detail::Access::wrap<SystemEvents>(std::move(state));
}

}  // namespace cupola::system
