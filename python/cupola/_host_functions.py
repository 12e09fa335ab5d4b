"""Host callbacks that are given as ctypes function pointers."""

import ctypes
from typing import Any

from cupola import _core

HOST_COPY_FN = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_core.host_copy_address)
"""A native callback that copies host memory without the GIL; see `pack_host_copy_args`."""


def address_of_host_function(function: Any) -> int:
    if function.restype is not None or tuple(function.argtypes or ()) != (ctypes.c_void_p,):
        raise TypeError(
            "a ctypes callback must be a CUhostFn, with restype None and argtypes (c_void_p,); "
            f"this one has restype {function.restype} and argtypes {function.argtypes}"
        )
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def is_boxed_number(value: Any) -> bool:
    """Whether `value` is a NumPy scalar or a ctypes pointer, whose buffer is the number itself."""
    if isinstance(value, ctypes.c_void_p | ctypes.c_char_p | ctypes._Pointer):
        return True
    return any((cls.__module__, cls.__name__) == ("numpy", "generic") for cls in type(value).mro())
