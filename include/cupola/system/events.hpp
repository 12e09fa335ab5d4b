#pragma once

#include <chrono>
#include <future>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <cupola/core/handle.hpp>
#include <cupola/system/device.hpp>

namespace cupola::detail {
template <class Event>
struct EventSetState;
}

namespace cupola::system {

struct DeviceEvent {
  Device device;
  EventType type;
  /// For an Xid error, its number.
  std::uint64_t data;
  /// Empty unless an Xid error belongs to a MIG instance.
  std::optional<unsigned> gpu_instance_id, compute_instance_id;
};

/// A GPU that the kernel driver has taken on or let go.
struct SystemEvent {
  SystemEventType type;
  /// The PCI domain in bits 31 to 16, the bus in 15 to 8, and the device in 7 to 0.
  unsigned gpu_id;

  std::string pci_bus_id() const;
};

/// Events recorded since registration, in order. Any number of threads may wait, and each event
/// goes to one of them. A wait that times out or is stopped loses nothing.
template <class Event>
class EventSet : public Handle<detail::EventSetState<Event>> {
 public:
  /// Empty for no limit.
  using Timeout = std::optional<std::chrono::milliseconds>;

  /// NVML's wait cannot be interrupted, so it is made in slices of at most this length.
  static constexpr std::chrono::milliseconds kSlice{100};

  /// The next event, or nothing once the time is up or a stop has been requested.
  std::optional<Event> wait(Timeout timeout = {}, const std::stop_token& stop = {}) const;
  /// Waits on a thread of its own. The future's destructor waits for it.
  std::future<std::optional<Event>> wait_async(Timeout timeout = {},
                                               std::stop_token stop = {}) const;

  /// The first half of a wait: returns once there is something to take, or after one slice.
  void collect(std::chrono::milliseconds at_most = kSlice) const;
  /// The second half, which never blocks: up to `count` collected events, or a collected failure.
  std::vector<Event> take(std::size_t count) const;

 private:
  friend struct detail::Access;
  using Handle<detail::EventSetState<Event>>::Handle;
};

using DeviceEvents = EventSet<DeviceEvent>;
using SystemEvents = EventSet<SystemEvent>;

/// Records those of `types` that the device supports. Throws `NotSupportedError` if that is none.
DeviceEvents register_events(Device device, Flags<EventType> types);
/// The driver may allow this only once in a process.
SystemEvents register_system_events(Flags<SystemEventType> types);

}  // namespace cupola::system
