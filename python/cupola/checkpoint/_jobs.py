"""Suspending whole jobs, and this process. All times are in seconds."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cupola import _core
from cupola._errors import CUDAError
from cupola.checkpoint._process import GpuMapping, checked_pid, uuid_pairs


class Target(NamedTuple):
    """One process of a job, as it was last seen."""

    pid: int
    name: str
    state: str
    """As in Process.state, or else "exited", "no-cuda" or "unreachable"."""
    footprint: dict[str, int]
    """Bytes by GPU UUID: what it holds or, once checkpointed, gave up. Empty if not known."""
    remark: str
    """What went wrong with it, or could not be checked."""


class JobError(CUDAError):
    """A job was not suspended or resumed. Its ``__cause__`` is what stopped the work."""

    targets: list[Target]
    """The state in which each process was left."""


Pids = int | Iterable[int]
Progress = Callable[[Target, str], object]


def _milliseconds(seconds: float, name: str) -> int:
    if not seconds >= 0:
        raise ValueError(f"{name} must be a number of seconds, got {seconds}")
    return math.ceil(min(seconds, 1e9) * 1e3)


def _pids(pids: Pids) -> list[int]:
    return [checked_pid(pid) for pid in (pids if isinstance(pids, Iterable) else [pids])]


def _options(
    timeout: float = 30,
    transfer_timeout: float = 600,
    tree: bool = False,
    progress: Progress | None = None,
    allow_sharing: bool = False,
) -> _core.JobOptions:
    return _core.JobOptions(
        bool(tree),
        _milliseconds(timeout, "timeout"),
        _milliseconds(transfer_timeout, "transfer_timeout"),
        None if progress is None else lambda fields, step: progress(Target(*fields), step),
        bool(allow_sharing),
    )


def _restoring(wait: float, force: bool, gpu_mapping: GpuMapping | None) -> _core.RestoreOptions:
    return _core.RestoreOptions(_milliseconds(wait, "wait"), bool(force), uuid_pairs(gpu_mapping))


def _targets_or_raise(report: Any) -> list[Target]:
    fields, message, cause = report
    targets = [Target(*each) for each in fields]
    if cause is None:
        return targets
    if not isinstance(cause, Exception):  # KeyboardInterrupt and SystemExit stay what they are.
        cause.targets = targets
        raise cause
    error = JobError(message)
    error.targets = targets
    raise error from cause


def suspend(
    pids: Pids,
    *,
    tree: bool = False,
    force: bool = False,
    timeout: float = 30,
    transfer_timeout: float = 600,
    progress: Progress | None = None,
) -> list[Target]:
    """Take processes off their GPUs: check them all, lock them all, then checkpoint each.

    `tree` adds their descendants, and passes over those without CUDA. `timeout` is for a process to
    answer or lock, and `transfer_timeout` for its memory to move. `progress` is told of each step.
    A process that shares GPU memory could not be restored, and is refused unless `force` is set.

    On a failure or Ctrl-C, every process is brought back to running as far as the driver allows,
    and the JobError or KeyboardInterrupt has `targets`. Calling it again is safe.
    """
    options = _options(timeout, transfer_timeout, tree, progress, force)
    return _targets_or_raise(_core.suspend_job(_pids(pids), options))


def resume(
    pids: Pids,
    *,
    tree: bool = False,
    wait: float = 0,
    force: bool = False,
    gpu_mapping: GpuMapping | None = None,
    timeout: float = 30,
    transfer_timeout: float = 600,
    progress: Progress | None = None,
) -> list[Target]:
    """Check that there is room for the processes, restore each, then unlock them all.

    If there is no room after `wait`, it raises JobError and changes nothing; `force` skips that
    check. GPUs that `gpu_mapping` does not name stay as they are. The rest is as for suspend().
    """
    options = _options(timeout, transfer_timeout, tree, progress)
    restoring = _restoring(wait, force, gpu_mapping)
    return _targets_or_raise(_core.resume_job(_pids(pids), options, restoring))


def status(pids: Pids, *, tree: bool = False, timeout: float = 30) -> list[Target]:
    """Report on processes, changing nothing. One that has ended or hangs does not raise."""
    return _targets_or_raise(_core.job_status(_pids(pids), _options(timeout, tree=tree)))


def suspend_self(*, force: bool = False, timeout: float = 30) -> None:
    """Leave the GPU: park every ParkableMemoryResource, and have the driver checkpoint the rest.

    No other thread may be using the GPU. Until resume_self(), Cupola's calls raise RuntimeError
    and other libraries' CUDA calls block.
    """
    _core.suspend_self(_options(timeout, allow_sharing=force))


def resume_self(
    *,
    wait: float = 0,
    force: bool = False,
    gpu_mapping: GpuMapping | None = None,
) -> None:
    """Undo suspend_self(). Without room it raises CUDAOutOfMemoryError, and can be tried again."""
    _core.resume_self(_options(), _restoring(wait, force, gpu_mapping))
