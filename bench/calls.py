"""Calling a module's template with PyTorch's tensors."""

from pathlib import Path

import numpy as np
from arrays import launcher
from harness import KERNELS, Row, against_peer, installed, native, race

import cupola as cc

TEMPLATE = """
template <class T> __global__ void saxpy(T a, const T* x, const T* y, T* out, size_t n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}"""


def rows(build: Path) -> list[Row]:
    torch, core, cupy = map(installed, ("torch", "cuda.core", "cupy"))
    if not (torch and core and cupy):
        return []
    ops = cc.Module(TEMPLATE, cache=False)
    raw_kernel = cupy.RawKernel(KERNELS, "saxpy")
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        x, y, out = (torch.empty(256, device="cuda") for _ in range(3))
        arguments = (np.float32(2), *(cupy.empty(256, "float32") for _ in range(3)), np.uint64(256))

        def calls(count: int) -> None:
            for _ in range(count):
                ops.saxpy[1, 256](2.0, x, y, out, 256)

        def raw_kernels(count: int) -> None:
            for _ in range(count):
                raw_kernel((1,), (256,), arguments)

        entrants = {"Python": calls, "cuda.core": launcher(core, torch), "CuPy": raw_kernels}
        entrants["raw"] = native(build, "raw_launch")
        times = race(entrants, bursts=301, between=cc.Device().sync)
    work = "Call a template with 3 PyTorch tensors"
    ratio = times["Python"] / times["CuPy"]
    return [
        against_peer(work, times, 1),
        Row(
            "The same, beside RawKernel", "us", times["Python"], "of CuPy", ratio, 0.7, times["raw"]
        ),
    ]
