"""Pickling of graphs. Stored pickles refer to `rebuild`, so never rename or move it."""

from collections.abc import Callable

from cupola import _core


def rebuild(data: bytes) -> _core.GraphDefinition:
    return _core.load_graph(data)


def reduce(
    definition: _core.GraphDefinition,
) -> tuple[Callable[[bytes], _core.GraphDefinition], tuple[bytes]]:
    return rebuild, (definition.serialize(self_contained=True),)
