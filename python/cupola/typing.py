"""Protocols, aliases and string enums. A member and its string value are interchangeable."""

from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsInt, runtime_checkable

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "AddressModeType",
    "ArrayFormatType",
    "CompilerBackendType",
    "DevicePointerType",
    "DeviceResourcesType",
    "FilterModeType",
    "GraphConditionalType",
    "GraphMemoryType",
    "IsStreamType",
    "ManagedMemoryLocationType",
    "MemcpyOverlapMode",
    "MemcpySrcAccessOrder",
    "ObjectCodeFormatType",
    "PCHStatusType",
    "ProcessStateType",
    "ReadModeType",
    "SourceCodeType",
    "VirtualMemoryAccessType",
    "VirtualMemoryAllocationType",
    "VirtualMemoryGranularityType",
    "VirtualMemoryHandleType",
    "VirtualMemoryLocationType",
    "WorkqueueSharingScopeType",
]

DevicePointerType = SupportsInt | None
DeviceResourcesType = Any
if TYPE_CHECKING:  # stubtest refuses an alias of one Literal with several values.
    ProcessStateType = Any
else:
    ProcessStateType = Literal["running", "locked", "checkpointed", "failed"]


@runtime_checkable
class IsStreamType(Protocol):
    """A stream of any library: an object with `__cuda_stream__`."""

    def __cuda_stream__(self) -> tuple[int, int]:
        """Return the protocol's version, 0, and the CUstream as an integer."""


class _StrEnum(str, Enum):
    if TYPE_CHECKING:  # Calling an enum looks a member up, whatever `str` takes.

        def __new__(cls, value: object) -> "Self": ...

    def __str__(self) -> str:
        return str(self.value)


class ArrayFormatType(_StrEnum):
    """The type of a texel's channels."""

    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    FLOAT16 = "float16"
    FLOAT32 = "float32"


class AddressModeType(_StrEnum):
    """How a texture treats a coordinate that is out of range."""

    WRAP = "wrap"
    CLAMP = "clamp"
    MIRROR = "mirror"
    BORDER = "border"


class FilterModeType(_StrEnum):
    """Whether a fetch takes the nearest texel, or blends its neighbours."""

    POINT = "point"
    LINEAR = "linear"


class ReadModeType(_StrEnum):
    """Whether integers are read as they are, or scaled to [0, 1] or [-1, 1]."""

    ELEMENT_TYPE = "element_type"
    NORMALIZED_FLOAT = "normalized_float"


class WorkqueueSharingScopeType(_StrEnum):
    """Whether a green context shares work queues with the whole device, or gets its own."""

    DEVICE_CTX = "device_ctx"
    GREEN_CTX_BALANCED = "green_ctx_balanced"


class SourceCodeType(_StrEnum):
    """What a Program is written in."""

    CXX = "c++"
    PTX = "ptx"
    NVVM = "nvvm"


class ObjectCodeFormatType(_StrEnum):
    """The format of an ObjectCode."""

    PTX = "ptx"
    CUBIN = "cubin"
    LTOIR = "ltoir"
    FATBIN = "fatbin"
    OBJECT = "object"
    LIBRARY = "library"


class CompilerBackendType(_StrEnum):
    """The library that compiles a Program."""

    NVRTC = "NVRTC"
    NVVM = "NVVM"
    NVJITLINK = "nvJitLink"
    DRIVER = "driver"


class PCHStatusType(_StrEnum):
    """Whether a compile with the `create_pch` or `pch` option made its precompiled header."""

    CREATED = "created"
    NOT_ATTEMPTED = "not_attempted"
    FAILED = "failed"


class GraphConditionalType(_StrEnum):
    """What a conditional node does. An if-else is an IF with two branches."""

    IF = "if"
    WHILE = "while"
    SWITCH = "switch"


class GraphMemoryType(_StrEnum):
    """Where an allocate node's memory is."""

    DEVICE = "device"
    HOST = "host"
    MANAGED = "managed"


class ManagedMemoryLocationType(_StrEnum):
    """Where a managed pool's memory prefers to be."""

    DEVICE = "device"
    HOST = "host"
    HOST_NUMA = "host_numa"


class VirtualMemoryHandleType(_StrEnum):
    """The kind of handle by which virtual memory is shared: on Linux, POSIX_FD or FABRIC."""

    POSIX_FD = "posix_fd"
    WIN32_KMT = "win32_kmt"
    FABRIC = "fabric"


class VirtualMemoryLocationType(_StrEnum):
    """Where virtual memory is."""

    DEVICE = "device"
    HOST = "host"
    HOST_NUMA = "host_numa"
    HOST_NUMA_CURRENT = "host_numa_current"


class VirtualMemoryGranularityType(_StrEnum):
    """What the sizes of virtual memory are rounded up to."""

    MINIMUM = "minimum"
    RECOMMENDED = "recommended"


class VirtualMemoryAccessType(_StrEnum):
    """What a processor may do with virtual memory."""

    READ_WRITE = "rw"
    READ = "r"


class VirtualMemoryAllocationType(_StrEnum):
    """Whether virtual memory is pinned to its location, or managed and free to migrate."""

    PINNED = "pinned"
    MANAGED = "managed"


class MemcpySrcAccessOrder(_StrEnum):
    """When a copy may read its source: in stream order, before the call returns, or at any time."""

    STREAM = "stream"
    DURING_API_CALL = "during_api_call"
    ANY = "any"


class MemcpyOverlapMode(_StrEnum):
    """Whether a copy should run beside kernels, where the device has a choice."""

    DEFAULT = "default"
    PREFER_OVERLAP_WITH_COMPUTE = "prefer_overlap_with_compute"
