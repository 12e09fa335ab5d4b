"""Host callbacks, from enqueueing to the end of the sync."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Row, against_limit, against_peer, installed, native, race, resident_mib

import cupola as cc


def nothing() -> None:
    pass


def graph_callbacks(core: Any) -> Callable[[int], None]:
    """cuda.core 1.2 runs Python callbacks in graphs only."""
    core.Device().set_current()
    stream = core.Device().create_stream()
    definition = core.graph.GraphDefinition()
    definition.callback(nothing)
    graph = definition.instantiate()

    def callbacks(calls: int) -> None:
        for _ in range(calls):
            graph.launch(stream)
            stream.sync()

    return callbacks


def rows(build: Path) -> list[Row]:
    stream = cc.Device().create_stream()

    def callbacks(calls: int) -> None:
        for _ in range(calls):
            cc.host_launch(stream, nothing)
            stream.sync()

    def flood(count: int) -> float:
        for _ in range(count):
            cc.host_launch(stream, lambda: None)
        stream.sync()
        return resident_mib()

    entrants = {"raw": native(build, "raw_callback"), "C++": native(build, "callback")}
    entrants["Python"] = callbacks
    others = {
        name: native(build, name) for name in ("owning_callback", "raw_callback_after_a_pause")
    }
    if installed("cuda.core.graph"):
        entrants["cuda.core"] = graph_callbacks(installed("cuda.core"))
    times = race(entrants | others, calls=50, bursts=201)
    owning, paused = (times.pop(name) for name in others)
    with_state = against_limit("The same, owning a buffer", times | {"C++": owning}, None)
    with_state.peers = {"the bare call after a 2 us pause": paused}

    before = flood(20_000)
    gained = max(flood(20_000) for _ in range(50)) - before
    return [
        against_limit("C++ host callback, enqueued to synced", times, None),
        with_state,
        against_peer("Python host callback, enqueued to synced", times, None),
        Row("Host memory gained over a million callbacks", "MiB", gained, "", None, None),
    ]
