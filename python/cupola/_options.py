"""Option dataclasses. Those of the compiler and the linker follow the library's own tables."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from cupola import _core
from cupola._memory import Host
from cupola.typing import (
    ManagedMemoryLocationType,
    MemcpyOverlapMode,
    MemcpySrcAccessOrder,
    VirtualMemoryAccessType,
    VirtualMemoryAllocationType,
    VirtualMemoryGranularityType,
    VirtualMemoryHandleType,
    VirtualMemoryLocationType,
    WorkqueueSharingScopeType,
)

Text = str | os.PathLike[str]
Texts = Text | Sequence[Text]
Macros = str | Sequence[str | tuple[str, object]] | Mapping[str, object]
Files = Mapping[str, str | bytes]
Numbers = int | Sequence[int]

_Class = TypeVar("_Class", bound=type)


@dataclass
class StreamOptions:
    """How to make a stream. A lower number for `priority` means a higher priority."""

    nonblocking: bool = True
    priority: int | None = None


@dataclass
class EventOptions:
    """How to make an event. Only events with `timing_enabled` can be subtracted."""

    timing_enabled: bool = False
    blocking_sync: bool = False
    ipc_enabled: bool = False


@dataclass
class ContextOptions:
    """How to make a green context: from SMs of one split, and optionally from work queues."""

    resources: Sequence[_core.SMResource | _core.WorkqueueResource]


@dataclass
class SMResourceOptions:
    """How to split SMs: a `count` for one group, or one for each. None asks for the smallest.

    Counts are rounded up so that large clusters fit. For finer groups, which may not hold such
    clusters, set `coscheduled_sm_count` to 2, or set `backfill`.
    """

    count: int | Sequence[int] | None = None
    coscheduled_sm_count: int | Sequence[int] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int] | None = None
    backfill: bool | Sequence[bool] = False


@dataclass
class WorkqueueResourceOptions:
    """How a green context's streams share the work queues. None changes nothing."""

    sharing_scope: WorkqueueSharingScopeType | str | None = None
    concurrency_limit: int | None = None

    def __post_init__(self) -> None:
        if self.sharing_scope is not None:
            WorkqueueSharingScopeType(self.sharing_scope)
        if self.concurrency_limit is not None and self.concurrency_limit < 1:
            raise ValueError(f"concurrency_limit must be at least 1, got {self.concurrency_limit}")


@dataclass
class DeviceMemoryResourceOptions:
    """How to make a device's pool. A `max_size` of 0 leaves the limit to the driver."""

    ipc_enabled: bool = False
    max_size: int = 0


@dataclass
class PinnedMemoryResourceOptions:
    """How to make a pinned pool. A shared one is by default on the current device's NUMA node."""

    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


@dataclass
class ManagedMemoryResourceOptions:
    """How to make a managed pool.

    `preferred_location` is a device's ordinal, or a NUMA node's for the type "host_numa", where
    None means the current device's. With no type, -1 means the host.
    """

    preferred_location: int | None = None
    preferred_location_type: ManagedMemoryLocationType | str | None = None


@dataclass
class VirtualMemoryResourceOptions:
    """How to make virtual memory.

    `self_access` is for the device, or for the host if the memory is there, and `peer_access` for
    the devices in `peers`; None gives no access. The location "host" needs a `handle_type` of None.
    `numa_id` is for "host_numa", and by default the device's node.
    """

    allocation_type: VirtualMemoryAllocationType | str = VirtualMemoryAllocationType.PINNED
    location_type: VirtualMemoryLocationType | str = VirtualMemoryLocationType.DEVICE
    handle_type: VirtualMemoryHandleType | str | None = VirtualMemoryHandleType.POSIX_FD
    granularity: VirtualMemoryGranularityType | str = VirtualMemoryGranularityType.RECOMMENDED
    gpu_direct_rdma: bool = False
    addr_hint: int | None = 0
    addr_align: int | None = None
    peers: Iterable[_core.Device | int] = field(default_factory=tuple)
    self_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE
    peer_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE
    numa_id: int | None = None

    def __post_init__(self) -> None:
        VirtualMemoryAllocationType(self.allocation_type)
        VirtualMemoryLocationType(self.location_type)
        iter(self.peers)


@dataclass(frozen=True)
class CopyOptions:
    """How to copy. The hints say where managed memory is likely to be."""

    src_access_order: MemcpySrcAccessOrder | str = "stream"
    src_location_hint: _core.Device | Host | None = None
    dst_location_hint: _core.Device | Host | None = None
    overlap_mode: MemcpyOverlapMode | str = "default"

    def __post_init__(self) -> None:
        kinds = {"src_access_order": MemcpySrcAccessOrder, "overlap_mode": MemcpyOverlapMode}
        for name, kind in kinds.items():
            value = getattr(self, name)
            if value not in list(kind):
                raise ValueError(f"invalid {name}: {value!r}. Choose from {', '.join(kind)}")
            object.__setattr__(self, name, kind(value))


@dataclass
class GraphCompleteOptions:
    """How to instantiate a graph. `device_launch` excludes `auto_free_on_launch`."""

    auto_free_on_launch: bool = False
    upload_stream: _core.Stream | None = None
    device_launch: bool = False
    use_node_priority: bool = False


@dataclass
class GraphDebugPrintOptions:
    """What the driver adds to the output of `debug_dot_print`."""

    # In the order of the bits of CUgraphDebugDot_flags.

    verbose: bool = False
    runtime_types: bool = False
    kernel_node_params: bool = False
    memcpy_node_params: bool = False
    memset_node_params: bool = False
    host_node_params: bool = False
    event_node_params: bool = False
    ext_semas_signal_node_params: bool = False
    ext_semas_wait_node_params: bool = False
    kernel_node_attributes: bool = False
    handles: bool = False
    mem_alloc_node_params: bool = False
    mem_free_node_params: bool = False
    batch_mem_op_node_params: bool = False
    extra_topo_info: bool = False
    conditional_node_params: bool = False


def _fields_from(table: list[list[str]], default_name: str) -> Callable[[_Class], _Class]:
    def add_fields(cls: Any) -> Any:
        cls.__annotations__ = {name: f"{kind} | None" for name, kind, *_ in table}
        cls.__doc__ += "\n\n" + "\n".join(f"{name}: {meaning}" for name, _, meaning, _ in table)
        for name in cls.__annotations__:
            setattr(cls, name, default_name if name == "name" else None)
        return dataclass(cls, repr="__repr__" not in vars(cls))

    return add_fields


if TYPE_CHECKING:  # The stub lists the fields, from the same tables.
    from cupola._core import LinkerFields, ProgramFields
else:
    globals().update(LinkerFields=object, ProgramFields=object)  # Unseen by editors.


@_fields_from(_core.describe_program_options(), "default_program")
class ProgramOptions(ProgramFields):
    """How to compile. None leaves the compiler's default."""

    def __repr__(self) -> str:
        return f"ProgramOptions(name={self.name!r}, arch={self.arch!r})"

    def as_bytes(self, backend: str, target_type: str | None = None) -> list[bytes]:
        """Return the flags that the options stand for, for 'nvrtc', 'nvvm' or 'nvjitlink'."""
        if str(backend).lower() == "nvvm":
            flags = _core.nvvm_flags(self)
            if target_type == "ltoir" and "-gen-lto" not in flags:
                flags.append("-gen-lto")
            return [flag.encode() for flag in flags]
        if str(backend).lower() not in ("nvrtc", "nvjitlink"):
            raise ValueError(f"Unknown backend {backend!r}: choose from nvrtc, nvvm, nvjitlink")
        return [
            flag.encode() for flag in _core.program_flags(self, str(backend).lower() != "nvrtc")
        ]


@_fields_from(_core.describe_linker_options(), "<default linker>")
class LinkerOptions(LinkerFields):
    """How to link. None leaves the linker's default."""

    def as_bytes(self, backend: str = "nvjitlink") -> list[bytes]:
        """Return the flags that the options stand for."""
        if str(backend).lower() != "nvjitlink":
            raise ValueError(f"Unknown backend {backend!r}: only nvjitlink is supported")
        return [flag.encode() for flag in _core.linker_flags(self)]
