"""`compile_all` on an executor of the caller's."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

from cupola._core import ObjectCode, Program


def _compile(program: Program, names: Sequence[str], target: str, cache: Any) -> ObjectCode:
    return program.compile(target, names, cache=cache)


def compile_on(
    executor: Executor, jobs: Sequence[tuple[Program, Sequence[str]]], target: str, cache: Any
) -> list[ObjectCode | BaseException]:
    futures = [executor.submit(_compile, *job, target, cache) for job in jobs]
    try:
        return [future.exception() or future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
