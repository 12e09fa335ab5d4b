"""Building, changing, replaying and loading graphs."""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from harness import KERNELS, Row, against_limit, against_peer, installed, native, race, resident_mib

import cupola as cc

NODES = 10_000


class Chains:
    """Makes chains of saxpy nodes, with Cupola or with cuda.core."""

    def __init__(self, api: ModuleType) -> None:
        self.api = api
        device = api.Device()
        device.set_current()
        self.stream = device.create_stream()
        self.kernel = api.Program(KERNELS, "c++").compile("cubin").get_kernel("saxpy")
        self.config = api.LaunchConfig(grid=1, block=256)
        self.buffers = [device.allocate(1024, stream=self.stream) for _ in range(3)]
        self.stream.sync()

    def build(self, length: int) -> Any:
        config, kernel, (x, y, out) = self.config, self.kernel, self.buffers
        a, n = (2.0, 256) if self.api is cc else (np.float32(2), np.uint64(256))
        node = graph = self.api.graph.GraphDefinition()
        for _ in range(length):
            node = node.launch(config, kernel, a, x, y, out, n)
        return graph

    def adding(self, length: int) -> float:
        return seconds_to_make(lambda: self.build(length))

    def listing(self, length: int) -> float:
        return seconds_to_make(self.build(length).nodes)


def seconds_to_make(make: Callable[[], object]) -> float:
    start = time.perf_counter()
    _kept_until_timed = make()
    return time.perf_counter() - start


def rebinding(chains: Chains, count: int) -> Callable[[int], None]:
    """A chain of 100 kernels, of which `count` get a new buffer and a new number at each launch."""
    node = graph = cc.graph.GraphDefinition()
    x, a = graph.input_buffer("x", 1024), graph.input_scalar("a", "float32")
    first, second, out = chains.buffers
    for index in range(100):
        head = (a, x) if index % (100 // count) == 0 else (2.0, first)
        node = node.launch(chains.config, chains.kernel, *head, second, out, 256)
    executable, stream = graph.instantiate(), chains.stream
    values = itertools.cycle([(1.0, first), (2.0, second)])

    def launches(calls: int) -> None:
        for _ in range(calls):
            number, buffer = next(values)
            executable.launch(stream, x=buffer, a=number)
            stream.sync()

    return launches


def replaying(chains: Chains) -> Callable[[int], None]:
    executable, stream = chains.build(100).instantiate(), chains.stream

    def launches(calls: int) -> None:
        for _ in range(calls):
            executable.launch(stream)
            stream.sync()

    return launches


def building_rows(build: Path, ours: Chains) -> list[Row]:
    sides = {"Python": ours}
    if installed("cuda.core.graph"):
        sides["cuda.core"] = Chains(installed("cuda.core"))

    def run(work: str, bursts: int, **more: Callable[[int], object]) -> dict[str, float]:
        entrants = {"raw": native(build, f"raw_{work}"), "C++": native(build, work), **more}
        return race(entrants, calls=NODES, bursts=bursts, between=cc.Device().sync)

    adding = run("add_node", 15, **{name: side.adding for name, side in sides.items()})
    listing = race({name: side.listing for name, side in sides.items()}, calls=NODES, bursts=5)
    launching = {name: time * NODES for name, time in run("launch_graph", 41).items()}
    return [
        against_limit("C++: add a kernel node", adding, 1.5),
        against_peer("Python: add a kernel node", adding, 0.4),
        against_peer("Python: list nodes, per node", listing, 0.25),
        against_limit("C++: instantiate, per node", run("instantiate", 15), 1.1),
        against_limit("C++: launch the 10,000 nodes", launching, 1.1),
        against_limit("C++: update a node of an executable", run("update_node", 41), 1.1),
    ]


def scaling_rows(build: Path, ours: Chains) -> list[Row]:
    def row(work: str, unit: str, small: float, large: float, target: float | None) -> Row:
        return Row(
            f"100,000 nodes: {work}", unit, large, "of that at 10,000", large / small, target
        )

    heap, life = native(build, "heap_of_chain"), native(build, "whole_life")
    lives = race(
        {"small": lambda _: life(NODES), "large": lambda _: life(10 * NODES) / 10},
        calls=NODES,
        bursts=5,
    )
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        ours.build(NODES).save(small)
        ours.build(10 * NODES).save(large)
        entrants = {
            "raw": native(build, "raw_add_node"),
            "Python": lambda _: seconds_to_make(lambda: cc.graph.load(small)),
        }
        loads = race(entrants, calls=NODES, bursts=21)
        entrants["raw"] = lambda _: seconds_to_make(lambda: cc.graph.load(large)) / 10
        growth = race(entrants, calls=NODES, bursts=3)
    return [
        row("build, instantiate and drop, per node", "us", lives["small"], lives["large"], 1.3),
        row("heap, per node", "bytes", heap(NODES) / NODES, heap(10 * NODES) / 10 / NODES, 1.3),
        against_limit("Load a graph file of 10,000 nodes, per node", loads, 2, "Python"),
        row("load, per node", "us", growth["Python"], growth["raw"], None),
    ]


def update_memory_row(ours: Chains) -> Row:
    graph = ours.build(1)
    executable, (x, y, out) = graph.instantiate(), ours.buffers
    view = executable[graph.nodes().pop()]

    def churn(count: int) -> float:
        for step in range(count):
            view.update(
                config=ours.config, kernel=ours.kernel, args=(2.0, x.slice(0, 1024), y, out, 256)
            )
            if step % 100 == 0:
                executable.launch(ours.stream)
        ours.stream.sync()
        return resident_mib()

    before = churn(50_000)
    return Row(
        "Host memory gained over a million node updates",
        "MiB",
        churn(10**6) - before,
        "",
        None,
        None,
    )


def rows(build: Path) -> list[Row]:
    ours = Chains(cc)
    flat = update_memory_row(ours)
    entrants = {"raw": native(build, "raw_hundred_launches")}
    entrants["replay"] = replaying(ours)
    times = race(entrants | {str(n): rebinding(ours, n) for n in (10, 100)}, calls=20, bursts=61)
    replays = [
        Row(
            f"Python: 100 kernels and a sync as a graph, {count} rebound",
            "us",
            times[str(count)],
            "times faster than raw launches",
            times["raw"] / times[str(count)],
            target,
            peers={"with none rebound": times["replay"], "raw launches from C++": times["raw"]},
            higher_is_better=True,
        )
        for count, target in ((10, 4), (100, 2.5))
    ]
    return [*building_rows(build, ours), *scaling_rows(build, ours), flat, *replays]
