"""Events of one GPU, and of the driver as a whole."""

from collections.abc import Iterable

from cupola import _system
from cupola.system import _waiting
from cupola.system._device import Device, to_device
from cupola.system._enums import to_mask, to_member
from cupola.system._records import Items
from cupola.system.typing import EventType, SystemEventType


class EventData:
    """Something that happened to a GPU."""

    def __init__(self, record: _system.DeviceEventRecord) -> None:
        self._record = record

    @property
    def device(self) -> Device:
        """The GPU that the event happened to."""
        return to_device(self._record.device)

    @property
    def event_type(self) -> EventType:
        """The type of the event."""
        return to_member(EventType, self._record.type)

    @property
    def event_data(self) -> int:
        """An Xid error's number."""
        return self._xid("event_data").data

    @property
    def gpu_instance_id(self) -> int | None:
        """The MIG GPU instance that an Xid error belongs to, if any."""
        return self._xid("gpu_instance_id").gpu_instance_id

    @property
    def compute_instance_id(self) -> int | None:
        """The MIG compute instance that an Xid error belongs to, if any."""
        return self._xid("compute_instance_id").compute_instance_id

    def _xid(self, name: str) -> _system.DeviceEventRecord:
        if self.event_type != EventType.XID_CRITICAL_ERROR:
            raise ValueError(f"{name} exists only for Xid events, not for {self.event_type}")
        return self._record


class DeviceEvents:
    """A GPU's events since Device.register_events, in order."""

    def __init__(self, events: _system.DeviceEventSet) -> None:
        self._events = events

    def wait(self, timeout_ms: int = 0) -> EventData:
        """Return the next event, or raise system.TimeoutError. 0 is no limit; Ctrl-C interrupts."""
        return EventData(_waiting.wait(self._events, timeout_ms, 1)[0])

    async def wait_async(self, timeout_ms: int = 0) -> EventData:
        """Like wait(), without blocking the event loop. Cancelling it loses no event."""
        return EventData((await _waiting.wait_async(self._events, timeout_ms, 1))[0])


class SystemEvent:
    """The kernel driver has bound or unbound a GPU."""

    def __init__(self, record: _system.SystemEventRecord) -> None:
        self._record = record

    @property
    def event_type(self) -> SystemEventType:
        """Whether the kernel driver bound the GPU or unbound it."""
        return to_member(SystemEventType, self._record.type)

    @property
    def gpu_id(self) -> int:
        """The PCI domain in bits 31 to 16, the bus in 15 to 8, and the device in 7 to 0."""
        return self._record.gpu_id

    @property
    def device(self) -> Device:
        """The GPU, if NVML can still find it."""
        return Device(pci_bus_id=self._record.pci_bus_id)


class SystemEvents(Items[SystemEvent]):
    """What one wait returned, oldest first."""


class RegisteredSystemEvents:
    """The driver's events since register_events, in order."""

    def __init__(self, events: _system.SystemEventSet) -> None:
        self._events = events

    def wait(self, timeout_ms: int = 0, buffer_size: int = 1) -> SystemEvents:
        """Return from 1 to `buffer_size` events, or raise system.TimeoutError. 0 is no limit."""
        records = _waiting.wait(self._events, timeout_ms, buffer_size)
        return SystemEvents([SystemEvent(record) for record in records])

    async def wait_async(self, timeout_ms: int = 0, buffer_size: int = 1) -> SystemEvents:
        """Like wait(), without blocking the event loop. Cancelling it loses no event."""
        records = await _waiting.wait_async(self._events, timeout_ms, buffer_size)
        return SystemEvents([SystemEvent(record) for record in records])


def register_events(
    events: SystemEventType | str | Iterable[SystemEventType | str],
) -> RegisteredSystemEvents:
    """Start recording the driver's events. The driver may allow this once in a process."""
    types = to_mask(SystemEventType, events)
    if not types:
        raise ValueError("give at least one type of event")
    return RegisteredSystemEvents(_system.register_system_events(types))
