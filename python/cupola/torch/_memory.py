"""Between PyTorch's memory and Cupola's."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from cupola import _core
from cupola._core import Buffer
from cupola.checkpoint._pytorch import tensors_on


@cache
def _allocator(allocate: int, free: int) -> Any:
    """Kept for good, since PyTorch may free a segment through it after the pool has gone."""
    return torch._C._cuda_customAllocator(allocate, free)


class Pool:
    """A PyTorch memory pool whose segments come from one of Cupola's resources."""

    def __init__(self, resource: Any) -> None:
        self.device: int = resource.device_id
        source = _core.PyTorchSource(resource)
        with torch.cuda.device(self.device):
            self.native = torch.cuda.MemPool(_allocator(*source.functions))
        self._source = source
        self._depth = 0

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """This thread's new tensors on the pool's device come from it."""
        if self._depth:  # PyTorch refuses to enter one pool twice.
            yield
            return
        with torch.cuda.use_mem_pool(self.native, self.device):
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def segments(self) -> list[dict[str, Any]]:
        return list(torch.cuda.memory_snapshot(self.native.id))

    def live_blocks(self) -> list[tuple[int, int]]:
        return [
            (block["address"], block["requested_size"])
            for segment in self.segments()
            for block in segment["blocks"]
            if block["state"] == "active_allocated"
        ]


def buffer_of(tensor: Any, owner: object = None) -> Buffer:
    """The bytes of a contiguous tensor. They keep it and `owner` alive, and order nothing."""
    return Buffer.from_handle(tensor.data_ptr(), tensor.nbytes, owner=(tensor, owner))


def ranges_holding(addresses: Iterable[int]) -> Callable[[int, int], bool]:
    """A test of whether the range of a start and a size holds any of the addresses."""
    ordered = sorted(addresses)
    return lambda start, size: bisect_left(ordered, start) < bisect_left(ordered, start + size)


def storages_at(addresses: Iterable[int], device: int) -> list[Any]:
    holds_one = ranges_holding(addresses)
    storages = (tensor.untyped_storage() for tensor in tensors_on(device))
    return [each for each in storages if holds_one(each.data_ptr(), each.nbytes())]


def copy_storages(tensors: Iterable[Any], copies: dict[int, tuple[Any, Any]]) -> None:
    """Give the tensors new copies of their memory, shared as the old was, and note each pair.

    The objects stay the same, so whatever refers to them follows.
    """
    for tensor in tensors:
        old = tensor.untyped_storage()
        if old._cdata not in copies:
            copies[old._cdata] = old, old.clone()
        point_at(tensor, copies[old._cdata][1])


def point_at(tensor: Any, storage: Any) -> None:
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        view.set_(storage, tensor.storage_offset(), tensor.size(), tensor.stride())
        view = view.conj() if tensor.is_conj() else view
        tensor.data = view._neg_view() if tensor.is_neg() else view
