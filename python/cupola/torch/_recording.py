"""Capturing one function by PyTorch's own means, so that its allocator and generator follow."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from cupola._core import Buffer, StridedMemoryView
from cupola.checkpoint._pytorch import blocks_on

# More random numbers than a thread draws in one replay.
_OFFSET_PER_REPLAY = 1 << 32


def default_generator() -> Any:
    return torch.cuda.default_generators[torch.cuda.current_device()]


def word_at(address: int) -> Any:
    """A tensor over 8 bytes that something else owns."""
    view = StridedMemoryView.from_buffer(Buffer.from_handle(address, 8), (1,), dtype="int64")
    return torch.from_dlpack(view)


def allocated_words() -> set[int]:
    blocks = (block for block, _ in blocks_on(torch.cuda.current_device()))
    return {
        b["address"] for b in blocks if (b["state"], b["requested_size"]) == ("active_allocated", 8)
    }


@contextmanager
def _generator_of_its_own() -> Iterator[Any]:
    """Stands in for the default one, with a seed that follows from that one's state."""
    default = default_generator()
    before, own = default.graphsafe_get_state(), default.clone_state()
    digest = hashlib.sha256(f"{default.initial_seed()} {default.get_offset()}".encode()).digest()
    own.manual_seed(int.from_bytes(digest[:7], "little") + 1)
    default.set_offset(default.get_offset() + 4)
    default.graphsafe_set_state(own)
    try:
        yield own
    finally:
        default.graphsafe_set_state(before)


@contextmanager
def counting_draws() -> Iterator[list[bool]]:
    """Afterwards the list says whether random numbers were drawn."""
    before = default_generator().get_offset()
    answer: list[bool] = []
    yield answer
    answer.append(default_generator().get_offset() != before)


@contextmanager
def _refusing_host_work() -> Iterator[None]:
    """The driver would refuse the same call, but in a way that PyTorch does not recover from."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if not re.search("synchronizing|between CPU and CUDA", str(error)):
            raise
        raise ValueError(
            "the function does work on the host, which a graph cannot hold: .item(), .cpu(), a "
            "tensor made from host data or a shape that depends on values. Keep it on the device"
        ) from error
    finally:
        torch.cuda.set_sync_debug_mode(before)


class Recording:
    """A function's work as a torch.cuda.CUDAGraph, with what the function returned."""

    def __init__(
        self,
        function: Callable[[], Any],
        stream: Any,
        *,
        is_random: bool,
        pool: tuple[int, int] | None = None,
        lasting: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`pool` is for the temporaries, and `lasting` wraps what must outlast a run."""
        self.graph = torch.cuda.CUDAGraph(keep_graph=True)
        # cuBLAS's workspace then belongs to this graph, as under torch.compile's own graphs.
        torch._C._cuda_clearCublasWorkspaces()
        try:
            with _generator_of_its_own() as self._generator, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Synchronization debug|The CUDA Graph is empty")
                before = allocated_words()
                with lasting(), torch.cuda.stream(stream):
                    self.graph.register_generator_state(self._generator)
                words = sorted(allocated_words() - before)
                offset = self._offset_among(words) if is_random else None
                with torch.cuda.graph(self.graph, pool=pool, stream=stream), _refusing_host_work():
                    self.result = function()
                    # PyTorch's replay moves the offset on from the host. This graph does it itself.
                    if offset is not None:
                        offset.add_(_OFFSET_PER_REPLAY)
        finally:
            torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.synchronize()

    def _offset_among(self, words: list[int]) -> Any:
        """A capture sets the seed and zeroes the offset, which tells the two apart."""
        if len(words) == 2:
            trial, values = torch.cuda.CUDAGraph(keep_graph=True), [word_at(at) for at in words]
            spare = values[0].clone()
            with torch.cuda.graph(trial):
                spare.zero_()
            found = {int(each.item()): each for each in values}
            if set(found) == {0, self._generator.initial_seed()}:
                return found[0]
        raise NotImplementedError(
            f"the function draws random numbers, whose state cannot be found in PyTorch "
            f"{torch.__version__}: pass them as an input"
        )
