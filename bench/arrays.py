"""The cost of taking other libraries' arrays."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from harness import KERNELS, Row, against_peer, installed, native, overhead_against_peer, race

import cupola as cc


def sides() -> dict[str, ModuleType]:
    core = installed("cuda.core")
    return {"Python": cc, **({"cuda.core": core} if core else {})}


def launcher(api: ModuleType, torch: Any, on_own_stream: bool = False) -> Callable[[int], None]:
    """On PyTorch's current stream, there is nothing to wait for."""
    device = api.Device()
    device.set_current()
    stream = device.create_stream(None if on_own_stream else torch.cuda.current_stream())
    kernel = api.Program(KERNELS, "c++").compile("cubin").get_kernel("saxpy")
    config = api.LaunchConfig(grid=1, block=256)
    x, y, out = (torch.empty(256, device="cuda") for _ in range(3))
    launch, a, n = api.launch, np.float32(2), np.uint64(256)

    def with_tensors(calls: int) -> None:
        for _ in range(calls):
            launch(stream, config, kernel, 2.0, x, y, out, 256)

    def with_addresses(calls: int) -> None:
        for _ in range(calls):
            launch(stream, config, kernel, a, x.data_ptr(), y.data_ptr(), out.data_ptr(), n)

    return with_tensors if api is cc else with_addresses


def viewer(api: ModuleType, array: object) -> Callable[[int], None]:
    view = import_module(f"{api.__name__}.utils").StridedMemoryView.from_any_interface

    def views(calls: int) -> None:
        for _ in range(calls):
            view(array, -1)

    return views


def ordering(build: Path, torch: Any) -> Row:
    """What a second stream adds to a launch, beside what its two events add to a bare one."""
    with torch.cuda.stream(torch.cuda.Stream()):
        entrants = {"one": launcher(cc, torch), "two": launcher(cc, torch, on_own_stream=True)}
        bare = {name: native(build, name) for name in ("raw_launch", "raw_ordered_launch")}
        times = race({**entrants, **bare}, calls=100, bursts=201, between=cc.Device().sync)
    added, limit = times["two"] - times["one"], times["raw_ordered_launch"] - times["raw_launch"]
    return Row(
        "Order a launch with PyTorch's stream",
        "us",
        added,
        "of the limit",
        added / limit,
        1.1,
        limit,
    )


def rows(build: Path) -> list[Row]:
    found = []
    if torch := installed("torch"):
        with torch.cuda.stream(torch.cuda.Stream()):
            entrants = {name: launcher(api, torch) for name, api in sides().items()}
            raw = native(build, "raw_launch")
            times = race({**entrants, "raw": raw}, bursts=301, between=cc.Device().sync)
        found.append(overhead_against_peer("Python launch, 3 PyTorch tensors", times, 0.5))
        found.append(ordering(build, torch))
    if cupy := installed("cupy"):
        array = cupy.empty((16, 16), "float32")
        times = race({name: viewer(api, array) for name, api in sides().items()})
        found.append(against_peer("View a CuPy array", times, 1))
    return found
