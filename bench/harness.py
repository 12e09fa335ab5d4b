"""Interleaved timing, and the rows of the table that `make bench` prints."""

import ctypes
import gc
import importlib
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import cupola as cc

KERNELS = (Path(__file__).parent / "native/kernels.cu").read_text()


@dataclass
class Row:
    """One measurement against one target, which `ratio` must not exceed (or fall short of)."""

    work: str
    unit: str
    cupola: float
    basis: str
    """What the ratio is of, as in 'of the limit'."""
    ratio: float | None
    """None if the peer that it needs is not installed."""
    target: float | None
    limit: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    higher_is_better: bool = False

    @property
    def is_met(self) -> bool | None:
        if self.ratio is None or self.target is None:
            return None
        return self.ratio >= self.target if self.higher_is_better else self.ratio <= self.target


def race(
    contenders: Mapping[str, Callable[[int], object]],
    *,
    calls: int = 200,
    bursts: int = 101,
    between: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Return each contender's median microseconds per call.

    A contender does its work the given number of times. They take turns, in a rotating order, so
    that drift hits all alike. One that returns a float has timed itself, in seconds.
    """
    names = list(contenders)
    samples: dict[str, list[float]] = {name: [] for name in names}
    gc.collect()
    for burst in range(bursts + 1):
        for name in names[burst % len(names) :] + names[: burst % len(names)]:
            between()
            start = time.perf_counter()
            own = contenders[name](calls)
            seconds = own if isinstance(own, float) else time.perf_counter() - start
            samples[name].append(seconds / calls * 1e6)
    between()
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def against_limit(
    work: str, times: dict[str, float], target: float | None, name: str = "C++"
) -> Row:
    """A row for `times[name]` over `times["raw"]`."""
    ratio = times[name] / times["raw"]
    return Row(work, "us", times[name], "of the limit", ratio, target, times["raw"])


def against_peer(work: str, times: dict[str, float], target: float | None) -> Row:
    """A row for `times["Python"]` over `times["cuda.core"]`."""
    peers = {name: time for name, time in times.items() if name not in ("raw", "C++", "Python")}
    ratio = times["Python"] / peers["cuda.core"] if "cuda.core" in peers else None
    return Row(work, "us", times["Python"], "of cuda.core", ratio, target, times.get("raw"), peers)


def overhead_against_peer(work: str, times: dict[str, float], target: float | None) -> Row:
    """The same, for the time that each takes above `times["raw"]`."""
    row = against_peer(work, times, target)
    row.basis = "of cuda.core's time above the limit"
    if "cuda.core" in times:
        row.ratio = (times["Python"] - times["raw"]) / (times["cuda.core"] - times["raw"])
    return row


def installed(name: str) -> ModuleType | None:
    # A rehearsal goes without the peers: the simulator cannot run the code that they compile.
    if cc.simulator.is_enabled() and name.startswith(("cuda.core", "cupy", "torch", "triton")):
        return None
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def native(build: Path, name: str) -> Callable[[int], float]:
    """A contender written in C++, from bench/native."""
    function = getattr(ctypes.CDLL(str(build / "lib/libcupola_bench.so")), f"bench_{name}")
    function.restype = ctypes.c_double
    return function


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
