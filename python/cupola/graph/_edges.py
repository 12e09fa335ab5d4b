"""A node's edges as a set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableSet
from typing import Any

from cupola._core import GraphNode


class AdjacencySetProxy(MutableSet[GraphNode]):
    """A node's `pred` or `succ`. Changing it changes the graph; operators give plain sets."""

    def __init__(self, node: GraphNode, is_forward: bool) -> None:
        self._node = node
        self._is_forward = is_forward

    @classmethod
    def _from_iterable(cls, nodes: Iterable[Any]) -> set[Any]:
        return set(nodes)

    def __iter__(self) -> Iterator[GraphNode]:
        return iter(self._node.neighbours(self._is_forward))

    def __len__(self) -> int:
        return len(self._node.neighbours(self._is_forward))

    def __contains__(self, node: object) -> bool:
        return isinstance(node, GraphNode) and self._node in node.neighbours(not self._is_forward)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}"

    def add(self, value: GraphNode) -> None:
        """Add the edge to or from a node."""
        self.update([value])

    def discard(self, value: GraphNode) -> None:
        """Remove the edge to or from a node, if there is one."""
        self._discard_all([value])

    def clear(self) -> None:
        """Remove all these edges."""
        self._discard_all(self)

    def update(self, *others: Iterable[GraphNode]) -> None:
        """Add the nodes of each of `others`, in one driver call."""
        self._node.graph.add_edges(self._edges_to(node for nodes in others for node in nodes))

    def __ior__(self, nodes: Any) -> Any:  # type: ignore[misc]
        self.update(nodes)
        return self

    def __isub__(self, nodes: Any) -> Any:  # type: ignore[misc]
        self._discard_all(nodes)
        return self

    def __iand__(self, nodes: Any) -> Any:  # type: ignore[misc]
        self._discard_all(set(self).difference(nodes))
        return self

    def _assign(self, nodes: Iterable[GraphNode]) -> None:
        # Adding comes first, so that a refused node leaves the edges as they were.
        wanted = list(nodes)
        self.update(wanted)
        self._discard_all(set(self).difference(wanted))

    def _discard_all(self, nodes: Iterable[GraphNode]) -> None:
        if not self._node.is_valid:
            raise RuntimeError(f"{self._node!r} has been destroyed")
        self._node.graph.remove_edges(self._edges_to(node for node in nodes if node in self))

    def _edges_to(self, nodes: Iterable[GraphNode]) -> list[tuple[GraphNode, GraphNode]]:
        return [(self._node, node) if self._is_forward else (node, self._node) for node in nodes]
