"""Drive NVIDIA GPUs from Python, under the names of ``cuda.core``.

Importing this loads no driver and no compiler.
"""

from cupola._core import (
    LEGACY_DEFAULT_STREAM,
    PER_THREAD_DEFAULT_STREAM,
    AccessPolicyWindow,
    Array,
    BoundFunction,
    Buffer,
    Context,
    Device,
    DeviceMemoryResource,
    DeviceProperties,
    DeviceResources,
    Event,
    FixedMemoryResource,
    Function,
    GraphicsResource,
    GraphMemoryResource,
    IPCAllocationHandle,
    IPCBufferDescriptor,
    IPCEventDescriptor,
    Kernel,
    KernelAttributes,
    KernelOccupancy,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    ManagedBuffer,
    ManagedMemoryResource,
    Module,
    ObjectCode,
    ParkableMemoryResource,
    PinnedMemoryResource,
    Program,
    SMResource,
    Stream,
    TensorMapDescriptor,
    VirtualMemoryBuffer,
    VirtualMemoryFabricBufferDescriptor,
    VirtualMemoryFdBufferDescriptor,
    VirtualMemoryResource,
    WorkqueueResource,
    __version__,
    collect,
    compile_all,
    host_launch,
    is_available,
    launch,
    load,
    memcpy,
    pack_host_copy_args,
)
from cupola._errors import (
    CUDAError,
    CUDAOutOfMemoryError,
    CUDAUnavailableError,
    CUDAWarning,
    LinkerError,
    NVRTCError,
)
from cupola._memory import Host, MemoryResource

# Importing typing, dataclasses or ctypes would each take longer than all the rest of the package,
# so the names that need them are loaded when first used.
_LAZY = {
    "cupola._host_functions": ("HOST_COPY_FN",),
    "cupola._options": (
        "ContextOptions",
        "DeviceMemoryResourceOptions",
        "EventOptions",
        "LinkerOptions",
        "ManagedMemoryResourceOptions",
        "PinnedMemoryResourceOptions",
        "ProgramOptions",
        "SMResourceOptions",
        "StreamOptions",
        "VirtualMemoryResourceOptions",
        "WorkqueueResourceOptions",
    ),
    "cupola._records": ("ComputeCapability", "MaxPotentialBlockSizeOccupancyResult", "ParamInfo"),
    "cupola._texture_options": ("TensorMapDescriptorOptions",),
    "cupola._tuning": ("Timing", "Tuned", "benchmark", "tune"),
}
_SUBMODULES = ("checkpoint", "compat", "graph", "simulator", "system", "texture", "typing", "utils")

TYPE_CHECKING: bool = False  # With no annotation, editors take the block below for dead code.
if TYPE_CHECKING:
    from cupola import checkpoint as checkpoint
    from cupola import compat as compat
    from cupola import graph as graph
    from cupola import simulator as simulator
    from cupola import system as system
    from cupola import texture as texture
    from cupola import torch as torch
    from cupola import typing as typing
    from cupola import utils as utils
    from cupola._host_functions import HOST_COPY_FN
    from cupola._options import (
        ContextOptions,
        DeviceMemoryResourceOptions,
        EventOptions,
        LinkerOptions,
        ManagedMemoryResourceOptions,
        PinnedMemoryResourceOptions,
        ProgramOptions,
        SMResourceOptions,
        StreamOptions,
        VirtualMemoryResourceOptions,
        WorkqueueResourceOptions,
    )
    from cupola._records import ComputeCapability, MaxPotentialBlockSizeOccupancyResult, ParamInfo
    from cupola._texture_options import TensorMapDescriptorOptions
    from cupola._tuning import Timing, Tuned, benchmark, tune
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in (*_SUBMODULES, "torch"):  # Not in dir(), since it needs PyTorch.
            return import_module(f"cupola.{name}")
        for module, names in _LAZY.items():
            if name in names:
                globals()[name] = getattr(import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'cupola' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES})


__all__ = [
    "HOST_COPY_FN",
    "LEGACY_DEFAULT_STREAM",
    "PER_THREAD_DEFAULT_STREAM",
    "AccessPolicyWindow",
    "Array",
    "BoundFunction",
    "Buffer",
    "CUDAError",
    "CUDAOutOfMemoryError",
    "CUDAUnavailableError",
    "CUDAWarning",
    "ComputeCapability",
    "Context",
    "ContextOptions",
    "Device",
    "DeviceMemoryResource",
    "DeviceMemoryResourceOptions",
    "DeviceProperties",
    "DeviceResources",
    "Event",
    "EventOptions",
    "FixedMemoryResource",
    "Function",
    "GraphMemoryResource",
    "GraphicsResource",
    "Host",
    "IPCAllocationHandle",
    "IPCBufferDescriptor",
    "IPCEventDescriptor",
    "Kernel",
    "KernelAttributes",
    "KernelOccupancy",
    "LaunchConfig",
    "LegacyPinnedMemoryResource",
    "Linker",
    "LinkerError",
    "LinkerOptions",
    "ManagedBuffer",
    "ManagedMemoryResource",
    "ManagedMemoryResourceOptions",
    "MaxPotentialBlockSizeOccupancyResult",
    "MemoryResource",
    "Module",
    "NVRTCError",
    "ObjectCode",
    "ParamInfo",
    "ParkableMemoryResource",
    "PinnedMemoryResource",
    "PinnedMemoryResourceOptions",
    "Program",
    "ProgramOptions",
    "SMResource",
    "SMResourceOptions",
    "Stream",
    "StreamOptions",
    "TensorMapDescriptor",
    "TensorMapDescriptorOptions",
    "Timing",
    "Tuned",
    "VirtualMemoryBuffer",
    "VirtualMemoryFabricBufferDescriptor",
    "VirtualMemoryFdBufferDescriptor",
    "VirtualMemoryResource",
    "VirtualMemoryResourceOptions",
    "WorkqueueResource",
    "WorkqueueResourceOptions",
    "__version__",
    "benchmark",
    "collect",
    "compile_all",
    "host_launch",
    "is_available",
    "launch",
    "load",
    "memcpy",
    "pack_host_copy_args",
    "tune",
]
