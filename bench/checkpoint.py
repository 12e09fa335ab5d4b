"""Freeing the GPU of a process that holds 8 GiB: parking beside the driver's own checkpoint.

Only children of this benchmark are checkpointed. Run as a script, this file is such a child.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Row, resident_mib

import cupola as cc
from cupola import checkpoint

PIECES = 64
LIMIT_SECONDS = 120


def seconds(*actions: Callable[[], object]) -> float:
    start = time.perf_counter()
    for action in actions:
        action()
    return time.perf_counter() - start


@contextlib.contextmanager
def holding(resource: cc.DeviceMemoryResource | cc.ParkableMemoryResource) -> Iterator[float]:
    """Holds the data and gives its MiB; at the end, checks it. The simulator gets less."""
    size = (1 << 20) if cc.simulator.is_enabled() else (8 << 30) // PIECES
    stream = cc.Device(0).create_stream()
    buffers = [resource.allocate(size, stream=stream) for _ in range(PIECES)]
    for value, buffer in enumerate(buffers, 1):
        buffer.fill(value, stream=stream)
    stream.sync()
    yield PIECES * size / 2**20
    for value, buffer in enumerate(buffers, 1):
        if buffer.slice(size - 1, 1).copy_to(bytearray(1), stream=stream)[0] != value:
            raise RuntimeError("the data did not come back")


def time_the_bus(mib: float) -> float:
    """The seconds of plain copies of that much, to pinned memory and back."""
    size, stream = int(mib * 2**20) // PIECES, cc.Device(0).create_stream()
    there = cc.Device(0).allocate(size, stream=stream)
    here = cc.LegacyPinnedMemoryResource().allocate(size)
    there.fill(0, stream=stream)
    stream.sync()

    def copy() -> None:
        there.copy_to(here, stream=stream)
        there.copy_from(here, stream=stream)

    return seconds(*[copy] * PIECES, stream.sync)


def park_in_child() -> None:
    resource = cc.ParkableMemoryResource(0)
    with holding(resource) as mib:
        before = resident_mib()
        figures = {"first": seconds(checkpoint.suspend_self, checkpoint.resume_self)}
        figures["again"] = seconds(checkpoint.suspend_self, checkpoint.resume_self)
        figures["park"] = seconds(resource.park)
        figures |= {"host": resident_mib() - before, "parked": mib}
        figures["park"] += seconds(resource.unpark)
    print(json.dumps(figures))


def wait_in_child() -> None:
    with holding(cc.DeviceMemoryResource(0)):
        print(flush=True)
        sys.stdin.read()


def time_the_driver(command: Path) -> tuple[float, float, float]:
    """The seconds of the driver's way out and back, and of `cupola suspend` on the same child."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = subprocess.Popen([sys.executable, __file__, "wait"], **pipes)
    try:
        child.stdout.readline()
        process = checkpoint.Process(child.pid)
        checkpoint.status(child.pid)  # Starts CUDA here, which is not the driver's time.
        out = seconds(process.lock, process.checkpoint)
        back = seconds(process.restore, process.unlock)
        suspend = [command, "suspend", str(child.pid), f"--transfer-timeout={LIMIT_SECONDS}"]
        by_command = seconds(lambda: subprocess.run(suspend, check=True, capture_output=True))
        checkpoint.resume(child.pid, transfer_timeout=LIMIT_SECONDS)
        child.communicate(timeout=LIMIT_SECONDS)
    finally:
        child.kill()
    if child.wait() != 0:
        raise RuntimeError("the checkpointed child failed")
    return out, back, by_command


def rows(build: Path) -> list[Row]:
    out, back, by_command = time_the_driver(build / "bin/cupola")
    output = subprocess.check_output([sys.executable, __file__, "park"], timeout=LIMIT_SECONDS)
    figures, driver = json.loads(output), out + back

    def faster(work: str, name: str, target: float) -> Row:
        ours, peers = figures[name], {"driver": driver}
        return Row(
            work, "s", ours, "faster than the driver", driver / ours, target, None, peers, True
        )

    host, parked = figures["host"], figures["parked"]
    park, bus = figures["park"], time_the_bus(parked)
    return [
        faster("`suspend_self` and `resume_self`, 8 GiB", "again", 5),
        faster("The same on first use", "first", 3),
        Row(
            "`park` and `unpark`, 8 GiB",
            "s",
            park,
            "of the bus's rate",
            bus / park,
            0.9,
            bus,
            {"driver": driver},
            True,
        ),
        Row(
            "Host memory while parked",
            "MiB",
            host,
            "of the parked bytes",
            host / parked,
            1.05,
            parked,
        ),
        Row(
            "`cupola suspend`, 8 GiB", "s", by_command, "of the limit", by_command / out, 1.05, out
        ),
    ]


if __name__ == "__main__":
    {"park": park_in_child, "wait": wait_in_child}[sys.argv[1]]()
