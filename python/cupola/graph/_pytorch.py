"""Keeps the memory that PyTorch's captured work uses away from PyTorch's other tensors."""

import sys
import threading
import weakref
from typing import Any

from cupola import simulator

_of_this_thread = threading.local()


class _Pool:
    """Nothing outside it gets its blocks, and empty_cache() leaves them, until it is dropped."""

    def __init__(self, torch: Any, device: int) -> None:
        self.key = device, torch.cuda.graph_pool_handle()
        weakref.finalize(self, torch._C._cuda_releasePool, *self.key).atexit = False


class _PoolInUse:
    """Allocations that `begin` picks come from a new pool, until this is dropped."""

    def __init__(self, torch: Any, device: int, begin: Any) -> None:
        self.pool = _Pool(torch, device)
        begin(*self.pool.key)
        weakref.finalize(self, _stop_using, torch, self.pool)


def _stop_using(torch: Any, pool: _Pool) -> None:
    torch._C._cuda_endAllocateToPool(*pool.key)


def private_pools(device: int, stream: int) -> tuple[object, object] | None:
    """What a builder must keep as long as its graph, and as long as its capture."""
    torch = sys.modules["torch"]
    if simulator.is_enabled() or not (torch and torch.cuda.is_available()):
        return None
    torch.cuda.init()
    # This thread's work may be on any stream of the capture. PyTorch uses one pool at a time, so
    # captures that overlap share it; their streams' blocks stay apart.
    in_use = vars(_of_this_thread).setdefault("in_use", weakref.WeakValueDictionary())
    by_thread = in_use.get(device)
    if by_thread is None:
        begin = torch._C._cuda_beginAllocateCurrentThreadToPool
        by_thread = in_use[device] = _PoolInUse(torch, device, begin)
    # Autograd runs on other threads.
    with torch.cuda.stream(torch.cuda.ExternalStream(stream, device)):
        by_stream = _PoolInUse(torch, device, torch._C._cuda_beginAllocateCurrentStreamToPool)
    return (by_thread.pool, by_stream.pool), (by_thread, by_stream)
