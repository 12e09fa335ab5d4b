"""What tests, and the scripts that they start, have in common."""

import ctypes
import gc
import os
import subprocess
import time
from pathlib import Path

import numpy as np

import cupola as cc

ONE = cc.LaunchConfig(grid=1, block=1)
CUPOLA = Path(cc.__file__).parent / "bin/cupola"


def cuda_version():
    """The driver's, as in 12.4."""
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return float(f"{version.value // 1000}.{version.value // 10 % 100}")


def compile_kernel(source, name="k", **options):
    return cc.Program(source, "c++", options).compile("cubin").get_kernel(name)


def shared_kernel(name):
    kernel = compile_kernel((Path(__file__).parent / "data/kernels.cu").read_text(), name)
    kernel.occupancy.max_active_blocks_per_multiprocessor(1, 0)
    return kernel


def upload(stream, values, dtype=np.int32):
    array = np.asarray(values, dtype)
    buffer = stream.device.allocate(array.nbytes, stream=stream)
    buffer.copy_from(array, stream=stream)
    return buffer


def download(stream, buffer, dtype=np.int32):
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    return buffer.copy_to(array, stream=stream).tolist()


def pinned_int():
    """A zeroed pinned Buffer, and a ctypes view of it."""
    buffer = cc.LegacyPinnedMemoryResource().allocate(4)
    view = ctypes.c_int.from_address(buffer.handle)
    view.value = 0
    return buffer, view


class Gate:
    def __init__(self, stream, wait_for):
        self._stream, self._wait_for = stream, wait_for
        self._buffer, self._flag = pinned_int()

    def close(self):
        self._flag.value = 0
        cc.launch(self._stream, ONE, self._wait_for, self._buffer)

    def open(self):
        self._flag.value = 1


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


def live(kind):
    """On the simulator: how many driver objects of a kind exist."""
    gc.collect()
    cc.collect()
    count = ctypes.CDLL("libcuda.so.1").cupolaSimLiveObjects
    count.restype = ctypes.c_long
    return count(kind.encode())


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cupola(*args, status=0, **options):
    """Runs the command line, and checks its exit status."""
    options.setdefault("timeout", 120)
    result = subprocess.run(
        [CUPOLA, *map(str, args)], capture_output=True, text=True, errors="replace", **options
    )
    assert status in (None, result.returncode), result.stderr
    return result
