"""Runs Doxygen on the public headers."""

import re
import subprocess
from pathlib import Path

_TABLE = re.compile(r"^#include <(cupola/.*\.def)>$", re.MULTILINE)
# A row, and the sentence among its columns that explains it.
_ROW = re.compile(
    r'^[A-Z]+\((?:.|\n )*?"((?:[^"\\\n]|\\.)* (?:[^"\\\n]|\\.)*\.)"[,)]', re.MULTILINE
)


def _explained(table: Path) -> str:
    def explain(row: re.Match[str]) -> str:
        return "/// " + re.sub(r"([<>#@\\])", r"\\\1", row[1]) + "\n" + row[0]

    return _ROW.sub(explain, table.read_text("utf-8"))


def build(include: Path, work: Path, site: Path) -> None:
    """Many members are rows of .def tables. Doxygen sees them only if they are pasted in."""
    for header in include.rglob("*.hpp"):
        copy = work / "include" / header.relative_to(include)
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = _TABLE.sub(lambda table: _explained(include / table[1]), header.read_text("utf-8"))
        copy.write_text(text, "utf-8")
    here = Path(__file__).resolve().parent
    settings = (
        f'@INCLUDE = "{here}/Doxyfile"\nINPUT += "{here}/cpp.dox"\nHTML_OUTPUT = "{site}/cpp"\n'
    )
    subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=work, check=True)
