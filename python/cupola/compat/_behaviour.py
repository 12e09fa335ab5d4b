"""Makes Cupola's classes answer as ``cuda.core``'s do, where the two differ by choice."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from importlib import import_module
from typing import Any
from weakref import WeakSet

from cupola import CUDAError, _core
from cupola._memo import cached
from cupola.compat._handles import use_driver_types

core: Any = _core

# Their pickles are stored, and must load where `cuda.core` does not mean Cupola.
_STORED = ("Graph", "GraphDefinition", "LaunchConfig", "ObjectCode")

_like = partial(wraps, assigned=("__doc__",), updated=())


def _answer(kind: Any, name: str, answer: Callable[[Any, Callable[[], Any]], object]) -> None:
    """Replaces a property. `answer` gets the object, and a way to ask the old one."""
    old = getattr(kind, name)
    setattr(
        kind,
        name,
        property(lambda self: answer(self, lambda: old.fget(self)), old.fset, doc=old.__doc__),
    )


def _member(module: str, enum: str, value: object) -> object:
    with suppress(ImportError, ValueError):
        return getattr(import_module(module), enum)(value)
    return value


def _answer_with_enum(kind: type, name: str, enum: str, module: str = "cupola.typing") -> None:
    _answer(kind, name, lambda _, ask: _member(module, enum, ask()))


def _raise_instead(call: Any, caught: type[Exception], raised: type[Exception]) -> Any:
    @_like(call)
    def translated(*args: object, **options: object) -> object:
        try:
            return call(*args, **options)
        except caught as error:
            raise raised(str(error)) from None

    return translated


def _passing_over_none(call: Any) -> object:
    @_like(call)
    def passed_over(*args: object, **options: object) -> object:
        return call(*args, **{name: value for name, value in options.items() if value is not None})

    return passed_over


def _as_generator(call: Any) -> Any:
    @_like(call)
    def generate(*args: object, **options: object) -> Iterator[object]:
        yield from call(*args, **options)

    return generate


def _use_enums() -> None:
    _answer_with_enum(core.Program, "backend", "CompilerBackendType")
    _answer_with_enum(core.Program, "pch_status", "PCHStatusType")
    _answer_with_enum(core.ConditionalNode, "cond_type", "GraphConditionalType")
    _answer_with_enum(core.GraphNode, "type", "CUgraphNodeType", "cuda.bindings.driver")
    backend = core.Linker.which_backend()
    core.Linker.which_backend = staticmethod(
        lambda: _member("cupola.typing", "CompilerBackendType", backend)
    )


def _device_of_buffer(buffer: Any, ask: Callable[[], int]) -> int:
    if (device := ask()) >= 0 or buffer.memory_resource or not buffer.is_device_accessible:
        return device
    with suppress(ImportError):
        driver = import_module("cuda.bindings.driver")
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        device = int(driver.cuPointerGetAttribute(ordinal, buffer.handle)[1])
    return device


def _follow_memory() -> None:
    for name in ("memory_resource", "owner"):
        _answer(core.Buffer, name, lambda self, ask: None if self.is_closed else ask())
    _answer(core.Buffer, "device_id", _device_of_buffer)
    resource = core.GraphMemoryResource
    resource.__eq__ = lambda self, other: (
        type(other) is resource and self.device_id == other.device_id
    )
    resource.__hash__ = lambda self: self.device_id
    for name in ("reserved_mem_high", "used_mem_high"):
        old = getattr(core.GraphMemoryResourceAttributes, name)
        setattr(
            core.GraphMemoryResourceAttributes,
            name,
            old.setter(_raise_instead(old.fset, CUDAError, AttributeError)),
        )


def _follow_events() -> None:
    imported: WeakSet[object] = WeakSet()

    def noting(make: Any) -> object:
        @_like(make)
        def noted(*args: object, **options: object) -> object:
            imported.add(event := make(*args, **options))
            return event

        return staticmethod(noted)

    core.Event.from_ipc_descriptor = noting(core.Event.from_ipc_descriptor)
    core.Event._import = noting(core.Event._import)
    for name in ("device", "context"):
        _answer(core.Event, name, lambda self, ask: None if self in imported else ask())

    create = core.Device.create_event

    @_like(create)
    def create_event(self: object, options: object = None) -> object:
        event = create(self, options)
        if event.is_ipc_enabled:
            raise TypeError("an event that can be shared must be made by Stream.record")
        return event

    core.Device.create_event = create_event


def _handle_of_program(program: Any, ask: Callable[[], int]) -> int:
    if not program.is_closed and program.backend == "nvJitLink":
        raise NotImplementedError("a program of PTX has no handle: use a Linker")
    return ask()


@cached
def follow_cuda_core() -> None:
    core.use_default_types()
    core.stand_in_for_cuda_core()
    use_driver_types()
    _use_enums()
    _follow_memory()
    _follow_events()
    _answer(core.Program, "handle", _handle_of_program)
    _answer(core.Context, "handle", lambda self, ask: None if self.is_closed else ask())
    _answer(core.LaunchConfig, "priority", lambda _, ask: ask() or 0)
    _answer(
        core.KernelAttributes,
        "device_node_update_supported",
        lambda _, ask: _raise_instead(ask, CUDAError, NotImplementedError)(),
    )
    for kind in (core.TextureObject, core.SurfaceObject):
        _answer(kind, "resource", lambda self, ask: None if self.is_closed else ask())
    for kind in (core.GraphDefinition, core.GraphNode):
        kind.allocate = _passing_over_none(kind.allocate)
    builder, maps = core.GraphBuilder, core.TensorMapDescriptor
    builder.begin_building = _raise_instead(builder.begin_building, TypeError, ValueError)
    maps._from_tiled, maps._from_im2col, maps._from_im2col_wide = (
        maps.tiled,
        maps.im2col,
        maps.im2col_wide,
    )
    # Libraries tell whose object they were given by the package that its class names.
    for name, kind in vars(core).items():
        if isinstance(kind, type) and name[0] != "_" and name not in _STORED:
            kind.__module__ = f"cuda.core._{name.lower()}"


@cached
def follow_system() -> None:
    device = import_module("cupola.system").Device
    for name in ("get_all_devices", "get_all_devices_with_cpu_affinity"):
        setattr(device, name, staticmethod(_as_generator(getattr(device, name))))
    for name in ("get_nvlinks", "get_topology_nearest_gpus"):
        setattr(device, name, _as_generator(getattr(device, name)))
    _use_nvml_errors()


def _use_nvml_errors() -> None:
    """Export NVML's error classes of ``cuda.bindings``, and raise subclasses of them."""
    try:
        nvml = import_module("cuda.bindings.nvml")
    except ImportError:
        return
    system = import_module("cupola.system")
    base = system.NvmlError
    plain = {name: getattr(Exception, name) for name in ("__init__", "__str__", "__repr__")}
    joined = {}
    for kind in (base, *base.__subclasses__()):
        theirs = getattr(nvml, kind.__name__, nvml.NvmlError)
        own = {
            "status": property(lambda self: self.code),
            "__reduce__": lambda self: (type(self).__base__, self.args),
        }
        joined[kind] = type(
            kind.__name__, (kind, theirs), {**plain, **own, "__module__": kind.__module__}
        )
        setattr(system, kind.__name__, theirs if hasattr(nvml, kind.__name__) else kind)
    base.__new__ = staticmethod(
        lambda kind, *args: Exception.__new__(joined.get(kind, kind), *args)
    )
