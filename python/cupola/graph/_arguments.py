"""Reads a kernel node's arguments back."""

import struct

_CODES = {"bool": "?", "float16": "e", "float32": "f", "float64": "d"}


def decode(raw: bytes, dtype: str) -> int | float | bytes:
    """The number that `raw` holds, or `raw` itself for a type that Python lacks."""
    if dtype.startswith(("int", "uint")):
        return int.from_bytes(raw, "little", signed=dtype.startswith("int"))
    if dtype not in _CODES:
        return raw
    number: int | float = struct.unpack(_CODES[dtype], raw)[0]
    return number
