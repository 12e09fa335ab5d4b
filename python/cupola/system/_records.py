"""Answers that have been read in full, and ask NVML nothing more."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from cupola import _system
from cupola.system._enums import find_member, to_members
from cupola.system.exceptions import NotSupportedError
from cupola.system.typing import CoolerControl, CoolerTarget, ThermalController, ThermalTarget

Item = TypeVar("Item")


class Items(Generic[Item]):
    """A read-only list that takes no negative index."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __getitem__(self, index: int) -> Item:
        if not 0 <= index < len(self._items):
            raise IndexError(f"index {index} is out of range for {len(self._items)} items")
        return self._items[index]


class CoolerInfo:
    """How a GPU's cooler is driven, and what it cools."""

    def __init__(self, record: _system.CoolerRecord) -> None:
        self.signal_type = find_member(CoolerControl, record.signal_type)
        self.target = to_members(CoolerTarget, record.target)


class ThermalSensor:
    """One sensor. Its temperatures are in degrees Celsius."""

    def __init__(self, record: _system.SensorRecord) -> None:
        self.controller = (
            find_member(ThermalController, record.controller) or ThermalController.UNKNOWN
        )
        self.target = find_member(ThermalTarget, record.target) or ThermalTarget.NONE
        self.default_min_temp = record.default_min_temp
        self.default_max_temp = record.default_max_temp
        self.current_temp = record.current_temp


class ThermalSettings(Items[ThermalSensor]):
    """The thermal sensors of a GPU, of which there are up to three."""


class GpuDynamicPstatesInfo(Items[_system.GpuDynamicPstatesUtilization]):
    """The load on the graphics engine, the memory, the video engine and the bus, in that order."""


class FieldValues(Items[_system.FieldValue]):
    """Fields in the order asked for, each with its own status."""

    def __getitem__(self, index: int) -> _system.FieldValue:
        return self._items[index]

    def validate(self) -> None:
        """Raise the first field's failure, if any has one."""
        self.get_all_values()

    def get_all_values(self) -> list[int | float]:
        """Return the numbers, or raise the first failure."""
        return [field.value for field in self]


class ProcessInfo:
    """A process with a context on a GPU. `used_gpu_memory` is in bytes, or None if unknown."""

    def __init__(self, record: _system.ProcessRecord, is_on_mig_device: bool) -> None:
        self.pid = record.pid
        self.used_gpu_memory = record.used_gpu_memory
        self._record = record
        self._is_on_mig_device = is_on_mig_device

    def __repr__(self) -> str:
        return f"ProcessInfo(pid={self.pid}, used_gpu_memory={self.used_gpu_memory})"

    @property
    def gpu_instance_id(self) -> int:
        """Its GPU instance, if it was listed by a MIG device."""
        return self._instance(self._record.gpu_instance_id)

    @property
    def compute_instance_id(self) -> int:
        """Its compute instance, if it was listed by a MIG device."""
        return self._instance(self._record.compute_instance_id)

    def _instance(self, number: int | None) -> int:
        if number is None or not self._is_on_mig_device:
            raise NotSupportedError("only the processes of a MIG device have instance ids")
        return number
