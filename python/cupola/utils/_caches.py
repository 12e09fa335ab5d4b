"""Program caches as mappings."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cupola import _core

if TYPE_CHECKING:
    from cupola._options import ProgramOptions

Key = bytes | str
Value = bytes | bytearray | memoryview | _core.ObjectCode

_Self = TypeVar("_Self")


class ProgramCacheResource(ABC):
    """Compiled code by key, for ``Program.compile(cache=...)``.

    A subclass is given bytes, which it must return unchanged. What it raises during a compile
    counts as a miss, or as a skipped write.
    """

    @abstractmethod
    def __getitem__(self, key: Key) -> bytes:
        """Return the entry, or raise KeyError."""

    @abstractmethod
    def __setitem__(self, key: Key, value: Value) -> None:
        """Store bytes, or the code of an ObjectCode."""

    @abstractmethod
    def __delitem__(self, key: Key) -> None:
        """Remove the entry, or raise KeyError."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of entries."""

    @abstractmethod
    def clear(self) -> None:
        """Remove every entry."""

    # Without this, `in` and `for` would try the keys 0, 1, 2...
    __iter__ = None

    def get(self, key: Key, default: bytes | None = None) -> bytes | None:
        """Return the entry, or `default`."""
        try:
            return self[key]
        except KeyError:
            return default

    def update(self, items: Mapping[Key, Value] | Iterable[tuple[Key, Value]], /) -> None:
        """Store each of several entries."""
        for key, value in dict(items).items():
            self[key] = value

    def close(self) -> None:  # noqa: B027 - most caches hold nothing open
        """Let go of whatever the cache holds open."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _NativeCache(ProgramCacheResource):
    def __init__(self, native: _core.Cache) -> None:
        self._native = native
        # A compile goes straight to the library, unless a subclass may want to see it.
        self._direct = native if type(self).__module__ == __name__ else None

    def __getitem__(self, key: Key) -> bytes:
        value = self._native.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Key, value: Value) -> None:
        self._native.put(key, value)

    def __delitem__(self, key: Key) -> None:
        if not self._native.erase(key):
            raise KeyError(key)

    def __len__(self) -> int:
        return self._native.size()

    def clear(self) -> None:
        self._native.clear()


def _checked_limit(max_size_bytes: int | None) -> int | None:
    if max_size_bytes is not None and max_size_bytes <= 0:
        raise ValueError("max_size_bytes must be positive")
    return max_size_bytes


class InMemoryProgramCache(_NativeCache):
    """A cache in this process. Past `max_size_bytes`, the least recently used entries go."""

    def __init__(self, *, max_size_bytes: int | None = None) -> None:
        super().__init__(_core.MemoryCache(_checked_limit(max_size_bytes)))


class FileStreamProgramCache(_NativeCache):
    """A cache in a folder, by default under the XDG cache folder, that processes may share."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, max_size_bytes: int | None = None
    ) -> None:
        native = _core.FileCache(path and os.path.expanduser(path), _checked_limit(max_size_bytes))
        super().__init__(native)
        self.path: Path = native.path
        self._max_size_bytes = max_size_bytes

    def __reduce__(self) -> tuple[object, ...]:
        return partial(type(self), max_size_bytes=self._max_size_bytes), (self.path,)


def make_program_cache_key(
    *,
    code: str | bytes,
    code_type: str,
    options: ProgramOptions,
    target_type: str,
    name_expressions: Iterable[str | bytes] = (),
    extra_digest: bytes | None = None,
) -> bytes:
    """Return a key that changes with the source, the flags, the compiler and any header's contents.

    If Cupola cannot tell which headers the compile reads, pass an `extra_digest` that covers them.
    """
    program = _core.Program(code, code_type, options)
    key = program.cache_key(target_type, name_expressions, extra_digest)
    if key is None:
        raise ValueError(
            "this compile reads or writes files that cannot be established, so it has no key: "
            "pass an extra_digest that covers them"
        )
    return key
