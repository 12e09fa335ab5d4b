"""The manual's code runs, its links lead somewhere, and every public name is documented."""

import enum
import importlib.util
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import checkpoint_jobs
import cupola as cc
from helpers import CUPOLA, cupola

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SUBMODULES = [name for name in dir(cc) if inspect.ismodule(getattr(cc, name))]

# The first block of each language there defines the names that the other pages use.
FIRST_LAUNCH = ROOT / "docs/launching.md"
TUTORIAL = ROOT / "docs/tutorial.md"
SAXPY = re.search(r'source = """(.*?)"""', FIRST_LAUNCH.read_text(), re.DOTALL)[1]
SCALE = "template <class T> __global__ void scale(T* x, T by) { x[threadIdx.x] *= by; }"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.stem
    )


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def start_child(tmp_path, monkeypatch):
    yield from checkpoint_jobs.children(tmp_path, monkeypatch)


def script_of(page, language):
    """Return the page's blocks, and before them the first launch if they continue from it."""
    start = [] if page in (FIRST_LAUNCH, TUTORIAL) else blocks(FIRST_LAUNCH, language)[:1]
    return [*start, *blocks(page, language)]


def save_sources(page, folder):
    """A block of CUDA that starts with its file's name is that file."""
    for block in blocks(README, "cuda") + blocks(page, "cuda"):
        if name := re.match(r"// (\w+\.cu)\b", block):
            (folder / name[1]).write_text(block)


def first_that_needs_a_gpu(code):
    uses = (re.search("torch|cupy", re.sub("#.*", "", block)) for block in code)
    return next((index for index, found in enumerate(uses) if found), len(code))


def run_python(code, folder):
    (folder / "page.py").write_text("\n".join(code))
    return run(sys.executable, "-Xfaulthandler", "page.py", cwd=folder)


@pages_with("python")
def test_the_python_and_the_commands_run(device, tmp_path, start_child, page):
    """The blocks check themselves with assert. This runs those before PyTorch's or CuPy's."""
    code = script_of(page, "python")
    if page.stem == "checkpoint":
        code = [f"pids = [{start_child().pid}]", *code]
    save_sources(page, tmp_path)
    run_python(code[: first_that_needs_a_gpu(code)], tmp_path)

    (tmp_path / "saxpy.cu").write_text(SAXPY)
    (tmp_path / "scale.cu").write_text(SCALE)
    for name in ("x.npy", "y.npy"):
        np.save(tmp_path / name, np.ones(1000, np.float32))
    for line in "".join(blocks(page, "sh")).splitlines():
        if re.match(r"cupola (run|tune|compile|inspect|graph run|graph profile) (?!FILE)", line):
            cupola(*shlex.split(line, comments=True)[1:], cwd=tmp_path)


@pytest.mark.hardware("PyTorch and CuPy do not run on the simulator")
@pytest.mark.parametrize(
    ("name", "library"), [("tutorial", "torch"), ("pytorch", "torch"), ("migrating", "cupy")]
)
def test_the_python_runs_with_other_libraries(device, tmp_path, name, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    page = ROOT / f"docs/{name}.md"
    save_sources(page, tmp_path)
    run_python(script_of(page, "python"), tmp_path)


@pytest.mark.simulator("it finds the race")
def test_the_tutorial_shows_what_its_mistakes_print(device, tmp_path):
    mistake, race = (" ".join(block.split()) for block in blocks(TUTORIAL, "text"))
    code = blocks(TUTORIAL, "python")
    save_sources(TUTORIAL, tmp_path)
    assert mistake in run_python(code[:2], tmp_path)

    source = tmp_path / "rmsnorm.cu"
    source.write_text(re.sub(r".*Step 4 removes.*\n", "", source.read_text()))
    with pytest.raises(AssertionError) as failure:
        run_python(code[:1], tmp_path)
    assert race in " ".join(str(failure.value).split())


@pages_with("cpp")
def test_the_cxx_runs(device, tmp_path, page):
    first, *rest = script_of(page, "cpp")
    scopes = [first, "".join(rest)]
    save_sources(page, tmp_path)
    lines = "{\n".join(scopes).splitlines()
    program = [
        *(f"#include <{name}>" for name in ("iostream", "cupola/system.hpp")),
        *(line for line in lines if line.startswith("#")),
        f'const char* source = R"({SAXPY})";',
        "const std::size_t n = 1000;",
        "const std::vector<float> host_x(n, 1), host_y(n, 1);",
        "int main() {",
        *(line for line in lines if not line.startswith("#")),
        "return result.back() != 3;" + "}" * len(scopes),
    ]
    (tmp_path / "page.cpp").write_text("\n".join(program))
    library = CUPOLA.resolve().parent.parent / "lib"
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lcupola"]
    run(os.environ.get("CXX", "g++"), "-std=c++20", "page.cpp", *flags, "-o", "page", cwd=tmp_path)
    run(tmp_path / "page", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], target
    assert page.parent == ROOT or f"(docs/{page.name})" in README.read_text()


def lacks_a_docstring(thing):
    native = getattr(thing, "fget", thing)
    if hasattr(native, "__nb_signature__"):
        return not any(text for _, text, _ in native.__nb_signature__)
    can_have_one = isinstance(thing, type | property) or inspect.isroutine(thing)
    return can_have_one and not thing.__doc__


@pytest.mark.parametrize("name", ["", *(f".{name}" for name in SUBMODULES)])
def test_every_public_name_has_a_docstring(name):
    module = importlib.import_module(f"cupola{name}")
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    things = {n: getattr(module, n) for n in getattr(module, "__all__", own) if n[0] != "_"}
    for label, kind in list(things.items()):
        if inspect.isclass(kind) and not issubclass(kind, enum.Enum):
            things |= {f"{label}.{n}": v for n, v in vars(kind).items() if n[0] != "_"}
    assert [label for label, thing in things.items() if lacks_a_docstring(thing)] == []
