"""The parts of ``StridedMemoryView`` that are about Python and NumPy alone."""

import functools
from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any, TypeVar

from cupola._core import StridedMemoryView
from cupola._memo import cached

Result = TypeVar("Result")


class ViewableArgument:
    """What a decorated function gets in place of an array."""

    __slots__ = ("obj",)

    def __init__(self, obj: Any) -> None:
        self.obj = obj
        if not self.has_dlpack and not hasattr(obj, "__cuda_array_interface__"):
            raise BufferError("the input object does not support any data exchange protocol")

    @property
    def has_dlpack(self) -> bool:
        """Whether the array supports DLPack."""
        return hasattr(self.obj, "__dlpack__")

    def view(self, stream_ptr: int | None = None) -> StridedMemoryView:
        """View the array for use on the stream `stream_ptr`. With -1, no stream has to wait."""
        return StridedMemoryView.from_any_interface(self.obj, stream_ptr)


def args_viewable_as_strided_memory(
    arg_indices: Collection[int],
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Give the positional arguments at these places a ``view(stream_ptr)`` method."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def with_views(*args: Any, **kwargs: Any) -> Result:
            given = list(args)
            for index in arg_indices:
                given[index] = ViewableArgument(given[index])
            return function(*given, **kwargs)

        return with_views

    return decorate


@cached
def dtype_named(name: str) -> Any:
    numpy = import_module("numpy")
    try:
        return numpy.dtype(getattr(numpy, name, None) or getattr(import_module("ml_dtypes"), name))
    except (ImportError, AttributeError):
        raise NotImplementedError(f"NumPy has no {name}; ml_dtypes adds most such types") from None


def describe(view: StridedMemoryView) -> str:
    def type_name(value: object) -> str:
        kind = type(value)
        return "None" if value is None else f"{kind.__module__}.{kind.__name__}"

    fields = {
        "ptr": view.ptr,
        "shape": view.shape,
        "strides": view.strides,
        "itemsize": view.layout.itemsize,
        "dtype": type_name(view.dtype),
        "device_id": view.device_id,
        "is_device_accessible": view.is_device_accessible,
        "readonly": view.readonly,
        "exporting_obj": type_name(view.exporting_obj),
    }
    start = "StridedMemoryView("
    return start + f",\n{' ' * len(start)}".join(f"{k}={v}" for k, v in fields.items()) + ")"
