"""Turns the stubs that nanobind generates into ones that mypy and its stubtest accept.

Usage: tidy_stub.py PACKAGE_FOLDER STUB... Each stub is compared with its module, which is imported.
"""

import ast
import importlib
import re
import sys
from pathlib import Path
from types import WrapperDescriptorType

BARE_ANNOTATIONS = {
    r"([(,] ?\*{1,2}\w+)(?=[,)])": r"\1: typing.Any",
    r"os\.PathLike(?![\[\w])": "os.PathLike[str]",
    r"-> tuple:": "-> tuple[typing.Any, ...]:",
}

PREAMBLE = """
import dataclasses
import enum
import typing
import typing_extensions

@typing.type_check_only
class _NativeType(type): ...

@typing.type_check_only
def _native(function: object) -> typing.Callable[..., typing.Any]: ...
"""


def annotated(text: str) -> str:
    lines = text.splitlines()
    for pattern, replacement in BARE_ANNOTATIONS.items():
        lines = [re.sub(pattern, replacement, line) if "def " in line else line for line in lines]
    return "\n".join(lines)


def statement(source: str) -> ast.stmt:
    return ast.parse(source).body[0]


def expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def name_of(node: ast.stmt) -> str:
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
    return getattr(target, "name", None) or getattr(target, "id", "")


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def as_callable_object(overloads: list[ast.FunctionDef], owner: str) -> list[ast.stmt]:
    """A static method of nanobind's is an object with `__call__`, which never binds."""
    name = overloads[0].name
    protocol = statement(f"@typing.type_check_only\nclass _{owner}_{name}(typing.Protocol): ...")
    protocol.body = overloads
    for function in overloads:
        function.name = "__call__"
        (function.args.posonlyargs or function.args.args).insert(0, ast.arg("self"))
        function.decorator_list = [
            each for each in function.decorator_list if ast.unparse(each) != "staticmethod"
        ]
    return [protocol, statement(f"{name}: typing.ClassVar[{protocol.name}]")]


def can_be_subclassed(runtime: type) -> bool:
    try:
        type(runtime)("Subclass", (runtime,), {})
    except TypeError:
        return False
    return True


def adds_fields(runtime: type) -> bool:
    base, size = runtime.__base__, runtime.__basicsize__
    # Before Python 3.12, a last field for weak references does not count.
    if sys.version_info < (3, 12) and not base.__weakrefoffset__:
        size -= 8 * (runtime.__weakrefoffset__ + 8 == size)
    return size != base.__basicsize__


def describe_layout(node: ast.ClassDef, runtime: type) -> None:
    """Says what nanobind's classes are, beyond their members."""
    if not can_be_subclassed(runtime):
        if not any(ast.unparse(each).endswith("final") for each in node.decorator_list):
            node.decorator_list.append(expression("typing.final"))
    elif adds_fields(runtime):
        node.decorator_list.append(expression("typing_extensions.disjoint_base"))
    if type(runtime.__base__) is type:
        node.keywords.append(ast.keyword("metaclass", expression("_NativeType")))
    if type(runtime.__new__).__name__ == "nb_func":  # The stub gives its arguments to __init__.
        node.body.append(statement("@_native\ndef __new__(cls) -> typing_extensions.Self: ..."))
    has_no_constructor = isinstance(vars(runtime).get("__init__"), WrapperDescriptorType)
    if has_no_constructor and not {"__init__", "__new__"} & set(map(name_of, node.body)):
        never = "typing_extensions.Never"
        node.body.append(
            statement(f"def __init__(self, *args: {never}, **kwargs: {never}) -> None: ...")
        )


def tidy(scope: ast.Module | ast.ClassDef, runtime: object, protocols: list[ast.stmt]) -> None:
    members, scope.body = scope.body, []
    done = set()
    for node in members:
        name = name_of(node)
        if is_private(name) or name in done:
            continue
        member = getattr(runtime, name, None)
        is_static = isinstance(scope, ast.ClassDef) and type(member).__name__ == "nb_func"
        if isinstance(node, ast.FunctionDef) and is_static:
            done.add(name)
            overloads = [each for each in members if name_of(each) == name]
            protocol, node = as_callable_object(overloads, getattr(scope, "name", ""))
            protocols.append(protocol)
        elif isinstance(node, ast.ClassDef) and type(member).__module__ == "nanobind":
            tidy(node, member, protocols)
            describe_layout(node, member)
        scope.body.append(node)
    scope.body = scope.body or [statement("...")]


def tables_of(module: object) -> str:
    """The classes that the package makes at run time from the library's tables."""
    if hasattr(module, "field_ids"):
        members = "".join(
            f"    {name} = {value}\n" for name, value in dict(module.field_ids()).items()
        )
        return f"@typing.type_check_only\nclass _FieldId(enum.IntEnum):\n{members}"
    text = "import cupola._options\n"
    for kind in ("Program", "Linker"):
        text += f"@typing.type_check_only\n@dataclasses.dataclass\nclass {kind}Fields:\n"
        for name, annotation, *_ in getattr(module, f"describe_{kind.lower()}_options")():
            qualified = re.sub(r"\b[A-Z]\w+", r"cupola._options.\g<0>", annotation)
            text += f"    {name}: {qualified} | None = ...\n"
    return text


def main(folder: str, *stubs: str) -> None:
    sys.path[0] = str(Path(folder).parent)  # The built package, not the source beside this file.
    for path in map(Path, stubs):
        module = importlib.import_module(f"cupola.{path.stem}")
        tree = ast.parse(annotated(path.read_text()))
        protocols: list[ast.stmt] = []
        tidy(tree, module, protocols)
        start = 0 if ast.get_docstring(tree) is None else 1
        tree.body[start:start] = ast.parse(PREAMBLE).body
        tree.body += [*protocols, *ast.parse(tables_of(module)).body]
        Path(folder, path.name).write_text(ast.unparse(tree) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
