"""A driver that runs kernels on the CPU, for machines with no GPU and for stricter tests."""

import ctypes
import os
from pathlib import Path

from cupola import _core

__all__ = ["enable", "folder", "is_enabled"]


def enable() -> None:
    """Select the simulator for this process and its children, before CUDA's first use."""
    _core.enable_simulator()
    # os.environ is a copy, which callers often build a child's environment from.
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    for name in (b"LD_LIBRARY_PATH", b"LD_AUDIT", b"NVCC_APPEND_FLAGS", b"CUPOLA_EMBED_PTX"):
        os.environb[name] = getenv(name)
    os.environ.pop("CUPOLA_DRIVER", None)


def is_enabled() -> bool:
    """Whether the driver that this process uses, or would use, is the simulator."""
    return _core.simulator_is_enabled()


def folder() -> Path:
    """The folder of the simulator's ``libcuda.so.1``."""
    return _core.simulator_folder()
