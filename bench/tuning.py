"""Tuning a tiled matrix product from start to finish, with every variant's result checked."""

import itertools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Row, installed

import cupola as cc

Variant = dict[str, int]

SOURCE = (Path(__file__).parent / "native/tiled_product.cu").read_text()
SIDE = 2048
SPACE = {
    "block_size_x": [16, 32],
    "block_size_y": [4, 8, 16],
    "ROWS": [1, 2, 4, 8],
    "COLUMNS": [1, 2, 4],
    "DEPTH": [8, 16, 32],
}
RUNS = 7  # Kernel Tuner's default.


def is_allowed(v: Variant) -> bool:
    return not (
        v["block_size_x"] == 32
        and v["block_size_y"] == 16
        and v["ROWS"] * v["COLUMNS"] * v["DEPTH"] >= 256
    )


def block_of(v: Variant) -> tuple[int, int]:
    return v["block_size_x"], v["block_size_y"]


def grid_of(v: Variant) -> tuple[int, int]:
    return SIDE // (v["block_size_x"] * v["COLUMNS"]), SIDE // (v["block_size_y"] * v["ROWS"])


def with_cupola(a: Any, b: Any, expected: Any) -> Variant:
    arrays = [*map(cc.Array.from_host, (a, b)), cc.Array(a.shape, a.dtype)]
    program = cc.Program(SOURCE, "c++", {"no_cache": True})
    found = cc.tune(
        program,
        "product",
        [*arrays, SIDE],
        macros=SPACE,
        constraint=is_allowed,
        grid=grid_of,
        block=block_of,
        reference={2: expected},
        cache=False,
        progress=False,
    )
    assert all(row["status"] == "timed" for row in found.rows)
    return found.best


def with_a_loop(a: Any, b: Any, expected: Any) -> Variant:
    import cuda.core as core
    import cupy

    device = core.Device()
    device.set_current()
    arrays = [cupy.asarray(each) for each in (a, b, np.zeros_like(a))]
    want = cupy.asarray(expected)
    stream = device.default_stream

    def time_of(v: Variant) -> float:
        macros = [(name, str(value)) for name, value in v.items()]
        options = core.ProgramOptions(arch=f"sm_{device.arch}", define_macro=macros, no_cache=True)
        kernel = core.Program(SOURCE, "c++", options).compile("cubin").get_kernel("product")
        config = core.LaunchConfig(grid=grid_of(v), block=block_of(v))
        arrays[2].fill(0)
        times = []
        for _ in range(RUNS):
            start = stream.record(options=core.EventOptions(timing_enabled=True))
            core.launch(stream, config, kernel, *(x.data.ptr for x in arrays), np.int32(SIDE))
            end = stream.record(options=core.EventOptions(timing_enabled=True))
            end.sync()
            times.append(end - start)
        assert cupy.allclose(arrays[2], want, atol=1e-2)
        return statistics.median(times)

    return min(variants(), key=time_of)


def with_kernel_tuner(a: Any, b: Any, expected: Any) -> Variant:
    from kernel_tuner import tune_kernel

    results, _ = tune_kernel(
        "product",
        SOURCE,
        (SIDE, SIDE),
        [a, b, np.zeros_like(a), np.int32(SIDE)],
        SPACE,
        grid_div_x=["block_size_x", "COLUMNS"],
        grid_div_y=["block_size_y", "ROWS"],
        restrictions=["block_size_x != 32 or block_size_y != 16 or ROWS * COLUMNS * DEPTH < 256"],
        answer=[None, None, expected, None],
        atol=1e-2,
        lang="nvcuda",
        quiet=True,
        compiler_options=["--no-cache"],
    )
    best = min(results, key=lambda result: result["time"])
    return {name: best[name] for name in SPACE}


def variants() -> list[Variant]:
    every = (dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values()))
    return list(filter(is_allowed, every))


def rows(build: Path) -> list[Row]:
    if not (installed("cuda.core") and installed("cupy")):
        return []
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    expected = a @ b
    arrays = [*map(cc.Array.from_host, (a, b, expected))]
    searches: dict[str, Callable[..., Variant]] = {
        "Cupola": with_cupola,
        "a loop over cuda.core": with_a_loop,
    }
    if installed("kernel_tuner"):
        searches["Kernel Tuner"] = with_kernel_tuner

    seconds, kernel_us = {}, {}
    for name, search in searches.items():
        start = time.perf_counter()
        best = search(a, b, expected)
        seconds[name] = time.perf_counter() - start
        call = cc.Module(SOURCE, {"define_macro": best}, cache=False).product[
            grid_of(best), block_of(best)
        ]
        kernel_us[name] = cc.benchmark(lambda call=call: call(*arrays, SIDE)).median_us
    own, own_us = seconds.pop("Cupola"), kernel_us.pop("Cupola")
    work, ratio = (
        f"Tune {len(variants())} variants of a tiled product",
        seconds["a loop over cuda.core"] / own,
    )
    return [
        Row(work, "s", own, "times the loop", ratio, 5, peers=seconds, higher_is_better=True),
        Row(
            "The winner's time",
            "us",
            own_us,
            "of the best peer's",
            own_us / min(kernel_us.values()),
            1.03,
            peers=kernel_us,
        ),
    ]
