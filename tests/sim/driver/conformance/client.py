"""Short ways to call the driver through cuda.bindings."""

import ctypes
import mmap
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from cuda.bindings import driver

from .runner import fate_of_next_call, note

PTX = (Path(__file__).parent / "kernels.ptx").read_bytes()
CONDITIONS_PTX = (Path(__file__).parent / "conditions.ptx").read_bytes()
MIB = 1 << 20
LEGACY, PER_THREAD = 1, 2

#: Every enumerator, less its CU_ or CUDA_.
K = SimpleNamespace(
    **{
        name.partition("_")[2]: member
        for kind in vars(driver).values()
        if isinstance(kind, type) and isinstance(getattr(kind, "__members__", None), Mapping)
        for name, member in kind.__members__.items()
    }
)


def result_name(code: int) -> str:
    return driver.CUresult(code).name.removeprefix("CUDA_").removeprefix("ERROR_")


def _for_bindings(argument: Any) -> Any:
    """cuda.bindings takes an integer for a handle, except in a list of graph nodes."""
    if not isinstance(argument, list):
        return argument
    return [driver.CUgraphNode(item) if type(item) is int else item for item in argument]


class Caller:
    """Calls driver functions, hands each result to `handle`, and returns what that returns."""

    def __init__(self, handle: Callable[[str, str, Any], Any]) -> None:
        self._handle = handle

    def __getattr__(self, function: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            if fate := fate_of_next_call():
                return self._handle(function, fate, None)
            code, *outputs = getattr(driver, function)(*map(_for_bindings, arguments))
            output = outputs[0] if len(outputs) == 1 else outputs
            return self._handle(function, result_name(code), output)

        return call


def _insist(function: str, result: str, output: Any) -> Any:
    if result != "SUCCESS":
        note(f"{function} failed", result)
    return output


#: Calls that return their outputs; only a failure is an answer.
cu = Caller(_insist)
#: Calls that return the name of their result.
attempt = Caller(lambda function, result, output: result)
#: Calls that return their outputs, or the name of their error.
ask = Caller(lambda function, result, output: output if result == "SUCCESS" else result)


def see(label: str) -> Caller:
    """Calls whose result is an answer; they return their outputs."""

    def record(function: str, result: str, output: Any) -> Any:
        note(label, result)
        return output

    return Caller(record)


def raw(symbol: str, *arguments: Any) -> str:
    """Calls an export through ctypes, for what cuda.bindings cannot pass or does not return."""
    if fate := fate_of_next_call():
        return fate
    words = [ctypes.c_uint64(int(a)) if hasattr(a, "__int__") else a for a in arguments]
    return result_name(getattr(ctypes.CDLL("libcuda.so.1"), symbol)(*words))


def struct(kind: str, **fields: Any) -> Any:
    """A driver structure; a__b sets the field b of the member a."""
    value = getattr(driver, kind)()
    for path, field in fields.items():
        *members, name = path.split("__")
        target = value
        for member in members:
            target = getattr(target, member)
        setattr(target, name, field)
    return value


def start() -> Any:
    """Makes the first device's primary context current."""
    cu.cuInit(0)
    context = cu.cuDevicePrimaryCtxRetain(0)
    cu.cuCtxSetCurrent(context)
    return context


def load(ptx: bytes = PTX) -> Any:
    return cu.cuLibraryLoadData(ptx, None, None, 0, None, None, 0)


def functions(ptx: bytes = PTX) -> SimpleNamespace:
    """The functions of a fresh module, by name, all loaded."""
    module = cu.cuModuleLoadData(ptx)
    found = cu.cuModuleEnumerateFunctions(cu.cuModuleGetFunctionCount(module), module)
    for function in found:
        cu.cuFuncLoad(function)
    return SimpleNamespace(**{cu.cuFuncGetName(f).decode(): f for f in found})


def arguments(*values: Any) -> Any:
    """Each value in 64 bits, of which the driver reads as many as the parameter has."""
    return (tuple(map(int, values)), (ctypes.c_uint64,) * len(values)) if values else 0


def launch(function, stream, *values, grid=(1, 1, 1), block=(1, 1, 1), shared=0, by=cu):
    return by.cuLaunchKernel(function, *grid, *block, shared, stream, arguments(*values), 0)


def new_stream() -> Any:
    return cu.cuStreamCreate(K.STREAM_NON_BLOCKING)


def device_memory(**fields: Any) -> Any:
    """The properties for cuMemCreate."""
    place = {"type": K.MEM_ALLOCATION_TYPE_PINNED, "location__type": K.MEM_LOCATION_TYPE_DEVICE}
    return struct("CUmemAllocationProp", **{**place, **fields})


def here() -> Any:
    """The first device, as a place for memory."""
    return struct("CUmemLocation", type=K.MEM_LOCATION_TYPE_DEVICE)


def device_word(value: int = 0) -> int:
    address = cu.cuMemAlloc(4)
    cu.cuMemsetD32(address, value, 1)
    cu.cuCtxSynchronize()
    return int(address)


def read(address: Any, size: int) -> bytes:
    """Device memory, once all work is done."""
    cu.cuCtxSynchronize()
    data = bytearray(size)
    cu.cuMemcpyDtoH(data, address, size)
    return bytes(data)


def read_word(address: Any) -> int:
    return int.from_bytes(read(address, 4), "little")


_kept_alive: list[Any] = []


def pageable(size: int = 8192) -> int:
    """The address of whole pages of ordinary memory, which stay mapped."""
    _kept_alive.append(pages := mmap.mmap(-1, size))
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


def host_function(function: Callable[..., Any], *types: Any) -> int:
    """The address of a C function that calls `function`; by default a CUhostFn, less its data."""
    if types:
        _kept_alive.append(ctypes.CFUNCTYPE(None, *types)(function))
    else:
        _kept_alive.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda data: function()))
    return ctypes.cast(_kept_alive[-1], ctypes.c_void_p).value


def on_thread(function: Callable[[], Any]) -> Any:
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def soon(condition: Callable[[], Any], seconds: float = 3) -> bool:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return bool(condition())


class Gate:
    """Holds a stream up until the end of a `with` block, or for `seconds` at most."""

    def __init__(self, stream: Any, seconds: float = 3) -> None:
        self._opened = threading.Event()
        self.passed = False

        def hold() -> None:
            self._opened.wait(seconds)
            self.passed = True

        assert raw("cuLaunchHostFunc", stream, host_function(hold), 0) == "SUCCESS"

    def __enter__(self) -> "Gate":
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.set()


def waits_for(stream: Any, action: Callable[[], Any]) -> bool:
    """Whether `action` returns only after the work in `stream` is done."""
    with Gate(stream, seconds=1) as gate:
        action()
        waited = gate.passed
    cu.cuCtxSynchronize()
    return waited
