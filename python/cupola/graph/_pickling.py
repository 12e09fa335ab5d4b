"""Pickles of graphs name `rebuild`, so it keeps its name and its place for good."""

from collections.abc import Callable

from cupola import _core


def rebuild(data: bytes) -> _core.GraphDefinition:
    return _core.load_graph(data)


def reduce(
    definition: _core.GraphDefinition,
) -> tuple[Callable[[bytes], _core.GraphDefinition], tuple[bytes]]:
    return rebuild, (definition.serialize(self_contained=True),)
