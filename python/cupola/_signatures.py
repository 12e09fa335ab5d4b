"""What `inspect.signature` gives for a native function, from nanobind's own description of it."""

import ast
import re
from inspect import Parameter, Signature
from typing import Any


def _annotation(node: ast.expr | None) -> object:
    return Parameter.empty if node is None else ast.unparse(node)


def _parse(text: str, defaults: tuple[object, ...] | None) -> Signature:
    # nanobind writes its Nth default as \N, or as \=N if that is source text.
    function = ast.parse(re.sub(r"\\=?(\d+)", r"defaults[\1]", text) + ": ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    given = function.args
    missing = len(given.posonlyargs) + len(given.args) - len(given.defaults)
    values = iter([*[None] * missing, *given.defaults, *given.kw_defaults])

    def default() -> object:
        node = next(values)
        if isinstance(node, ast.Subscript) and defaults:
            return defaults[ast.literal_eval(node.slice)]
        return Parameter.empty if node is None else ast.literal_eval(node)

    parameters = []
    for kind, arguments, may_have_default in (
        (Parameter.POSITIONAL_ONLY, given.posonlyargs, True),
        (Parameter.POSITIONAL_OR_KEYWORD, given.args, True),
        (Parameter.VAR_POSITIONAL, [given.vararg], False),
        (Parameter.KEYWORD_ONLY, given.kwonlyargs, True),
        (Parameter.VAR_KEYWORD, [given.kwarg], False),
    ):
        for each in filter(None, arguments):
            value = default() if may_have_default else Parameter.empty
            annotation = _annotation(each.annotation)
            parameters.append(Parameter(each.arg, kind, default=value, annotation=annotation))
    return Signature(parameters, return_annotation=_annotation(function.returns))


def signature_of(function: Any) -> Signature:
    """Overloads whose parameters differ have no one signature; their docstring lists them."""
    first, *others = (_parse(text, defaults) for text, _, defaults in function.__nb_signature__)
    parameters = list(first.parameters.values())
    if any(list(other.parameters) != list(first.parameters) for other in others):
        parameters = [
            *(each for each in parameters[:1] if each.name in ("self", "cls")),
            Parameter("args", Parameter.VAR_POSITIONAL),
            Parameter("kwargs", Parameter.VAR_KEYWORD),
        ]
    if hasattr(function, "__self__"):
        parameters = parameters[1:]
    return first.replace(parameters=parameters)
