"""Live sets of driver state. A change goes to the driver; operators such as | give plain sets."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, MutableSet
from typing import Any, TypeVar

from cupola._core import Device, DeviceMemoryResource, ManagedBuffer
from cupola._memory import Host

_Member = TypeVar("_Member")


class _DriverSet(MutableSet[_Member]):
    @abstractmethod
    def _read(self) -> list[_Member]: ...

    @abstractmethod
    def _write(self, members: Iterable[Any]) -> None: ...

    @classmethod
    def _from_iterable(cls, members: Iterable[Any]) -> set[Any]:
        return set(members)

    def __iter__(self) -> Iterator[_Member]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __contains__(self, value: object) -> bool:
        return value in self._read()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({set(self)!r})"

    def add(self, value: _Member | int) -> None:
        """Add a member."""
        self._write([*self, value])

    def discard(self, value: object) -> None:
        """Take a member out, if it is one."""
        self._write(member for member in self if member != value)

    def clear(self) -> None:
        """Take every member out."""
        self._write(())


class AccessedBySetProxy(_DriverSet[Device | Host]):
    """The processors that keep a ManagedBuffer mapped: its `accessed_by`, as a live set."""

    def __init__(self, buffer: ManagedBuffer) -> None:
        self._buffer: Any = buffer

    def _read(self) -> list[Device | Host]:
        return list(self._buffer._accessors())

    def _write(self, members: Iterable[Any]) -> None:
        self._buffer.accessed_by = members


def _ordinals(*groups: Iterable[object]) -> set[object]:
    return {each.device_id if isinstance(each, Device) else each for g in groups for each in g}


class PeerAccessibleBySetProxy(_DriverSet[Device]):
    """A DeviceMemoryResource's `peer_accessible_by`. An ordinal stands for its Device."""

    def __init__(self, resource: DeviceMemoryResource) -> None:
        self._resource: Any = resource

    def _read(self) -> list[Device]:
        return list(self._resource._peers())

    def _write(self, members: Iterable[Any]) -> None:
        self._resource.peer_accessible_by = members

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Device | int) and _ordinals([value]) <= _ordinals(self)

    def discard(self, value: object) -> None:
        """Revoke a peer's access, if it has any."""
        if value in self:
            self.difference_update([value])

    def update(self, *others: Iterable[Device | int]) -> None:
        """Give access to all of these devices."""
        self._write(_ordinals(self, *others))

    def difference_update(self, *others: Iterable[object]) -> None:
        """Revoke the access of all of these devices."""
        self._write(_ordinals(self) - _ordinals(*others))

    def intersection_update(self, *others: Iterable[object]) -> None:
        """Leave access only to the peers that are in every one of `others`."""
        self._write(_ordinals(self).intersection(*map(_ordinals, others)))

    def symmetric_difference_update(self, other: Iterable[Device | int]) -> None:
        """Toggle the access of each device in `other`."""
        self._write(_ordinals(self) ^ _ordinals(other))

    def __iand__(self, other: Iterable[object]) -> Any:  # type: ignore[misc]
        self.intersection_update(other)
        return self
