"""The driver's steps on one process."""

from collections.abc import Mapping
from typing import Any, cast

from cupola import _core
from cupola.typing import ProcessStateType

GpuMapping = Mapping[Any, Any]


def checked_pid(pid: int) -> int:
    if not isinstance(pid, int) or isinstance(pid, bool):
        raise TypeError(f"pid must be an int, got {type(pid).__name__}")
    if not 0 < pid < 2**31:
        raise ValueError(f"pid must be a positive int of 32 bits, got {pid}")
    return pid


def _uuid_text(uuid: object) -> str:
    if isinstance(uuid, str):
        return uuid
    # Both a CUuuid of cuda.bindings and a uuid.UUID have these.
    if isinstance(raw := getattr(uuid, "bytes", None), bytes):
        return raw.hex()
    raise TypeError(f"a GPU UUID must be a CUuuid, a UUID or a str, got {type(uuid).__name__}")


def uuid_pairs(gpu_mapping: GpuMapping | None) -> list[list[str]]:
    if gpu_mapping is None:
        return []
    if not isinstance(gpu_mapping, Mapping):
        raise TypeError(f"gpu_mapping must be a mapping, got {type(gpu_mapping).__name__}")
    return [[_uuid_text(old), _uuid_text(new)] for old, new in gpu_mapping.items()]


class Process:
    """The driver's four steps on one process, with no checks or deadlines: suspend() has those.

    It only stores the pid, and undoes nothing when it is dropped.
    """

    __slots__ = ("_pid", "_steps")

    def __init__(self, pid: int) -> None:
        self._pid = checked_pid(pid)
        self._steps = _core.CheckpointSteps(pid)

    def __repr__(self) -> str:
        return f"Process({self._pid})"

    def __reduce__(self) -> tuple[type["Process"], tuple[int]]:
        return Process, (self._pid,)

    @property
    def pid(self) -> int:
        """The id of the process."""
        return self._pid

    @property
    def state(self) -> ProcessStateType:
        """What the driver says now: "running", "locked", "checkpointed" or "failed"."""
        return cast(ProcessStateType, self._steps.state())

    @property
    def restore_thread_id(self) -> int:
        """The thread that must be left to run while the process is restored."""
        return self._steps.restore_thread_id()

    def lock(self, timeout_ms: int = 0) -> None:
        """Block its later CUDA calls, and wait for its queued work. 0 is no time limit."""
        if not isinstance(timeout_ms, int) or isinstance(timeout_ms, bool):
            raise TypeError(f"timeout_ms must be an int, got {type(timeout_ms).__name__}")
        if not 0 <= timeout_ms < 2**32:
            raise ValueError(f"timeout_ms must be >= 0 and fit in 32 bits, got {timeout_ms}")
        self._steps.lock(timeout_ms)

    def checkpoint(self) -> None:
        """Move a locked process's GPU memory to the host, and give up its GPUs."""
        self._steps.checkpoint()

    def restore(self, gpu_mapping: GpuMapping | None = None) -> None:
        """Restore its GPU state, still locked. A map from old to new UUIDs must name every GPU."""
        self._steps.restore(uuid_pairs(gpu_mapping))

    def unlock(self) -> None:
        """Unblock the process's CUDA calls."""
        self._steps.unlock()
