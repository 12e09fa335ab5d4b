"""Waiting for NVML's events, in short slices so that a wait can be cancelled.

A slice only collects events inside the library, and the waiter takes them afterwards. So one that
is interrupted, cancelled or timed out leaves them for the next.
"""

import math
import operator
import os
import sys
import time
from typing import TYPE_CHECKING, Protocol, TypeVar

from cupola._system import SLICE_MS
from cupola.system.exceptions import TimeoutError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Event = TypeVar("Event")
_WORKERS = 8
_LONGEST_MS = 2**53
_pools: dict[int, "ThreadPoolExecutor"] = {}


class EventSet(Protocol[Event]):
    def collect(self, milliseconds: int, /) -> None: ...
    def take(self, count: int, /) -> list[Event]: ...


class _Wait:
    """One wait's checked arguments, and its deadline."""

    def __init__(self, timeout_ms: int, count: int, if_negative: type[Exception]) -> None:
        self._timeout_ms = operator.index(timeout_ms)
        self.count = min(operator.index(count), sys.maxsize)
        if self._timeout_ms < 0:
            raise if_negative(f"timeout_ms must not be negative, but is {timeout_ms}")
        if self.count < 1:
            raise ValueError(f"buffer_size must be 1 or more, not {count}")
        self._deadline = time.monotonic() + min(self._timeout_ms, _LONGEST_MS) / 1000

    def seconds_left(self) -> float | None:
        return self._deadline - time.monotonic() if self._timeout_ms else None

    def check_time(self) -> None:
        if (left := self.seconds_left()) is not None and left <= 0:
            raise TimeoutError(f"no event came within {self._timeout_ms} ms (NVML_ERROR_TIMEOUT)")

    def run_slice(self, events: EventSet[Event]) -> None:
        left = self.seconds_left()
        events.collect(SLICE_MS if left is None else math.ceil(left * 1000))


def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    pid = os.getpid()  # A forked child has none of its parent's threads.
    return _pools.get(pid) or _pools.setdefault(pid, ThreadPoolExecutor(_WORKERS, "cupola-nvml"))


def wait(events: EventSet[Event], timeout_ms: int, count: int) -> list[Event]:
    waiting = _Wait(timeout_ms, count, OverflowError)
    while True:
        waiting.run_slice(events)
        if taken := events.take(waiting.count):
            return taken
        waiting.check_time()


async def _await_slice(events: EventSet[Event], waiting: _Wait) -> None:
    import asyncio

    job = _pool().submit(waiting.run_slice, events)
    ended = asyncio.wrap_future(job)
    cancellation = None
    timeout = waiting.seconds_left()
    while not ended.done():
        try:
            await asyncio.wait([ended], timeout=timeout)
        except asyncio.CancelledError as error:
            cancellation = error
        # A slice that is still queued is dropped; one that has begun is seen to its end.
        if job.cancel():
            break
        timeout = None
    if cancellation:
        raise cancellation
    if not job.cancelled():
        ended.result()


async def wait_async(events: EventSet[Event], timeout_ms: int, count: int) -> list[Event]:
    waiting = _Wait(timeout_ms, count, ValueError)
    taken = events.take(waiting.count)
    while not taken:
        await _await_slice(events, waiting)
        taken = events.take(waiting.count)
        if not taken:
            waiting.check_time()
    return taken
