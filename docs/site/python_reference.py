"""Writes the Python reference. autodoc describes what is written in Python, and this the rest."""

import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import MagicMock

MODULES = [
    "cupola",
    "cupola.graph",
    "cupola.utils",
    "cupola.texture",
    "cupola.torch",
    "cupola.checkpoint",
    "cupola.system",
    "cupola.system.typing",
    "cupola.simulator",
    "cupola.compat",
    "cupola.typing",
]
_OPERATORS = ("__call__", "__getitem__", "__getattr__", "__sub__", "__contains__")
_PARAMETER = re.compile(r"([a-z_0-9]+(?:, [a-z_0-9]+)*): (.*)")


def as_rst(lines: list[str]) -> list[str]:
    """Docstrings are plain text, in which a line "name: meaning" describes a parameter."""
    text: list[str] = []
    for line in lines:
        parts = re.split(r"(`+[^`]*`+)", line)
        parts[::2] = [re.sub(r"([*|]|_\b)", r"\\\1", part) for part in parts[::2]]
        line = "".join(parts)
        may_be_parameter = bool(text) and (not text[-1] or text[-1].startswith("    "))
        if may_be_parameter and (match := _PARAMETER.fullmatch(line)):
            text += [f"``{match[1]}``", f"    {match[2]}"]
        else:
            text.append(line)
    return text


def _directive(head: str, options: list[str], body: list[str]) -> list[str]:
    return ["", f".. {head}", *(f"   {line}".rstrip() for line in [*options, "", *body])]


def _overloads(thing: Any) -> list[tuple[str, list[str]]]:
    """Return a native function's signatures, without the name and self, each with its text."""
    found = []
    for signature, text, defaults in getattr(thing, "__nb_signature__", ()):
        signature = re.sub(r"^def \w*\((self(, /)?(, )?)?", "(", signature)
        for index, value in reversed(list(enumerate(defaults or ()))):
            signature = signature.replace(f"\\={index}", str(value))
            signature = signature.replace(f"\\{index}", repr(value))
        found.append((signature, as_rst((text or "").splitlines())))
    return found


def _native_member(name: str, member: Any) -> Iterator[str]:
    for signature, text in _overloads(getattr(member, "fget", None)):
        # Sphinx would take a bare `type` for one of the properties of that name.
        kind = signature.rpartition("-> ")[2].replace("type[", "typing.Type[")
        yield from _directive(f"py:property:: {name}", [f":type: {kind}"], text)
    for index, (signature, text) in enumerate(_overloads(member)):
        is_static = type(member).__name__ == "nb_func"
        options = [":no-index:"] * (index > 0) + [":staticmethod:"] * is_static
        yield from _directive(f"py:method:: {name}{signature}", options, text)


def _class(name: str, kind: type, public: list[Any]) -> list[str]:
    # A base that has no entry of its own lends its members to this one.
    owners = [kind, *(base for base in kind.__mro__[1:] if base not in public)]
    members = {key: value for owner in reversed(owners) for key, value in vars(owner).items()}
    native = {
        key: list(_native_member(key, member))
        for key, member in sorted(members.items())
        if key in _OPERATORS or not key.startswith("_")
    }
    body = [line for lines in native.values() for line in lines]
    options = [":members:", ":undoc-members:"]
    if body:
        options.append(f":exclude-members: {', '.join(key for key in native if native[key])}")
    if kind.__base__ in public or issubclass(kind, Exception):
        options.append(":show-inheritance:")
    constructors = _overloads(vars(kind).get("__new__")) or _overloads(vars(kind).get("__init__"))
    for signature, text in constructors[-1:]:
        if "*args" not in signature:  # Those only refuse to construct.
            name, body = name + signature.rpartition(" ->")[0], [*text, *body]
    return _directive(f"autoclass:: {name}", options, body)


def _public_names(module: Any) -> dict[str, Any]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    names = sorted(getattr(module, "__all__", own), key=str.lower)
    things = {name: getattr(module, name) for name in names if not name.startswith("_")}
    return {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}


def pages() -> dict[str, list[str]]:
    """Return the lines of each module's page."""
    sys.modules["torch"] = (
        MagicMock()
    )  # cupola.torch imports it, but its docstrings do not need it.
    modules = {name: _public_names(importlib.import_module(name)) for name in MODULES}
    classes = [
        each for names in modules.values() for each in names.values() if inspect.isclass(each)
    ]
    homes: dict[int, str] = {}
    result = {}
    for module, names in modules.items():
        lines = result[module] = [module, "=" * len(module), "", f".. automodule:: {module}"]
        lines += ["", ", ".join(f":obj:`{name}`" for name in names)]
        for name, thing in names.items():
            home = homes.setdefault(id(thing), f"{module}.{name}")
            if inspect.isclass(thing) and home != f"{module}.{name}":
                lines += _directive(f"py:class:: {name}", [], [f"See :class:`{home}`."])
            elif inspect.isclass(thing):
                lines += _class(name, thing, classes)
            elif overloads := _overloads(thing):
                for index, (signature, text) in enumerate(overloads):
                    options = [":no-index:"] * (index > 0)
                    lines += _directive(f"py:function:: {name}{signature}", options, text)
            elif inspect.isroutine(thing):
                lines += _directive(f"autofunction:: {name}", [], [])
            else:
                lines += _directive(f"autodata:: {name}", [":no-value:"], [])
    return result
