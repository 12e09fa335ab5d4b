#pragma once

#include <array>
#include <chrono>
#include <cstddef>

#include <cupola/device/completion.hpp>
#include <cupola/device/device.hpp>

struct CUevent_st;

namespace cupola {

namespace detail {
struct EventState;
}

struct EventOptions {
  /// Lets two events be subtracted, at some cost to each record.
  bool timing_enabled = false;
  /// `sync` sleeps instead of spinning.
  bool blocking_sync = false;
  /// Lets another process open the event. Excludes timing.
  bool ipc_enabled = false;
};

/// Names an event to another process. It is plain bytes, and does not keep the event alive.
struct IPCEventDescriptor {
  /// The driver's name for it.
  std::array<std::byte, 64> event{};
  Uuid device{};
  bool blocking_sync = false;

  friend bool operator==(const IPCEventDescriptor&, const IPCEventDescriptor&) = default;
};

using Milliseconds = std::chrono::duration<double, std::milli>;

/// A point in a stream's work, set by `Stream::record`. One never recorded counts as done.
class Event : public Handle<detail::EventState> {
 public:
  explicit Event(Device device, EventOptions options = {});
  explicit Event(const Context& context, EventOptions options = {});

  /// Wraps an event that someone else destroys; `options` say how they made it.
  static Event borrow(CUevent_st* handle, const Context& context, EventOptions options = {},
                      Owner owner = {});

  /// Opens another process's event, which must outlive this one's use. Both may record it and wait
  /// for it. It is opened in the thread's context if there is one, and otherwise on its own device.
  /// `owner` is kept alive with it.
  static Event from_ipc_descriptor(const IPCEventDescriptor& descriptor, Owner owner = {});
  /// Needs `ipc_enabled`.
  IPCEventDescriptor ipc_descriptor() const;

  /// Null once closed.
  CUevent_st* handle() const noexcept;
  EventOptions options() const;
  Context context() const;
  Device device() const;

  /// Whether the work before the event has ended. Throws if it failed.
  bool is_done() const;
  void sync() const;
  /// Returns whether the event was done in time.
  bool wait_for(std::chrono::nanoseconds timeout) const;
  /// Throws `TimeoutError` if it was not.
  void sync(std::chrono::nanoseconds timeout) const;
  /// Ready once the event is seen to be done.
  Completion completion() const;

  /// The device time from `start` to this event. Both need timing enabled, and must be done.
  Milliseconds operator-(const Event& start) const;

  bool operator==(const Event& other) const noexcept;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace cupola
