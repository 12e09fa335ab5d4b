"""What it costs to begin: importing the package, and including the header."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import Row, installed, race

INCLUDE = Path(__file__).parent.parent / "include"
# CCCL 3.2 or later has them. Its <cuda/buffer> needs nvcc, and is left out.
CCCL_RUNTIME = ("devices", "stream", "memory_resource", "launch")


def importing(module: str) -> Callable[[int], float]:
    script = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return lambda _: float(subprocess.check_output([sys.executable, "-c", script]))


def including(headers: list[str], *folders: Path) -> Callable[[int], object]:
    source = "".join(f"#include <{header}>\n" for header in headers).encode()
    command = ["g++", "-std=c++20", "-O2", "-xc++", "-c", "-", "-o", os.devnull]
    return lambda _: subprocess.run(
        [*command, *(f"-I{f}" for f in folders)], input=source, check=True
    )


def rows(build: Path) -> list[Row]:
    modules = [name for name in ("cupola", "cuda.core") if installed(name)]
    imports = race({name: importing(name) for name in modules}, calls=1, bursts=5)
    ours = imports.pop("cupola") / 1e3
    peers = {name: time / 1e3 for name, time in imports.items()}
    ratio = ours / peers["cuda.core"] if peers else None
    result = [Row("`import cupola`", "ms", ours, "of cuda.core", ratio, 0.05, peers=peers)]

    compilers = {"cupola": including(["cupola/cupola.hpp"], INCLUDE)}
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    cccl = Path(os.environ.get("CCCL_INCLUDE", toolkit / "cccl"))
    if all((cccl / "cuda" / header).exists() for header in CCCL_RUNTIME):
        compilers["CCCL"] = including([f"cuda/{name}" for name in CCCL_RUNTIME], cccl, toolkit)
    times = {name: time / 1e6 for name, time in race(compilers, calls=1, bursts=2).items()}
    ours = times.pop("cupola")
    ratio = ours / times["CCCL"] if times else None
    work = "Compile a file that includes `<cupola/cupola.hpp>`"
    return [*result, Row(work, "s", ours, "of CCCL's runtime headers", ratio, None, peers=times)]
