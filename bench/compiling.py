"""Caches and pickles."""

import itertools
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from cuda.bindings import nvrtc
from harness import KERNELS, Row, against_limit, against_peer, installed, race, resident_mib

import cupola as cc

SERIAL = itertools.count(os.getpid() << 20)


def new_source() -> str:
    """Code that no cache has seen, NVRTC's own included."""
    return KERNELS.replace("i < n", f"i < n && i != {next(SERIAL)}")


def raw_compile(source: str) -> None:
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"default_program", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{cc.Device().arch}".encode()])
    assert status == 0
    nvrtc.nvrtcGetCUBIN(program, bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)


def cached_compiles(
    api: ModuleType, folder: str, source: Callable[[], str]
) -> Callable[[int], None]:
    cache = installed(f"{api.__name__}.utils").FileStreamProgramCache(f"{folder}/{api.__name__}")
    options = api.ProgramOptions(arch=f"sm_{cc.Device().arch}")

    def compiles(calls: int) -> None:
        for _ in range(calls):
            api.Program(source(), "c++", options).compile("cubin", cache=cache)

    return compiles


def round_trips(api: ModuleType, variants: int) -> Callable[[int], None]:
    programs = [api.Program(new_source(), "c++").compile("cubin") for _ in range(variants)]
    codes = itertools.cycle(programs)

    def trips(calls: int) -> None:
        for _ in range(calls):
            pickle.loads(pickle.dumps(next(codes))).get_kernel("saxpy")

    return trips


def flat_memory_rows() -> list[Row]:
    """Modules that differ in a variable's first value, each loaded, launched and dropped."""
    device = cc.Device()
    stream = device.create_stream()
    source = '__device__ int mark = 0x5EED5EED; extern "C" __global__ void k() { ++mark; }'
    cubin = cc.Program(source, "c++").compile("cubin").code

    def cycle(numbers: range) -> tuple[float, float]:
        for number in numbers:
            variant = cubin.replace(b"\xed\x5e\xed\x5e", number.to_bytes(4, "little"))
            kernel = cc.ObjectCode.from_cubin(variant).get_kernel("k")
            cc.launch(stream, cc.LaunchConfig(grid=1, block=1), kernel)
        stream.sync()
        return resident_mib(), -device.memory_usage.free / 2**20

    before, after = cycle(range(1000)), cycle(range(1000, 11000))
    return [
        Row(
            f"{side} memory gained over 10,000 distinct modules", "MiB", end - start, "", None, None
        )
        for side, start, end in zip(("Host", "Device"), before, after, strict=True)
    ]


def rows(build: Path) -> list[Row]:
    cc.Device().set_current()
    flat = flat_memory_rows()
    apis = {"Python": cc}
    if core := installed("cuda.core"):
        core.Device().set_current()
        apis["cuda.core"] = core

    with tempfile.TemporaryDirectory() as folder:
        hits = {name: cached_compiles(api, folder, lambda: KERNELS) for name, api in apis.items()}
        misses = {
            "Python": cached_compiles(cc, folder, new_source),
            "raw": lambda _: raw_compile(new_source()),
        }
        hit, miss = race(hits, calls=50, bursts=41), race(misses, calls=1, bursts=61)

    def trips(variants: int) -> dict[str, float]:
        entrants = {name: round_trips(api, variants) for name, api in apis.items()}
        return race(entrants, calls=20, bursts=41)

    return [
        against_peer("Compile, served from the disk cache", hit, 0.5),
        against_limit("Compile, missing the disk cache", miss, 1.05, "Python"),
        against_peer(
            "Pickle, unpickle and `get_kernel`: one module again and again", trips(1), 0.5
        ),
        against_peer("The same: 20 modules in turn, so each is loaded anew", trips(20), None),
        *flat,
    ]
