"""Which of Cupola's modules each of ``cuda.core``'s stands for."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from cupola.compat._behaviour import follow_cuda_core, follow_system

API_VERSION = "1.3.1"

_ROOT = "cuda.core"
_UTILITIES = f"{_ROOT}._utils.cuda_utils"
# Programs also import public classes from the private modules that define them.
_HOMES = (
    "cupola",
    "cupola.utils",
    "cupola.graph",
    "cupola.typing",
    "cupola.texture",
    "cupola._core",
)


def _same_module(name: str) -> str | None:
    if name == _UTILITIES:
        return "cupola.compat._cuda_utils"
    return None if name == _ROOT or "._" in name else "cupola" + name.removeprefix(_ROOT)


class _Front(ModuleType):
    """The top module, or a private one: it has Cupola's names, but a version of its own."""

    __version__ = API_VERSION
    __file__ = os.path.join(os.path.dirname(__file__), "path", "cuda", "core", "__init__.py")

    def __getattr__(self, name: str) -> object:
        if name == "system":
            follow_system()
        if self.__name__ == _ROOT:
            homes: Sequence[str] = _HOMES[:1]
        else:
            homes = ("cupola.system",) if ".system." in self.__name__ else _HOMES
        wanted = "StridedLayout" if name == "_StridedLayout" else name
        if wanted == "__all__" or not wanted.startswith("_"):
            for home in map(import_module, homes):
                if hasattr(home, wanted):
                    return vars(self).setdefault(name, getattr(home, wanted))
        raise AttributeError(f"Cupola, which stands in for {self.__name__}, has no {name!r}")

    def __dir__(self) -> list[str]:
        return dir(import_module("cupola"))


class AliasFinder:
    """An import hook that answers for ``cuda.core`` and its submodules."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _ROOT and not name.startswith(f"{_ROOT}."):
            return None
        if (same := _same_module(name)) and not find_spec(same):
            # The other finders would load NVIDIA's, or one of Cupola's a second time.
            raise ModuleNotFoundError(f"No module named {name!r} in Cupola", name=name)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Front(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        follow_cuda_core()
        if module.__name__.startswith(f"{_ROOT}.system"):
            follow_system()
        if same := _same_module(module.__name__):
            sys.modules[module.__name__] = import_module(same)
