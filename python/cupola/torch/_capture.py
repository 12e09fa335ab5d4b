"""A PyTorch function as a graph with named inputs and outputs."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from cupola import _core
from cupola._core import Device, GraphDefinition, LaunchConfig, Module
from cupola.torch._memory import buffer_of, storages_at
from cupola.torch._recording import Recording, allocated_words, counting_draws

# The copy is a kernel, since a memcpy node cannot be bound to another kind of memory later.
_KERNELS = """
__global__ void copy_array(void* to, const void* from, size_t size) {
  const size_t first = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  const size_t step = gridDim.x * size_t{blockDim.x};
  const size_t words = (size_t(to) | size_t(from)) % 16 == 0 ? size / 16 : 0;
  for (size_t i = first; i < words; i += step) ((uint4*)to)[i] = ((const uint4*)from)[i];
  for (size_t i = 16 * words + first; i < size; i += step) ((char*)to)[i] = ((const char*)from)[i];
}
__global__ void continue_if(cudaGraphConditionalHandle loop, const bool* flag) {
  cudaGraphSetConditional(loop, *flag);
}"""


@cache
def _kernels() -> Module:
    return Module(_KERNELS)


@dataclass(frozen=True)
class Loop:
    """A function whose loop stays on the device, for `capture` and `export`.

    `step` runs until it returns a tensor that holds False, and at least once. Then `finish` gives
    the outputs. Both are called with the inputs, and keep their state in tensors, changed in place.
    """

    step: Callable[..., Any]
    finish: Callable[..., Any] = lambda **_: None

    def __call__(self, **inputs: Any) -> Any:
        while self.step(**inputs):
            pass
        return self.finish(**inputs)


def named_outputs(result: Any) -> dict[str, Any]:
    if result is None:
        return {}
    if isinstance(result, torch.Tensor):
        return {"output": result}
    if isinstance(result, Mapping):
        named = {str(name): value for name, value in result.items() if value is not None}
    elif isinstance(result, tuple | list):
        named = {f"output_{i}": value for i, value in enumerate(result)}
    else:
        named = {"output": result}
    for name, value in named.items():
        if not (isinstance(value, torch.Tensor) and value.is_cuda):
            raise TypeError(
                f"the result {name!r} is a {type(value).__name__} on the host, which a graph "
                "cannot compute: return CUDA tensors, alone or in a tuple or a dict"
            )
    return named


def bytes_of(tensor: Any) -> Any:
    return tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8)


def _version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class Entry:
    """A function, with tensors of its own in place of its example inputs."""

    def __init__(self, function: Callable[..., Any], examples: Mapping[str, Any]) -> None:
        for name, example in examples.items():
            if not (isinstance(example, torch.Tensor) and example.is_cuda):
                raise TypeError(
                    f"the input {name!r} is no CUDA tensor: move it to the GPU, or if it is a "
                    "constant, bind it in the function"
                )
        self.function, self._examples = function, examples
        layout = torch.contiguous_format
        self.inputs = {name: x.detach().clone(memory_format=layout) for name, x in examples.items()}
        self.outputs: dict[str, Any] = {}
        self.recordings: list[Recording] = []
        self.is_random = False
        self._changed_inputs: set[str] = set()
        if isinstance(function, Loop):
            self._parts = [
                partial(self._go_on, function.step),
                partial(self._outputs, function.finish),
            ]
        else:
            self._parts = [partial(self._outputs, function)]

    def _go_on(self, step: Callable[..., Any]) -> Any:
        flag = step(**self.inputs)
        if not (isinstance(flag, torch.Tensor) and flag.is_cuda and flag.numel() == 1):
            raise TypeError("a Loop's step must return a CUDA tensor of one element")
        return flag.bool()

    def _outputs(self, function: Callable[..., Any]) -> dict[str, Any]:
        named = named_outputs(function(**self.inputs))
        if clash := named.keys() & self.inputs.keys():
            raise ValueError(f"{min(clash)!r} is the name of both an input and an output")
        return {
            name: x.detach().resolve_conj().resolve_neg().contiguous() for name, x in named.items()
        }

    def reset_inputs(self) -> None:
        for name, tensor in self.inputs.items():
            tensor.copy_(self._examples[name].detach())

    def warm_up(self) -> None:
        """Compiling, autotuning and making handles cannot be captured."""
        with counting_draws() as drew:
            for _ in range(2):  # State that the first run makes may have the second compile again.
                self.reset_inputs()
                versions = {name: _version_of(tensor) for name, tensor in self.inputs.items()}
                for part in self._parts:
                    part()
        self._changed_inputs = {
            name
            for name, tensor in self.inputs.items()
            if _version_of(tensor) != versions[name]
            or not torch.equal(bytes_of(tensor), bytes_of(self._examples[name]))
        }
        self.is_random = drew[0]

    def record(
        self,
        stream: Any,
        pool: tuple[int, int] | None = None,
        lasting: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        for part in self._parts:
            self.recordings.append(
                Recording(part, stream, is_random=self.is_random, pool=pool, lasting=lasting)
            )
        self.outputs = self.recordings[-1].result

    def discard(self) -> None:
        """Frees its graphs and tensors, even if a traceback still refers to it."""
        for recording in self.recordings:
            recording.graph.reset()
            vars(recording).clear()
        vars(self).clear()

    def bodies(self, owner: object = None) -> list[GraphDefinition]:
        handles = (each.graph.raw_cuda_graph() for each in self.recordings)
        return [GraphDefinition.from_handle(handle, owner) for handle in handles]

    def addresses(self) -> set[int]:
        """All that the function's work may follow."""
        tensors = (*self.inputs.values(), *self.outputs.values())
        flags = (each.result for each in self.recordings[:-1])
        in_nodes = (address for body in self.bodies() for address in _core.addresses_in(body))
        return {*in_nodes, *(tensor.data_ptr() for tensor in (*tensors, *flags))}

    def define(self, owner: object) -> GraphDefinition:
        """The graph, which keeps `owner` alive."""
        graph, bodies = GraphDefinition(), self.bodies(owner)

        def copy(after: Any, to: Any, source: Any) -> Any:
            config = LaunchConfig.cover(min(to.size // 16, 1 << 20))
            return after.launch(config, _kernels().get_kernel("copy_array"), to, source, to.size)

        def declare(method: Callable[..., Any], name: str, tensor: Any) -> Any:
            return method(name, tensor.shape, str(tensor.dtype).removeprefix("torch."))

        last: Any = graph
        given = {name: declare(graph.input_array, name, x) for name, x in self.inputs.items()}
        for name, tensor in self.inputs.items():
            last = copy(last, buffer_of(tensor, owner), given[name])
        if isinstance(self.function, Loop):
            condition = graph.create_condition(1)
            last = last.while_loop(condition)
            flag = buffer_of(self.recordings[0].result, owner)
            last.body.embed(bodies[0]).launch(
                LaunchConfig(grid=1, block=1), _kernels().get_kernel("continue_if"), condition, flag
            )
        if bodies[-1].nodes():
            last = last.embed(bodies[-1])
        for name in sorted(self._changed_inputs):
            last = copy(last, given[name], buffer_of(self.inputs[name], owner))
        for name, tensor in self.outputs.items():
            last = copy(last, declare(graph.output_array, name, tensor), buffer_of(tensor, owner))
        return graph


def device_of(examples: Mapping[str, Any]) -> int:
    devices = (x.get_device() for x in examples.values() if getattr(x, "is_cuda", False))
    return int(next(devices, torch.cuda.current_device()))


def capture(function: Callable[..., Any], /, **example_inputs: Any) -> GraphDefinition:
    """Capture a function's work, with no gradients, as a graph that owns its temporaries.

    Each input and each result is an array of the graph, of the example's shape and type. One
    result is named "output", those of a tuple "output_0" and so on, and those of a dict by their
    keys. The function runs twice first, to warm up. Random numbers advance on each replay.
    """
    index = device_of(example_inputs)
    with torch.cuda.device(index), torch.no_grad():
        Device(index).set_current()
        entry = Entry(function, example_inputs)
        entry.warm_up()
        entry.record(torch.cuda.Stream())
        # A model may be given new weights, or be moved, while the graph still reads the old ones.
        return entry.define(owner=(entry, storages_at(entry.addresses(), index)))


def adopt(graph: Any) -> GraphDefinition:
    """View a ``torch.cuda.CUDAGraph(keep_graph=True)``, to instantiate, profile or embed it."""
    handle = graph.raw_cuda_graph()
    addresses = set(_core.addresses_in(GraphDefinition.from_handle(handle, graph)))
    if words := allocated_words() & addresses:
        # Another graph that draws shows where the generator's state is.
        trial = torch.cuda.CUDAGraph(keep_graph=True)
        with torch.cuda.graph(trial):
            torch.rand(4, device="cuda")
        if words & set(
            _core.addresses_in(GraphDefinition.from_handle(trial.raw_cuda_graph(), trial))
        ):
            raise ValueError(
                "the graph draws random numbers, which only PyTorch's own replay would advance: "
                "use cupola.torch.capture"
            )
    storages = storages_at(addresses, torch.cuda.current_device())
    return GraphDefinition.from_handle(handle, (graph, storages))
