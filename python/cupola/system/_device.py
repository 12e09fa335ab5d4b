"""system.Device: the native queries, and those that need an enum or an accessor."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from cupola import _system
from cupola._system import DeviceBase
from cupola.system._accessors import (
    ClockInfo,
    FanInfo,
    InforomInfo,
    NvlinkInfo,
    PciInfo,
    Temperature,
)
from cupola.system._enums import find_member, to_mask, to_members, to_number
from cupola.system._records import CoolerInfo, FieldValues, GpuDynamicPstatesInfo, ProcessInfo
from cupola.system.typing import (
    AddressingMode,
    AffinityScope,
    ClocksEventReasons,
    ClockType,
    DeviceArch,
    EventType,
    FieldId,
    GpuTopologyLevel,
)

if TYPE_CHECKING:
    from cupola.system._events import DeviceEvents

FieldIds = Iterable[int | tuple[int, int]]


def _text(value: str | bytes, what: str) -> str:
    if isinstance(value, bytes):
        return value.decode("ascii")
    if not isinstance(value, str):
        raise TypeError(f"{what} must be str or bytes, not {type(value).__name__}")
    return value


def _field_keys(field_ids: FieldIds) -> list[tuple[int, int]]:
    keys = [key if isinstance(key, tuple) else (key, 0) for key in field_ids]
    # A FieldId names a field, whose number depends on the driver. A plain int is NVML's own.
    return [
        (_system.installed_field_id(field) if isinstance(field, FieldId) else field, scope)
        for field, scope in keys
    ]


def _check_index(index: int, count: int, what: str) -> None:
    if not 0 <= index < count:
        raise ValueError(f"{what} {index} is out of range: the device has {count}")


def to_device(native: DeviceBase) -> Device:
    device = Device.__new__(Device)
    DeviceBase.__init__(device, native)
    return device


class Device(DeviceBase):
    """A GPU or a MIG device as NVML sees it, whatever CUDA_VISIBLE_DEVICES says.

    Give exactly one keyword. `uuid` may be spelled in any way, or be a prefix that only one device
    has. Every property asks NVML afresh, and raises NotSupportedError if the hardware lacks it.
    """

    def __init__(
        self,
        *,
        index: int | None = None,
        uuid: str | bytes | None = None,
        pci_bus_id: str | bytes | None = None,
    ) -> None:
        if index is not None and uuid is None and pci_bus_id is None:
            native = _system.from_index(index)
        elif uuid is not None and index is None and pci_bus_id is None:
            native = _system.from_uuid(_text(uuid, "uuid"))
        elif pci_bus_id is not None and index is None and uuid is None:
            native = _system.from_pci_bus_id(_text(pci_bus_id, "pci_bus_id"))
        else:
            raise ValueError("give exactly one of index, uuid and pci_bus_id")
        super().__init__(native)

    def __repr__(self) -> str:
        try:
            return f"<system.Device {self.uuid} ({self.name})>"
        except Exception as error:  # A lost GPU must still print.
            return f"<system.Device ({type(error).__name__})>"

    @classmethod
    def get_all_devices(cls) -> list[Device]:
        """Return the GPUs that the caller may open. A lost one raises, unlike in snapshot()."""
        return [cls(index=native.index) for native in _system.all_devices()]

    @classmethod
    def get_all_devices_with_cpu_affinity(cls, cpu_index: int) -> list[Device]:
        """Return the GPUs that are near a CPU."""
        return [to_device(native) for native in _system.near_cpu(cpu_index)]

    @property
    def arch(self) -> DeviceArch:
        """The GPU's generation."""
        return DeviceArch(_system.arch(self))

    @property
    def addressing_mode(self) -> AddressingMode | None:
        """How the GPU reaches pageable host memory, if it does."""
        return find_member(AddressingMode, _system.addressing_mode(self))

    @property
    def pci_info(self) -> PciInfo:
        """Its place on the PCI bus, and its link."""
        return PciInfo(self)

    @cached_property
    def temperature(self) -> Temperature:
        """The GPU's temperatures and their thresholds."""
        return Temperature(self)

    @cached_property
    def inforom(self) -> InforomInfo:
        """The board's InfoROM, which holds its settings and its history."""
        return InforomInfo(self)

    @cached_property
    def mig(self) -> MigInfo:
        """How it is split into MIG devices."""
        return MigInfo(self)

    @property
    def cooler(self) -> CoolerInfo:
        """How the GPU's cooler is driven, and what it cools."""
        return CoolerInfo(_system.cooler(self))

    @property
    def performance_state(self) -> int | None:
        """The P-state, from 0 (fastest) to 15, or None if the driver cannot tell."""
        state = _system.performance_state(self)
        return None if state == _system.UNKNOWN_PSTATE else state

    @property
    def dynamic_pstates_info(self) -> GpuDynamicPstatesInfo:
        """The loads that decide its performance state."""
        return GpuDynamicPstatesInfo(_system.dynamic_pstates(self))

    @property
    def current_clock_event_reasons(self) -> list[ClocksEventReasons]:
        """The reasons for which the GPU's clocks are held down now."""
        return to_members(ClocksEventReasons, _system.clock_event_reasons(self))

    @property
    def supported_clock_event_reasons(self) -> list[ClocksEventReasons]:
        """The reasons for lowered clocks that this GPU can report."""
        return to_members(ClocksEventReasons, _system.supported_clock_event_reasons(self))

    @property
    def compute_running_processes(self) -> list[ProcessInfo]:
        """The processes with a compute context on it."""
        return self._processes(_system.compute_processes(self))

    @property
    def graphics_running_processes(self) -> list[ProcessInfo]:
        """The processes with a graphics context on it."""
        return self._processes(_system.graphics_processes(self))

    @property
    def mps_running_processes(self) -> list[ProcessInfo]:
        """The processes that use it through the Multi-Process Service."""
        return self._processes(_system.mps_processes(self))

    def _processes(self, records: list[_system.ProcessRecord]) -> list[ProcessInfo]:
        is_mig_device = _system.is_mig_device(self)
        return [ProcessInfo(each, is_mig_device) for each in records]

    def get_clock(self, clock_type: ClockType | str) -> ClockInfo:
        """Return one of its clocks."""
        return ClockInfo(self, clock_type)

    def get_fan(self, fan: int = 0) -> FanInfo:
        """Return one of its `num_fans` fans."""
        _check_index(fan, self.num_fans, "fan")
        return FanInfo(self, fan)

    def get_nvlink_count(self) -> int:
        """Return how many NVLink ports it has."""
        return self.nvlink_count

    def get_nvlink(self, link: int) -> NvlinkInfo:
        """Return one of its NVLink ports."""
        _check_index(link, self.nvlink_count, "link")
        return NvlinkInfo(self, link)

    def get_nvlinks(self) -> list[NvlinkInfo]:
        """Return all of its NVLink ports."""
        return [NvlinkInfo(self, link) for link in range(self.nvlink_count)]

    def get_cpu_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """Return the CPUs nearest to the GPU, in ascending order."""
        return _system.cpu_affinity(self, to_number(AffinityScope, scope))

    def get_memory_affinity(self, scope: AffinityScope | str = AffinityScope.NODE) -> list[int]:
        """Return the NUMA nodes nearest to the GPU, in ascending order."""
        return _system.memory_affinity(self, to_number(AffinityScope, scope))

    def get_topology_nearest_gpus(self, level: GpuTopologyLevel | str) -> list[Device]:
        """Return the other GPUs within this distance."""
        nearest = _system.nearest_gpus(self, to_number(GpuTopologyLevel, level))
        return [to_device(native) for native in nearest]

    def get_field_values(self, field_ids: FieldIds) -> FieldValues:
        """Read NVML's numbered fields, each given as a FieldId or as (FieldId, scope)."""
        return FieldValues(_system.field_values(self, _field_keys(field_ids)))

    def clear_field_values(self, field_ids: FieldIds) -> None:
        """Reset the counters among these fields, for every user of the machine."""
        _system.clear_field_values(self, _field_keys(field_ids))

    def get_supported_event_types(self) -> list[EventType]:
        """Return the types of event that this GPU can report."""
        return to_members(EventType, _system.supported_event_types(self))

    def register_events(self, events: EventType | str | Iterable[EventType | str]) -> DeviceEvents:
        """Start recording these types of event, as far as the GPU supports them."""
        from cupola.system._events import DeviceEvents

        return DeviceEvents(_system.register_events(self, to_mask(EventType, events)))


class MigInfo:
    """How a GPU is split into MIG devices, or what a MIG device is part of."""

    def __init__(self, device: DeviceBase) -> None:
        self._device = device

    @property
    def is_mig_device(self) -> bool:
        """Whether this is a MIG device, and not a whole GPU."""
        return _system.is_mig_device(self._device)

    @property
    def mode(self) -> bool:
        """Whether MIG is on. Setting it needs root, and raises unless it takes effect at once."""
        return self._device.is_mig_enabled

    @mode.setter
    def mode(self, enabled: bool) -> None:
        _system.set_mig_mode(self._device, enabled)

    @property
    def pending_mode(self) -> bool:
        """Whether MIG will be on after the next reset."""
        return self._device.is_mig_pending

    @property
    def device_count(self) -> int:
        """How many MIG devices there could be."""
        return _system.max_mig_devices(self._device)

    @property
    def parent(self) -> Device:
        """The GPU that this MIG device is part of."""
        return to_device(_system.mig_parent(self._device))

    def get_device_by_index(self, index: int) -> Device:
        """Return the MIG device in a slot."""
        return to_device(_system.mig_device(self._device, index))

    def get_all_devices(self) -> list[Device]:
        """Return the MIG devices that exist."""
        return [to_device(native) for native in _system.mig_devices(self._device)]
