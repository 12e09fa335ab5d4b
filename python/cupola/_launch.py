"""The slow path of `launch`, for callers who name its arguments."""

from collections.abc import Callable

from cupola._core import GraphDefinition, GraphNode, Kernel, LaunchConfig, Stream, launch


def launch_with_keywords(stream: Stream, config: LaunchConfig, kernel: Kernel) -> None:
    launch(stream, config, kernel)


def add_with_keywords(adder: GraphDefinition | GraphNode) -> Callable[..., GraphNode]:
    """Return the ``launch`` method of `adder`, for a call that names its arguments."""

    def launch(config: LaunchConfig, kernel: Kernel, *args: object) -> GraphNode:
        return adder.launch(config, kernel, *args)

    return launch
