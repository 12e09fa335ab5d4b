"""Compiling in worker processes and with precompiled headers. No cache of finished code is on."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cuda.bindings import nvrtc
from harness import Row, against_limit, installed, race

import cupola as cc

HEAVY = """#include <cuda_fp16.h>
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k(const __half* x, float* out) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  out[blockIdx.x] = Reduce(storage).Sum(__half2float(x[threadIdx.x]) * %d);
}"""
LIGHT = """extern "C" __global__ void k(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] += x[i] * %d;
}"""
PROGRAMS = 256
SERIAL = itertools.count(os.getpid() % 1000 * 10_000)
INCLUDE = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"


def raw_compile(source: str, arch: str) -> None:
    flags = [f"-arch={arch}", "--no-cache", f"-I{INCLUDE}", f"-I{INCLUDE}/cccl"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"default_program", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    assert status == 0
    nvrtc.nvrtcGetCUBIN(program, bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)


def own_compile(source: str, arch: str) -> None:
    cc.Program(source, "c++", {"arch": arch, "no_cache": True}).compile("cubin")


def peers_compile(source: str, arch: str) -> None:
    import cuda.core as core

    folders = [str(INCLUDE), f"{INCLUDE}/cccl"]
    options = core.ProgramOptions(arch=arch, no_cache=True, include_path=folders)
    core.Program(source, "c++", options).compile("cubin")


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def workers() -> list[str]:
    return " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children")).split()


@contextmanager
def peak_of_workers() -> Iterator[list[float]]:
    """Their proportional set size in MiB, so that what they share counts once."""
    peak, done = [0.0], threading.Event()

    def size_of(pid: str) -> float:
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024

    def watch() -> None:
        while not done.wait(0.05):
            try:
                peak[0] = max(peak[0], sum(map(size_of, workers())))
            except (OSError, IndexError):  # One has just ended.
                continue

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield peak
    done.set()
    watcher.join()


def batch(template: str, arch: str, count: int = PROGRAMS) -> float:
    """Milliseconds a program, with the workers' start."""
    while workers():
        time.sleep(0.1)
    options = {"arch": arch, "no_cache": True}
    programs = [cc.Program(template % next(SERIAL), "c++", options) for _ in range(count)]
    return milliseconds(lambda: cc.compile_all(programs, progress=False)) / count


def in_new_process(compiler: str, arch: str, cache: str) -> float:
    command = [sys.executable, __file__, compiler, HEAVY % next(SERIAL), arch]
    return float(subprocess.check_output(command, env={**os.environ, "CUPOLA_CACHE_DIR": cache}))


def batch_rows(arch: str) -> Iterator[Row]:
    def serial(compiler: Callable[[str, str], None], template: str, count: int) -> float:
        runs = [partial(compiler, template % next(SERIAL), arch) for _ in range(count + 1)]
        return statistics.median([milliseconds(run) for run in runs][1:])

    for template, count, works in (
        (
            HEAVY,
            3,
            {"with CUB's headers, none precompiled": 40, "with those precompiled earlier": 60},
        ),
        (LIGHT, 15, {"with no headers": 10}),
    ):
        raw = serial(raw_compile, template, count)
        peers = (
            {"cuda.core": serial(peers_compile, template, count)} if installed("cuda.core") else {}
        )
        for work, target in works.items():
            own, basis = batch(template, arch), "times one thread of NVRTC"
            yield Row(
                f"{PROGRAMS} kernels {work}, each",
                "ms",
                own,
                basis,
                raw / own,
                target,
                raw,
                peers,
                True,
            )
    for count in (64, PROGRAMS):
        with peak_of_workers() as peak:
            batch(HEAVY, arch, count)
        yield Row(
            f"The workers' peak memory over {count} of the heavy kernels",
            "MiB",
            peak[0],
            "",
            None,
            None,
        )


def single_rows(arch: str, warm_cache: str) -> Iterator[Row]:
    raw, first, later = [], [], []
    for turn in range(3):
        raw.append(in_new_process("raw_compile", arch, warm_cache))
        later.append(in_new_process("own_compile", arch, warm_cache))
        first.append(in_new_process("own_compile", arch, f"{warm_cache}/empty{turn}"))
    limit, cold, warm = map(statistics.median, (raw, first, later))
    work = "One edited kernel with CUB's headers, in a new process"
    yield Row(work, "ms", warm, "times NVRTC", limit / warm, 3.5, limit, higher_is_better=True)
    yield Row("The very first such compile", "ms", cold, "of the limit", cold / limit, 1.1, limit)
    entrants = {
        "Python": lambda _: own_compile(LIGHT % next(SERIAL), arch),
        "raw": lambda _: raw_compile(LIGHT % next(SERIAL), arch),
    }
    yield against_limit(
        "One kernel with no headers", race(entrants, calls=1, bursts=41), 1.05, "Python"
    )


def rows(build: Path) -> list[Row]:
    arch = f"sm_{cc.Device().arch}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["CUPOLA_CACHE_DIR"] = folder
        return [*batch_rows(arch), *single_rows(arch, folder)]


if __name__ == "__main__":
    print(milliseconds(partial(globals()[sys.argv[1]], *sys.argv[2:])))
