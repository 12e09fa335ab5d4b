"""A kernel as a PyTorch operator."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from cupola._core import Function, LaunchConfig

_SCHEMA_TYPES = {"int": "SymInt", "float": "float", "bool": "bool"}


def _schema_of(outputs: Callable[..., Any], count: int) -> str:
    def declare(parameter: inspect.Parameter) -> str:
        annotation = getattr(parameter.annotation, "__name__", parameter.annotation)
        return f"{_SCHEMA_TYPES.get(annotation, 'Tensor')} {parameter.name}"

    parameters = map(declare, inspect.signature(outputs).parameters.values())
    results = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    return f"({', '.join(parameters)}) -> {results}"


def _contiguous(inputs: Sequence[Any]) -> list[Any]:
    return [each.contiguous() if isinstance(each, torch.Tensor) else each for each in inputs]


def custom_op(
    name: str,
    kernel: Function,
    *,
    outputs: Callable[..., Any],
    output_count: int = 1,
    arguments: Callable[..., Sequence[Any]] = lambda *operands: operands,
    shape: Callable[..., LaunchConfig | tuple[Any, ...]] | None = None,
    backward: Callable[..., Any] | None = None,
) -> Any:
    """Register a kernel as an operator that works under torch.compile and autograd, and return it.

    name: As in "mylib::softplus".
    outputs: Makes the empty results from the operator's inputs, which are its parameters: tensors,
        unless they are annotated as int, float or bool. The kernel must write to nothing else.
    arguments: The kernel's, from the inputs and then the results. By default just those.
    shape: From the same, a LaunchConfig or (grid, block). By default a thread for each element of
        the first result.
    backward: From the results' gradients and then the inputs, the gradient of each input.
    """

    def run(*given: Any) -> Any:
        inputs = _contiguous(given)
        result = outputs(*inputs)
        results = [result] if isinstance(result, torch.Tensor) else list(result)
        if len(results) != output_count:
            raise ValueError(f"{name} has {len(results)} results: pass that as output_count")
        operands = (*inputs, *results)
        bound = kernel[shape(*operands)] if shape else kernel.cover(results[0].numel())
        bound(*arguments(*operands))
        return result

    schema = _schema_of(outputs, output_count)
    operator = torch.library.custom_op(
        name, run, mutates_args=(), device_types="cuda", schema=schema
    )
    operator.register_fake(lambda *given: outputs(*_contiguous(given)))
    if backward is None:
        return operator

    def save_inputs(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.numbers = [None if isinstance(each, torch.Tensor) else each for each in inputs]
        ctx.save_for_backward(*(each for each in inputs if isinstance(each, torch.Tensor)))

    def differentiate(ctx: Any, *gradients: Any) -> Any:
        tensors = iter(ctx.saved_tensors)
        return backward(*gradients, *(next(tensors) if n is None else n for n in ctx.numbers))

    operator.register_autograd(differentiate, setup_context=save_inputs)
    return operator
