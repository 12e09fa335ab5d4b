"""Saving PyTorch functions as one graph file.

Kernels' arguments hide addresses, so nothing is relocated. For the time of the export every tensor
gets a copy at an address that a later process can have too, and the originals are left untouched.
"""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from cupola import _core
from cupola._core import Device, FixedMemoryResource, GraphDefinition
from cupola.checkpoint._pytorch import tensors_on
from cupola.torch._capture import Entry, bytes_of, device_of, named_outputs
from cupola.torch._memory import Pool, buffer_of, copy_storages, point_at, ranges_holding
from cupola.torch._regions import in_region, parked_ranges

Functions = Mapping[str, tuple[Callable[..., Any], Mapping[str, Any]]]
Tensors = dict[str, dict[str, Any]]
"""By the name of the function, and then by their own."""


def _lies_in(tensor: Any, ranges: list[tuple[int, int]]) -> bool:
    address = tensor.untyped_storage().data_ptr()
    return any(0 <= address - start < size for start, size in ranges)


class _Export:
    def __init__(self, device: int) -> None:
        self._device = device
        self._memory = FixedMemoryResource(device)
        self._lasting, self._temporaries = Pool(self._memory), Pool(self._memory)
        self._stream = torch.cuda.Stream()
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._entries: dict[str, Entry] = {}

    @contextmanager
    def at_fixed_addresses(self) -> Iterator[None]:
        torch.cuda.synchronize()
        parked = parked_ranges(self._device)
        try:
            with torch.cuda.stream(self._stream):
                with self._lasting.in_use():
                    resident = [t for t in tensors_on(self._device) if not _lies_in(t, parked)]
                    copy_storages(resident, self._copies)
                    del resident
                yield
        finally:
            self._move_back()

    def _move_back(self) -> None:
        """Leaves nothing at those addresses, so that this process too can load the file."""
        torch.cuda.synchronize()
        for entry in self._entries.values():
            entry.discard()
        originals = {copy._cdata: old for old, copy in self._copies.values()}
        gc.collect()
        moved = [
            each for each in tensors_on(self._device) if _lies_in(each, [self._memory.addresses])
        ]
        made_meanwhile = [each for each in moved if each.untyped_storage()._cdata not in originals]
        for tensor in moved:
            if (original := originals.get(tensor.untyped_storage()._cdata)) is not None:
                point_at(tensor, original)
        copy_storages(made_meanwhile, {})
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.synchronize()
        # The pools go last, since they give back only the segments that are empty.
        del originals, moved, made_meanwhile
        self._copies.clear()
        del self._lasting, self._temporaries, self._memory
        torch.cuda.empty_cache()

    def write(self, functions: Functions, path: Path, will_be_checked: bool) -> None:
        with self._lasting.in_use():
            for name, (function, examples) in functions.items():
                self._entries[name] = Entry(function, examples)
            for entry in self._entries.values():
                entry.warm_up()
        for old, copy in self._copies.values():
            copy.copy_(old)
        for entry in self._entries.values():
            entry.record(self._stream, self._temporaries.native.id, self._lasting.in_use)
        # Unused parts of an argument hold whatever was on the stack, old addresses among it. Only a
        # replay can show that those are not followed.
        stale = [
            self._memory.addresses,
            *((each["address"], each["total_size"]) for each in torch.cuda.memory_snapshot()),
        ]
        is_used = ranges_holding(at for entry in self._entries.values() for at in entry.addresses())
        _core.export_graphs(
            {name: entry.define(owner=None) for name, entry in self._entries.items()},
            path,
            saved=[block for block in self._lasting.live_blocks() if is_used(*block)],
            scratch=[
                (each["address"], each["total_size"]) for each in self._temporaries.segments()
            ],
            ignored=stale if will_be_checked else [],
        )

    def run(self) -> Tensors:
        """Each in turn, from the state that the file holds."""
        expected = {}
        for name, entry in self._entries.items():
            entry.reset_inputs()
            if entry.is_random:  # Only the graph has the file's generator.
                outputs = {key: torch.empty_like(each) for key, each in entry.outputs.items()}
                _launch(entry.define(owner=None), {**_cloned(entry.inputs), **outputs})
            else:
                outputs = named_outputs(entry.function(**entry.inputs))
            expected[name] = {key: each.cpu() for key, each in outputs.items()}
        return expected


def _cloned(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _launch(definition: GraphDefinition, tensors: Mapping[str, Any]) -> None:
    torch.cuda.synchronize()
    stream = Device().create_stream()
    definition.instantiate().launch(stream, **{k: buffer_of(each) for k, each in tensors.items()})
    stream.sync()


def _replay_elsewhere(path: Path, device: int, functions: Functions, expected: Tensors) -> None:
    calls = [
        (
            name,
            {k: bytes(bytes_of(x).cpu().numpy()) for k, x in examples.items()},
            {k: x.nbytes for k, x in expected[name].items()},
        )
        for name, (_, examples) in functions.items()
    ]
    replay = subprocess.run(
        [sys.executable, "-m", "cupola.graph._replay", path, str(device)],
        input=pickle.dumps(calls),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if replay.returncode != 0:
        cause = replay.stderr.decode(errors="replace").strip()[-600:]
        raise ValueError(
            "the file does not run in a fresh process. The function may use memory through an "
            f"address that it stored earlier: make that a tensor that it passes. {cause}"
        )
    for name, outputs in zip(functions, pickle.loads(replay.stdout), strict=True):
        for key, want in expected[name].items():
            got = torch.frombuffer(outputs[key], dtype=want.dtype) if want.numel() else want
            if not _agree(got.reshape(want.shape), want):
                raise ValueError(
                    f"{key!r} of {name!r} differs between the function and its file. The function "
                    "may depend on state on the host, such as a Python counter or a CPU tensor: "
                    "keep that in a CUDA tensor"
                )


def _agree(got: Any, want: Any) -> bool:
    if not (want.is_floating_point() or want.is_complex()) or want.numel() == 0:
        return bool(torch.equal(got, want))
    # Atomic additions round differently from run to run.
    rtol = max(4 * torch.finfo(want.dtype).eps, 2e-5)
    got, want = (
        each.to(torch.cdouble if each.is_complex() else torch.double) for each in (got, want)
    )
    atol = rtol * float(want.abs().nan_to_num(0, 0).max())
    return bool(torch.allclose(got, want, rtol, atol, equal_nan=True))


def export_all(functions: Functions, path: str | os.PathLike[str], *, check: bool = True) -> None:
    """Write several functions, each given with its example inputs, to one file.

    They share its weights and state. With `check`, a fresh process runs them in their order, and
    the file is kept only if its outputs are the functions' own.
    """
    if not functions:
        raise ValueError("there is no function to export")
    if in_region():
        raise RuntimeError("an export cannot run inside a region's `with` block: leave it first")
    target = Path(path).resolve()
    device = device_of(next(iter(functions.values()))[1])
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        trial = Path(folder, target.name)
        with torch.cuda.device(device), torch.no_grad():
            Device(device).set_current()
            job = _Export(device)
            with job.at_fixed_addresses():
                job.write(functions, trial, check)
                expected = job.run() if check else {}
        _core.collect()
        if check:
            _replay_elsewhere(trial, device, functions, expected)
        trial.replace(target)


def export(
    function: Callable[..., Any], path: str | os.PathLike[str], /, **example_inputs: Any
) -> None:
    """Write a function as a graph file, with its code and weights, and check it in a new process.

    Inputs and outputs are named as by `capture`. The process's own tensors keep their values.
    """
    export_all({"main": (function, example_inputs)}, path)
