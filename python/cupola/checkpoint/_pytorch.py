"""Parking PyTorch's tensors."""

import gc
import os
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from cupola import _core
from cupola._core import Device, ParkableMemoryResource


def blocks_on(device: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each block of PyTorch's caching allocator, with its segment."""
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized() and cuda.get_allocator_backend() == "native":
        for segment in cuda.memory_snapshot():
            if segment["device"] == device:
                yield from ((block, segment) for block in segment["blocks"])


def tensors_on(device: int) -> list[Any]:
    """Every tensor that Python refers to and that has memory of its own on a device."""
    torch = import_module("torch")
    return [
        each
        for each in gc.get_objects()
        # Not isinstance, which asks some objects, such as lazy modules, for their class.
        if issubclass(type(each), torch.Tensor)
        and type(each).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and each.is_cuda
        and each.layout == torch.strided
        and not each.is_nested
        and each.get_device() == device
        and torch._C._has_storage(each)
        and not torch._is_functional_tensor(each)
        and each.untyped_storage().nbytes() > 0
    ]


class Tenant:
    """Tells a resource which parts of PyTorch's segments need no saving."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._scratch: dict[int, Any] = {}
        """Weak references to storages. A mark by address would pass to the block's next tensor."""

    def mark_scratch(self, allocation: Any, is_scratch: bool) -> bool:
        if hasattr(allocation, "untyped_storage"):
            storage = allocation.untyped_storage()
            if allocation.nbytes < storage.nbytes():
                raise ValueError(
                    "a tensor that starts there covers only part of its memory: pass the whole one"
                )
        elif any(0 <= allocation - b["address"] < b["size"] for b, _ in blocks_on(self._device)):
            starting_there = (t for t in tensors_on(self._device) if t.data_ptr() == allocation)
            tensors = sorted(starting_there, key=lambda tensor: int(tensor.nbytes))
            if not tensors:
                raise ValueError(f"no tensor starts at {allocation:#x}")
            return self.mark_scratch(tensors[0], is_scratch)
        else:
            return False
        reference = import_module("torch.multiprocessing.reductions").StorageWeakRef(storage)
        self._scratch.pop(reference.cdata, None)
        if is_scratch:
            self._scratch[reference.cdata] = reference
        return True

    def scratch(self) -> list[tuple[int, int]]:
        if not self._scratch:
            return []
        revive = import_module("torch").UntypedStorage._new_with_weak_ptr
        self._scratch = {key: each for key, each in self._scratch.items() if not each.expired()}
        storages = filter(lambda each: each is not None, map(revive, self._scratch))
        return [(storage.data_ptr(), storage.nbytes()) for storage in storages]

    def unused(self) -> list[tuple[int, int]]:
        blocks = (block for block, _ in blocks_on(self._device))
        return [(b["address"], b["size"]) for b in blocks if b["state"] != "active_allocated"]


def pytorch_resource(device: Device | int | None = None) -> ParkableMemoryResource:
    """Return the resource that holds PyTorch's tensors on a device, by default the current one."""
    resource: ParkableMemoryResource = _core.pytorch_resource(device)
    _core.set_tenant(resource, Tenant(resource.device_id))
    return resource


def pytorch_allocator() -> Any:
    """Return a CUDAPluggableAllocator over pytorch_resource(), for a ``torch.cuda.MemPool``."""
    return import_module("torch.cuda.memory").CUDAPluggableAllocator(
        _core.pytorch_allocator_library(), "cupola_parkable_allocate", "cupola_parkable_free"
    )


def use_for_pytorch(device: Device | int | None = None) -> ParkableMemoryResource:
    """Make every CUDA tensor parkable, and return pytorch_resource(device).

    Call it before PyTorch first uses a GPU. PyTorch keeps its caching allocator.
    """
    cuda = import_module("torch").cuda
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        if found := re.search(r"expandable_segments: *True|cudaMallocAsync", os.getenv(name, "")):
            raise RuntimeError(f"PyTorch's memory cannot be parked with {found[0]}: change {name}")
    resource = pytorch_resource(device)
    if (
        cuda.is_initialized()
        and cuda.memory_reserved(resource.device_id) > resource.allocated_bytes
    ):
        raise RuntimeError(
            "PyTorch has allocated memory already: call use_for_pytorch() first, or move modules "
            "into a cupola.torch.region"
        )
    _core.serve_pytorchs_allocator()
    return resource
