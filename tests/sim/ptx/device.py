"""Just enough of the driver API, NVRTC and nvJitLink to run a kernel on NumPy arrays."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver, nvjitlink, nvrtc

HEADER = ".version 9.0\n.target sm_90\n.address_size 64\n"

Shape = int | tuple[int, ...]


class DriverError(Exception):
    """`code` is the result without its prefix, and `log` what the driver said of it."""

    def __init__(self, result: Any) -> None:
        self.code = result.name.removeprefix("CUDA_ERROR_")
        buffer = bytearray(25600)
        size = ctypes.c_size_t(len(buffer))
        view = (ctypes.c_char * len(buffer)).from_buffer(buffer)
        ctypes.CDLL("libcuda.so.1").cuLogsDumpToMemory(None, view, ctypes.byref(size), 0)
        self.log = "\n".join(buffer[: size.value].decode(errors="replace").splitlines()[-3:])
        super().__init__(f"{self.code}\n{self.log}")


def check(answer: tuple[Any, ...]) -> Any:
    result, *values = answer
    if result != driver.CUresult.CUDA_SUCCESS:
        raise DriverError(result)
    return values[0] if len(values) == 1 else values


def create_context() -> Any:
    check(driver.cuInit(0))
    return check(driver.cuCtxCreate(None, 0, 0))


def include_folder() -> Path | None:
    """The toolkit's headers, if they include CCCL."""
    wheels = Path(np.__file__).parents[1] / "nvidia/cu13"
    for root in (os.environ.get("CUDA_HOME", wheels), wheels, "/usr/local/cuda"):
        if (Path(root) / "include/cccl/cub").is_dir():
            return Path(root) / "include"
    return None


def compile_cuda(source: str, *options: str, cubin: bool = False, arch: str = "90") -> bytes:
    flags = [f"-arch=sm_{arch}" if cubin else f"-arch=compute_{arch}", *options]
    if folder := include_folder():
        flags += [f"-I{folder}", f"-I{folder}/cccl"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        kind = "ProgramLog" if failed else "CUBIN" if cubin else "PTX"
        output = b" " * getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1]
        getattr(nvrtc, f"nvrtcGet{kind}")(program, output)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if failed:
        raise ValueError(output.decode())
    return output


def link(*units: bytes) -> bytes:
    linker = nvjitlink.create(2, ["-arch=sm_90", "-lineinfo"])
    for unit in units:
        nvjitlink.add_data(linker, nvjitlink.InputType.ANY, unit, len(unit), "unit")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.destroy(linker)
    return bytes(cubin)


class Module:
    """Code in the current context, which unloads it."""

    def __init__(self, image: bytes | str) -> None:
        data = image.encode() if isinstance(image, str) else image
        self.handle = check(driver.cuModuleLoadData(data + b"\0"))

    @staticmethod
    def allocate(size: int) -> np.uint64:
        """Memory that nothing has written, which its context frees."""
        return np.uint64(int(check(driver.cuMemAlloc(size))))

    def run(
        self,
        *arguments: Any,
        name: str = "kernel",
        grid: Shape = 1,
        block: Shape = 1,
        shared: int = 0,
        cooperative: bool = False,
    ) -> None:
        """Arrays are copied to the device and back; NumPy scalars are passed by value."""
        arrays = [a for a in arguments if isinstance(a, np.ndarray)]
        pointers = {id(a): check(driver.cuMemAlloc(a.nbytes)) for a in arrays}
        for array in arrays:
            check(driver.cuMemcpyHtoD(pointers[id(array)], array.ctypes.data, array.nbytes))
        values = [np.array(int(pointers[id(a)]) if id(a) in pointers else a) for a in arguments]
        table = np.array([value.ctypes.data for value in values] or [0], np.uint64)

        function = check(driver.cuModuleGetFunction(self.handle, name.encode()))
        shape = [int(n) for s in (grid, block) for n in (*np.atleast_1d(s), 1, 1)[:3]]
        if cooperative:
            check(driver.cuLaunchCooperativeKernel(function, *shape, shared, 0, table.ctypes.data))
        else:
            check(driver.cuLaunchKernel(function, *shape, shared, 0, table.ctypes.data, 0))
        check(driver.cuCtxSynchronize())
        for array in arrays:
            check(driver.cuMemcpyDtoH(array.ctypes.data, pointers[id(array)], array.nbytes))
            check(driver.cuMemFree(pointers[id(array)]))


def build(source: str, *options: str) -> Module:
    """`KERNEL(...)` in the source declares the kernel that `Module.run` runs by default."""
    return Module(
        compile_cuda(f'#define KERNEL extern "C" __global__ void kernel\n{source}', *options)
    )
