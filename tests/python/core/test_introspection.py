"""`inspect.signature`, `help` and an editor's completion, on every public name."""

import enum
import importlib
import inspect
import pydoc
import sys
from pathlib import Path

import pytest

import cupola as cc

MODULES = ["cupola", *(f"cupola.{name}" for name in cc._SUBMODULES if name != "torch")]

pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated:DeprecationWarning")


def public_objects(module):
    """Its names, and the members that Cupola gives its classes."""
    for name in module.__all__:
        value = getattr(module, name)
        yield name, value
        if inspect.isclass(value) and not issubclass(value, enum.Enum):
            for base in value.__mro__:
                if base.__module__.startswith("cupola"):
                    for member in filter(lambda each: not each.startswith("_"), vars(base)):
                        yield f"{name}.{member}", getattr(value, member)


def is_own(value):
    return (getattr(value, "__module__", None) or "").startswith("cupola")


@pytest.mark.parametrize("name", MODULES)
def test_everything_that_can_be_called_has_a_signature_and_help(name):
    lacking = []
    for path, value in public_objects(importlib.import_module(name)):
        if not (callable(value) and is_own(value)):
            continue
        try:
            if not (inspect.isclass(value) and issubclass(value, BaseException)):
                inspect.signature(value)
        except ValueError:
            lacking.append(f"{path}: a signature")
        text = (inspect.getdoc(value) or "").splitlines()
        if not text or text[-1].strip() not in pydoc.plain(pydoc.render_doc(value)):
            lacking.append(f"{path}: help")
    assert lacking == []


def test_a_signature_says_what_the_function_takes(device):
    load = inspect.signature(cc.load)
    assert list(load.parameters) == ["path", "options", "instantiate", "cache"]
    assert load.parameters["cache"].kind is inspect.Parameter.KEYWORD_ONLY
    assert load.parameters["cache"].default is True
    assert list(inspect.signature(cc.Device.allocate).parameters) == ["self", "size", "stream"]
    assert list(inspect.signature(device.allocate).parameters) == ["size", "stream"]
    assert list(inspect.signature(cc.Module).parameters)[:2] == ["source", "options"]


@pytest.mark.parametrize("name", MODULES)
def test_a_shell_and_an_editor_complete_every_name(name, tmp_path, monkeypatch):
    module = importlib.import_module(name)
    assert set(module.__all__) <= set(dir(module))

    jedi = pytest.importorskip("jedi", reason="it stands for an editor")
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path)
    project = jedi.Project(tmp_path, sys_path=[str(Path(cc.__file__).parents[1]), *sys.path])

    def typed(text):
        return jedi.Script(f"import {name}\n{name}.{text}", project=project)

    offered, lacking = {}, []
    for path, _ in public_objects(module):
        owner, dot, member = path.rpartition(".")
        if owner not in offered:
            offered[owner] = {each.name for each in typed(owner + dot).complete()}
        if member not in offered[owner]:
            lacking.append(path)
    assert lacking == []
    if module is cc:
        (call,) = typed("load(").get_signatures()
        assert call.params[0].name == "path"
        assert "A Module of a file" in call.docstring()
