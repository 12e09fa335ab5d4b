"""The base of memory resources written in Python, and the host as a place for memory."""

from __future__ import annotations

from abc import ABCMeta

from cupola._core import Buffer, NativeMemoryResource, Stream


class MemoryResource(metaclass=ABCMeta):  # noqa: B024 - a subclass defines only what it needs
    """A source of memory. Cupola's own resources count as subclasses."""

    def allocate(self, size: int, *, stream: Stream) -> Buffer:
        """Return a Buffer, usually ``Buffer.from_handle(ptr, size, mr=self, stream=stream)``."""
        raise self._lacks("allocate")

    def deallocate(self, ptr: int, size: int, *, stream: Stream) -> None:
        """Free the memory of a Buffer from allocate(). Called when its last reference goes."""
        raise self._lacks("deallocate")

    @property
    def is_device_accessible(self) -> bool:
        """Whether kernels can reach its memory."""
        raise self._lacks("is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        """Whether the host can reach its memory."""
        raise self._lacks("is_host_accessible")

    @property
    def is_managed(self) -> bool:
        """Whether its memory is managed, and so migrates to the processor that uses it."""
        return False

    @property
    def device_id(self) -> int:
        """The device that its memory is on, or -1."""
        raise self._lacks("device_id")

    def _lacks(self, name: str) -> TypeError:
        return TypeError(f"{type(self).__name__} must implement {name}")


MemoryResource.register(NativeMemoryResource)

_hosts: dict[tuple[int | None, bool], Host] = {}


class Host:
    """The host as a location for managed memory: any NUMA node, or a particular one.

    As with Device, there is one object for each place.
    """

    __slots__ = ("__weakref__", "_place")
    _place: tuple[int | None, bool]

    def __new__(cls, numa_id: int | None = None, *, is_numa_current: bool = False) -> Host:
        if numa_id is not None:
            if is_numa_current:
                raise ValueError("numa_id and is_numa_current are mutually exclusive")
            if isinstance(numa_id, bool) or not isinstance(numa_id, int) or numa_id < 0:
                raise ValueError(f"numa_id must be a non-negative int, got {numa_id!r}")
        host = super().__new__(cls)
        host._place = numa_id, bool(is_numa_current)
        return _hosts.setdefault(host._place, host)

    @classmethod
    def numa_current(cls) -> Host:
        """Return the Host that means the NUMA node nearest to the calling thread."""
        return cls(is_numa_current=True)

    @property
    def numa_id(self) -> int | None:
        """The NUMA node's number, or None if no particular node is meant."""
        return self._place[0]

    @property
    def is_numa_current(self) -> bool:
        """Whether this is `Host.numa_current()`."""
        return self._place[1]

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return (Host.numa_current, ()) if self.is_numa_current else (Host, (self.numa_id,))

    def __repr__(self) -> str:
        if self.is_numa_current:
            return "Host.numa_current()"
        return "Host()" if self.numa_id is None else f"Host(numa_id={self.numa_id})"
