"""Timing a kernel, and searching for its fastest variant."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from operator import index
from pathlib import Path
from typing import Any

from cupola import _core
from cupola._core import BoundFunction, Device, Function, Kernel, LaunchConfig, Program, Stream

Variant = dict[str, Any]
Values = Mapping[str, Iterable[int | str]]
Dims = int | tuple[int, ...]


@dataclass(frozen=True)
class Timing:
    """The device's time for one call. The spread is the range of the middle half of the samples."""

    median_us: float
    spread_us: float
    samples_us: tuple[float, ...] = field(repr=False)
    calls_per_sample: int = field(repr=False)


@contextmanager
def _stream_of_every_library(device: Device) -> Iterator[Stream]:
    """A stream that can be captured, and is PyTorch's and CuPy's current one if they are in use."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    with ExitStack() as stack:
        if torch and torch.cuda.is_initialized():
            # PyTorch caches memory by stream, so the stream has to be one that it keeps.
            theirs = torch.cuda.Stream(device.device_id)
            stack.enter_context(torch.cuda.stream(theirs))
            stream = Stream.from_handle(theirs.cuda_stream)
        else:
            stream = device.create_stream()
        if cupy:
            stack.enter_context(cupy.cuda.Stream.from_external(stream))
        yield stream


def _given(stream: Stream, function: Callable[..., object]) -> Callable[[], object]:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return partial(function, stream)
    except ValueError:  # A built-in that does not say what it takes.
        pass
    return function


def benchmark(
    call: Callable[..., object],
    *,
    cold_cache: bool = False,
    samples: int | None = None,
    prepare: Callable[..., object] | None = None,
    device: Device | int | None = None,
) -> Timing:
    """Time the work that `call` queues: warmed up, and replayed many times in a graph.

    If `call` needs an argument, it is given the stream to use. That is also the default stream of
    modules, PyTorch and CuPy during the call. `prepare` is called in the same way before each call,
    and is not counted. With `cold_cache`, each call finds none of its data in the L2 cache.
    """
    if not callable(call):
        raise TypeError(
            f"benchmark() takes a function, not {call!r}: put `lambda:` before the call"
        )
    with _stream_of_every_library(Device(device)) as stream:
        before = _given(stream, prepare) if prepare else None
        return Timing(
            *_core.run_benchmark(_given(stream, call), stream, cold_cache, samples, before)
        )


class Tuned:
    """The winner of `tune`. Call it to launch it in its tuned shape, or index it as a Function.

    best: The winning value of each parameter.
    kernel, config: The winning Kernel, and its LaunchConfig.
    rows: For each variant, its time or the reason that it failed.
    was_remembered: Whether the result came from the cache, with no search.
    """

    def __init__(
        self,
        function: Function,
        kernel: Kernel,
        config: LaunchConfig,
        report: str,
        table: str,
        svg: str,
    ) -> None:
        self._function, self._report, self._table, self._svg = function, report, table, svg
        facts = json.loads(report)
        self.kernel = kernel
        self.config = config
        self.best: Variant = facts["best"]
        self.rows: list[dict[str, Any]] = facts["rows"]
        self.was_remembered: bool = facts["remembered"]

    def __call__(self, *arguments: object) -> None:
        self._function[self.config](*arguments)

    def __getitem__(self, shape: object) -> BoundFunction:
        return self._function[shape]

    def __repr__(self) -> str:
        return f"<Tuned {self.kernel.name} {self.best}>"

    def table(self) -> str:
        """Return a line for each variant, fastest first, and then those that failed."""
        return self._table

    def to_json(self) -> str:
        """Return the winner and the rows as JSON."""
        return self._report

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Draw a bar for each of the fastest variants, in an SVG file."""
        if Path(path).suffix.lower() not in ("", ".svg"):
            raise ValueError(f"the plot is an SVG picture: end the name in .svg, not {path}")
        Path(path).write_text(self._svg, "utf-8")


def _candidate(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"each value of {name} must be an int or C++ text, such as '{value}'")
    return index(value)


def _listed(parameters: Values | None) -> list[tuple[str, list[int | str]]]:
    if not isinstance(parameters, Mapping | None):
        raise TypeError(f"values and macros are dicts, such as {{'N': [1, 2]}}, not {parameters!r}")
    listed = []
    for name, values in (parameters or {}).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"the values of {name} must be a list, not {values!r}")
        listed.append((name, [_candidate(name, each) for each in values]))
    return listed


def _program_of(source: Program | str | os.PathLike[str]) -> Program:
    if isinstance(source, Program):
        return source
    if not isinstance(source, str | os.PathLike) or "\n" in str(source) or ";" in str(source):
        raise TypeError("tune() takes a file's path or a Program. For text: Program(text, 'c++')")
    return Program.from_file(source)


def _positions(reference: Mapping[int, Any], count: int) -> list[int]:
    for position in reference:
        if position not in range(-count, count):
            raise IndexError(f"reference has the key {position!r}: use an index, 0 to {count - 1}")
    return [position % count for position in reference]


def _write_expected(arguments: Sequence[Any], expected: Mapping[int, Any], stream: Stream) -> None:
    for position, values in expected.items():
        target = arguments[position]
        if not isinstance(target, _core.Buffer | _core.StridedMemoryView):
            target = _core.StridedMemoryView.from_any_interface(target, stream.handle)
        is_on_host = isinstance(values, list | tuple) or hasattr(values, "__array_interface__")
        if is_on_host and isinstance(target, _core.StridedMemoryView):
            # NumPy often computes a reference in a wider type.
            values = (
                import_module("numpy").asarray(values).astype(target.dtype, casting="same_kind")
            )
        target.copy_from(values, stream=stream)


def tune(
    source: Program | str | os.PathLike[str],
    kernel: str,
    arguments: Sequence[Any],
    *,
    grid: Dims | Callable[[Variant], Dims] | None = None,
    block: Dims | Callable[[Variant], Dims] | None = None,
    shared_bytes: int | Callable[[Variant], int] = 0,
    config: Callable[[Variant], LaunchConfig] | None = None,
    values: Values | None = None,
    macros: Values | None = None,
    constraint: Callable[[Variant], object] | None = None,
    reference: Mapping[int, Any] | Callable[..., object] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    cold_cache: bool = False,
    key: object = None,
    cache: Any = True,
    progress: bool | None = None,
) -> Tuned:
    """Find the fastest variant of a kernel whose results are right. The arguments are restored.

    source: A file's path, or a Program with its options.
    kernel: Its name, with any parameters in braces, as in "gemm<{TILE}>".
    values, macros: Each parameter's candidates. Those of `macros` are also defined as macros.
    grid, block, shared_bytes: Each a constant, or a function of the variant, which is a dict.
    config: In their place, a function that gives a LaunchConfig.
    constraint: Variants for which it is false are left out.
    reference: What the arguments must hold afterwards, by index; or a function that is called with
        them and writes the right results into them. Without it, all variants must agree.
    rtol, atol: The error allowed; by default, what suits the element type.
    key: The winner is remembered by GPU, code and this; by default by the arguments' sizes.
    cache: True for the user's disk cache, False for none, or a ProgramCacheResource.
    """
    if (config is None) == (grid is None or block is None):
        raise TypeError("tune() needs either grid and block, or config")

    def shape(variant: Variant) -> LaunchConfig:
        blocks, threads, shared = (
            x(variant) if callable(x) else x for x in (grid, block, shared_bytes)
        )
        return LaunchConfig(grid=blocks, block=threads, shmem_size=shared)  # type: ignore[arg-type]

    if not isinstance(arguments, Sequence):
        raise TypeError("tune() takes the kernel's arguments as a list, such as [x, n]")
    stream = _core.device_of_arrays(*arguments).create_stream()
    checked: list[int] = []
    write: Callable[..., object] | None
    if isinstance(reference, Mapping):
        checked = _positions(reference, len(arguments))
        write = partial(_write_expected, arguments, reference, stream)
    elif reference is None or callable(reference):
        write = partial(reference, *arguments) if reference else None
    else:
        raise TypeError("reference must say which argument it is for, as in {1: expected}")
    found = _core.run_tuning(
        _program_of(source),
        kernel,
        *arguments,
        stream=stream,
        values=_listed(values),
        macros=_listed(macros),
        config=config or shape,
        constraint=constraint or (lambda _: True),
        reference=write,
        checked=checked,
        rtol=rtol,
        atol=atol,
        cold_cache=cold_cache,
        key=None if key is None else repr(key),
        cache=cache,
        progress=progress,
    )
    return Tuned(*found)
