// Events that processes share.

#include <bit>
#include <map>
#include <mutex>

#include <cupola/core/error.hpp>

#include "core/immortal.hpp"
#include "device/capture.hpp"
#include "device/stream_state.hpp"

namespace cupola {
namespace {

/// The events that have a descriptor here. The driver would not open one in the process that made
/// it, nor describe one that it opened.
struct SharedEvents {
  struct Entry {
    IPCEventDescriptor descriptor;
    std::weak_ptr<detail::EventState> event;
  };

  void add(const IPCEventDescriptor& descriptor, const std::shared_ptr<detail::EventState>& event) {
    const std::lock_guard lock{mutex};
    std::erase_if(entries, [](const auto& entry) { return entry.second.event.expired(); });
    entries[event.get()] = {descriptor, event};
  }

  std::optional<IPCEventDescriptor> descriptor_of(const detail::EventState& event) {
    const std::lock_guard lock{mutex};
    const auto found = entries.find(&event);
    if (found == entries.end() || found->second.event.expired()) return std::nullopt;
    return found->second.descriptor;
  }

  std::shared_ptr<detail::EventState> find(const IPCEventDescriptor& descriptor) {
    const std::lock_guard lock{mutex};
    for (const auto& [state, entry] : entries) {
      if (entry.descriptor != descriptor) continue;
      if (auto event = entry.event.lock()) return event;
    }
    return nullptr;
  }

  std::mutex mutex;
  std::map<const detail::EventState*, Entry> entries;
};

Context context_for_import(const IPCEventDescriptor& descriptor) {
  if (const auto current = Context::current()) return *current;
  for (const Device device : Device::all()) {
    if (device.uuid() == descriptor.device) return device.context();
  }
  return Device::current().context();
}

}  // namespace

IPCEventDescriptor Event::ipc_descriptor() const {
  const auto& event = detail::Access::share(*this);
  if (!event->options.ipc_enabled) {
    throw StateError("Event is not IPC-enabled: make it with ipc_enabled in its options");
  }
  auto& shared = detail::immortal<SharedEvents>();
  if (const auto known = shared.descriptor_of(*event)) return *known;

  const detail::RelaxedCapture relaxed;
  CUipcEventHandle name{};
  detail::ContextScope{*event->context}.cuda.cuIpcGetEventHandle(&name, event->handle);
  const IPCEventDescriptor descriptor{std::bit_cast<decltype(IPCEventDescriptor::event)>(name),
                                      device().uuid(), event->options.blocking_sync};
  shared.add(descriptor, event);
  return descriptor;
}

Event Event::from_ipc_descriptor(const IPCEventDescriptor& descriptor, Owner owner) {
  auto& shared = detail::immortal<SharedEvents>();
  if (auto known = shared.find(descriptor)) return Event{std::move(known)};

  auto event = detail::make_state<detail::EventState>();
  event->context = detail::Access::share(context_for_import(descriptor));
  event->options = {.blocking_sync = descriptor.blocking_sync, .ipc_enabled = true};
  const detail::RelaxedCapture relaxed;
  const detail::ContextScope scope{*event->context};
  const auto& open = scope.cuda.cuIpcOpenEventHandle;
  open.check(open.attempt(&event->handle, std::bit_cast<CUipcEventHandle>(descriptor.event)),
             "cannot import the event", "It must still be open in the process that made it");
  event->is_owned = true;
  event->owner = std::move(owner);
  shared.add(descriptor, event);
  return Event{std::move(event)};
}

}  // namespace cupola
