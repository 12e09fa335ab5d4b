"""Cupola has every public name and parameter of the installed cuda.core."""

import dataclasses
import enum
import importlib
import inspect
import re

import pytest
from compat_signatures import documented_signature, signature_of

import cupola as cc

core = pytest.importorskip("cuda.core", reason="cuda.core is not installed")
if not core.__version__.startswith(("1.2.", "1.3.")):
    pytest.skip(f"needs cuda.core 1.2 or 1.3, not {core.__version__}", allow_module_level=True)

MODULES = ["", ".checkpoint", ".graph", ".texture", ".typing", ".utils"]
MODULES += [".system", ".system.exceptions", ".system.typing"]
Parameter = inspect.Parameter


def public_names():
    for suffix in MODULES:
        for name in importlib.import_module(f"cuda.core{suffix}").__all__:
            yield suffix, name


def signatures_of(function):
    """nanobind keeps them as text, one for each overload."""
    if not hasattr(function, "__nb_signature__"):
        return [inspect.signature(function)]
    found = []
    for text, _, defaults in function.__nb_signature__:
        scope = {"defaults": defaults}
        text = re.sub(r"\\=?(\d+)", r"defaults[\1]", text)
        exec(f"from __future__ import annotations\n{text}: pass", scope)
        found.append(inspect.signature(scope[re.match(r"def (\w+)", text)[1]]))
    return found


def parameters_of(signature):
    return [p for p in signature.parameters.values() if p.name not in ("self", "cls")]


def faults_in(theirs, ours):
    """How a call that suits the first signature could fail to suit the second."""
    wanted, given = parameters_of(theirs), parameters_of(ours)
    by_name = {p.name: p for p in given}
    for place, p in enumerate(wanted):
        if p.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            if not any(q.kind == p.kind for q in given):
                yield f"takes no {p}"
            continue
        q = given[place] if p.kind == Parameter.POSITIONAL_ONLY else by_name.get(p.name)
        if q is None or (q.kind == Parameter.POSITIONAL_ONLY != p.kind):
            yield f"takes no {p.name}"
        elif p.kind != Parameter.KEYWORD_ONLY and (
            q.kind == Parameter.KEYWORD_ONLY or given.index(q) != place
        ):
            yield f"takes {p.name} in another place"
        elif (
            p.default is not Parameter.empty
            and repr(p.default) != "<factory>"
            and q.default != p.default
        ):
            yield f"{p.name} defaults to {q.default!r}, not {p.default!r}"
    names = {p.name for p in wanted}
    for q in given[len(wanted) :]:
        if q.default is Parameter.empty and q.name not in names and str(q)[0] != "*":
            yield f"needs {q.name}"


def compare_calls(label, theirs, ours):
    if (wanted := signature_of(theirs)) is not None:
        faults = min((list(faults_in(wanted, given)) for given in signatures_of(ours)), key=len)
        yield from (f"{label}: {fault}" for fault in faults)


def compare_classes(label, theirs, ours):
    if issubclass(theirs, enum.Enum) or hasattr(theirs, "__members__"):
        for name, member in theirs.__members__.items():
            if label == "FieldId" and (name == "MAX" or member.value > max(ours)):
                continue  # These come from cuda.bindings, and grow with each of its releases.
            if name not in ours.__members__ or ours[name].value != member.value:
                yield f"{label}.{name} is not {member.value!r}"
        return
    for base in (Exception, tuple):
        if issubclass(theirs, base) != issubclass(ours, base):
            yield f"{label} differs in being a {base.__name__}"
    if issubclass(theirs, Exception):
        return
    for base in theirs.__mro__[1:]:
        own = getattr(cc, base.__name__, None) or getattr(cc.graph, base.__name__, None)
        if own and not issubclass(ours, own):
            yield f"{label} is no {base.__name__}"
    if dataclasses.is_dataclass(theirs) and not dataclasses.is_dataclass(ours):
        yield f"{label} is no dataclass"
    if dataclasses.is_dataclass(theirs) or documented_signature(theirs):
        maker = ours.__init__ if hasattr(ours.__init__, "__nb_signature__") else ours
        yield from compare_calls(label, theirs, maker)

    fields = {f.name for f in dataclasses.fields(ours)} if dataclasses.is_dataclass(ours) else ()
    for name in dir(theirs):
        if name.startswith("_") or name in fields:
            continue
        if not hasattr(ours, name):
            yield f"{label}.{name} is missing"
        elif callable(member := getattr(theirs, name)) and not hasattr(tuple, name):
            yield from compare_calls(f"{label}.{name}", member, getattr(ours, name))


def compare(name, theirs, ours):
    if inspect.isclass(theirs):
        return list(compare_classes(name, theirs, ours))
    return list(compare_calls(name, theirs, ours)) if inspect.isroutine(theirs) else []


@pytest.mark.parametrize(("suffix", "name"), list(public_names()))
def test_cupola_has_it(suffix, name):
    theirs = getattr(importlib.import_module(f"cuda.core{suffix}"), name)
    assert compare(name, theirs, getattr(importlib.import_module(f"cupola{suffix}"), name)) == []


def test_the_comparison_sees_differences():
    class Theirs:
        def kept(self, a, b=1, *, c): ...
        def dropped(self): ...

    class Ours:
        def kept(self, b=2, a=0, *, d): ...

    assert compare("K", Theirs, Ours) == [
        "K.dropped is missing",
        "K.kept: takes a in another place",
        "K.kept: takes b in another place",
        "K.kept: takes no c",
    ]
