"""What programs take from ``cuda.core._utils.cuda_utils``."""

from importlib import import_module
from typing import Any

from cupola import ComputeCapability, CUDAError, CUDAOutOfMemoryError, LinkerError, NVRTCError

nvJitLinkError = LinkerError

__all__ = ["CUDAError", "ComputeCapability", "NVRTCError", "handle_return", "nvJitLinkError"]


def handle_return(result: tuple[Any, ...], handle: object = None) -> Any:
    """Check the status that a call of ``cuda.bindings`` returns first, and return the rest."""
    status, *values = result
    if status != 0:
        kind = NVRTCError if status.name.startswith("NVRTC") else CUDAError
        is_full = status.name in ("CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation")
        error = (CUDAOutOfMemoryError if is_full else kind)(status.name)
        error.code = int(status)
        raise error
    return tuple(values) if len(values) > 1 else next(iter(values), None)


def __getattr__(name: str) -> object:
    if name in ("driver", "nvrtc", "runtime"):
        return import_module(f"cuda.bindings.{name}")
    raise AttributeError(f"Cupola, which stands in for cuda.core, has no {name!r} in cuda_utils")
