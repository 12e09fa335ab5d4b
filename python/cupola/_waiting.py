"""Awaiting device work: one of the library's threads wakes the event loop, which never polls."""

import asyncio
import contextlib

from cupola._core import Completion, Event, Stream


async def wait(completion: Completion, timeout: float | None) -> None:
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[BaseException | None] = loop.create_future()

    def settle(error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result(error)

    def wake(error: BaseException | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
            loop.call_soon_threadsafe(settle, error)

    def expire() -> None:
        settle(TimeoutError(f"the work was not done within {timeout} s"))

    completion.then(wake)
    timer = None if timeout is None else loop.call_later(timeout, expire)
    try:
        error = await outcome
    finally:
        if timer:
            timer.cancel()
    if error:
        raise error


async def wait_in_place(waitable: Stream | Event, timeout: float | None) -> None:
    """Block instead. In an exit handler, the threads that would wake the loop have stopped."""
    waitable.sync(timeout)
