"""The rules of docs/architecture.md on who may include whom."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
STACK = ["core", "api", "device", "memory", "array", "code", "launch", "graph", "tuning", "texture"]
ALLOWED = {folder: STACK[: index + 1] for index, folder in enumerate(STACK)}
ALLOWED |= {"system": ["core", "api", "system"], "checkpoint": [*STACK, "system", "checkpoint"]}


def includes(folder):
    files = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".cpp", ".hpp", ".h")]
    assert files
    pattern = re.compile(r'^#include [<"](.*)[>"]', re.MULTILINE)
    return [(path, name) for path in files for name in pattern.findall(path.read_text())]


@pytest.mark.parametrize(
    "folder", sorted({path.relative_to(ROOT).parts[1] for path in ROOT.glob("src/*/**/*.?pp")})
)
def test_a_folder_includes_only_those_below_it(folder):
    forbidden = tuple(f"{other}/" for other in ALLOWED if other not in ALLOWED[folder])
    # NVML's table throws its errors, whose public headers sit with the rest of that API.
    errors = ("cupola/system/error.hpp", "cupola/system/statuses.def")
    found = includes(f"src/{folder}")
    if folder != "api":  # The function tables have no public headers.
        found += includes(f"include/cupola/{folder}")
    found = [entry for entry in found if entry[1] not in errors]
    assert [
        entry for entry in found if entry[1].removeprefix("cupola/").startswith(forbidden)
    ] == []
    assert [entry for entry in found if "Python.h" in entry[1] or "nanobind" in entry[1]] == []


def test_public_headers_include_only_the_standard_library():
    foreign = [(path, name) for path, name in includes("include") if "." in name or "/" in name]
    assert [entry for entry in foreign if not entry[1].startswith("cupola/")] == []


def test_the_simulator_shares_no_code_with_the_library():
    for path, name in includes("sim"):
        assert not name.startswith("cupola/") and "src/" not in name, path
