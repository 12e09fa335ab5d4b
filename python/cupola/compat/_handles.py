"""Gives each ``.handle`` the type that it has in ``cuda.core``.

Programs compare handles with those of ``cuda.bindings``, which never equal a plain int.
"""

from importlib import import_module
from typing import Any

from cupola import _core
from cupola._memo import cached

_DRIVER_TYPES = {
    _core.Context: "CUcontext",
    _core.Stream: "CUstream",
    _core.Event: "CUevent",
    _core.DeviceMemoryResource: "CUmemoryPool",
    _core.PinnedMemoryResource: "CUmemoryPool",
    _core.ManagedMemoryResource: "CUmemoryPool",
    _core.ObjectCode: "CUlibrary",
    _core.Kernel: "CUkernel",
    _core.GraphDefinition: "CUgraph",
    _core.GraphNode: "CUgraphNode",
    _core.Graph: "CUgraphExec",
    _core.Program: "nvrtcProgram",
}


class _EqualsItsNumber:
    def __eq__(self: Any, other: object) -> bool:
        return int(self) == other if isinstance(other, int) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self: Any) -> int:
        return hash(int(self))


@cached
def _handle_type(name: str) -> type:
    home = "cuda.bindings.nvrtc" if name.startswith("nvrtc") else "cuda.bindings.driver"
    try:
        return type(name, (_EqualsItsNumber, getattr(import_module(home), name)), {})
    except ImportError:
        return int


def _typed(plain: Any, name: str) -> property:
    def handle(self: object) -> object:
        number = plain.__get__(self)
        return None if number is None else _handle_type(name)(number)

    return property(handle, doc=plain.__doc__)


def use_driver_types() -> None:
    for kind, name in _DRIVER_TYPES.items():
        own: Any = kind
        own.handle = _typed(own.handle, name)
    code: Any = _core.ObjectCode
    get_module = code.get_module
    code.get_module = lambda *args: _handle_type("CUmodule")(get_module(*args))
