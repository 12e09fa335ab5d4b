"""Named parts of PyTorch's memory, which park and unpark separately."""

import ctypes
import threading
from contextlib import ExitStack
from itertools import chain
from typing import Any, TypeVar

import torch

from cupola import _core
from cupola._core import ParkableMemoryResource
from cupola.checkpoint._pytorch import Tenant
from cupola.torch._memory import Pool, copy_storages

_Module = TypeVar("_Module")
_regions: dict[tuple[str, int], "Region"] = {}
_entered = threading.local()


class Region:
    """Memory that parks as one. Inside ``with``, this thread's new tensors are made in it."""

    def __init__(self, name: str, device: int, is_scratch: bool) -> None:
        self.name = name
        self.is_scratch = is_scratch
        self.resource = ParkableMemoryResource(device)
        self.resource.set_all_scratch(is_scratch)
        _core.set_tenant(self.resource, Tenant(device))
        self._pool = Pool(self.resource)
        # PyTorch aborts if a pool is destroyed while another is in use, as it may be at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._pool.native))

    def __enter__(self) -> "Region":
        if self.is_parked:
            raise RuntimeError(f"the region {self.name!r} is parked: unpark it first")
        stack: list[tuple[Region, ExitStack]] = vars(_entered).setdefault("stack", [])
        # Of two pools that are in use, some versions of PyTorch pick the outer one.
        if stack:
            stack[-1][1].close()
        stack.append((self, ExitStack()))
        stack[-1][1].enter_context(self._pool.in_use())
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.stack.pop()[1].close()
        for outer, use in _entered.stack[-1:]:
            use.enter_context(outer._pool.in_use())

    def __repr__(self) -> str:
        return f"<Region {self.name!r}{' parked' if self.is_parked else ''}>"

    @property
    def pool(self) -> tuple[int, int]:
        """For ``torch.cuda.graph(graph, pool=...)``, to put a graph's own memory in the region."""
        return self._pool.native.id  # type: ignore[no-any-return]

    @property
    def is_parked(self) -> bool:
        """Whether its memory is off the GPU. Its tensors must not be used then."""
        return self.resource.is_parked

    def move(self, module: _Module) -> _Module:
        """Move a module's parameters and buffers here, from any device, and return the module."""
        own: Any = module
        with self, torch.cuda.device(self._pool.device):
            tensors = chain(own.parameters(), own.buffers())
            copy_storages([each for each in tensors if each.get_device() == self._pool.device], {})
            own.to(self._pool.device)
        return module

    def park(self) -> None:
        """Wait for the device, copy its live tensors to the host, and free the GPU's memory."""
        self.resource.park()

    def unpark(self) -> None:
        """Bring it back at the same addresses. A scratch region's tensors then hold anything."""
        self.resource.unpark()


def region(name: str, *, scratch: bool | None = None, device: int | None = None) -> Region:
    """Return the region of this name on a device, by default PyTorch's current one.

    The first call makes it. Parking a `scratch` region, such as a KV cache, copies nothing.
    """
    key = name, torch.cuda.current_device() if device is None else device
    if key not in _regions:
        _regions[key] = Region(*key, bool(scratch))
    found = _regions[key]
    if scratch not in (None, found.is_scratch):
        raise ValueError(f"the region {name!r} was made with scratch={found.is_scratch}")
    return found


def parked_ranges(device: int) -> list[tuple[int, int]]:
    parked = (each for (_, on), each in _regions.items() if on == device and each.is_parked)
    return [(s["address"], s["total_size"]) for each in parked for s in each._pool.segments()]


def in_region() -> bool:
    return bool(vars(_entered).get("stack"))
