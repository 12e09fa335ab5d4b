"""Builds the manual in BUILD/site, given BUILD. A warning or a broken link fails it.

The pages are written to be read in the repository, so they are copied and adapted for Sphinx.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import cpp_reference
import python_reference
from sphinx.cmd.build import build_main

import cupola

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# "*" takes the pages that no section names.
SECTIONS = {
    "Start": ["docs/tutorial", "docs/migrating", "docs/building"],
    "Kernels": ["docs/modules", "docs/launching", "docs/code", "docs/tuning"],
    "Topics": ["docs/memory", "docs/arrays", "docs/graphs", "docs/pytorch", "*"],
    "With no GPU": ["docs/simulator", "docs/simulator-ptx", "docs/testing"],
    "Reference": ["python/index", "cpp", "commands", "docs/performance", "CHANGELOG"],
    "Development": ["CONTRIBUTING", "docs/architecture", "docs/formats"],
}
LANGUAGES = {".py": "python", ".cu": "cuda", ".yml": "yaml", ".txt": "text", "": "text"}


def write(path: Path, *lines: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", "utf-8")


def contents(pages: list[str], *options: str) -> str:
    return "\n".join(["```{toctree}", *options, *pages, "```"])


def copy_page(page: Path, source: Path) -> str:
    """Return its text. Each source file that it links to gets a page, and each picture a copy."""

    def relink(match: re.Match[str]) -> str:
        target = (page.parent / match[1]).resolve()
        if not target.is_file() or not target.is_relative_to(ROOT):
            return match[0]  # Code, a web address, or a broken link for Sphinx to report.
        name = target.relative_to(ROOT)
        if target.suffix == ".md":
            return match[0].replace("README.md", "index.md")
        if target.suffix in (".svg", ".png"):
            shutil.copy(target, source / name)
            return match[0]
        fence = f"````{LANGUAGES.get(target.suffix, 'cpp')}"
        listing = (fence, target.read_text("utf-8"), "````")
        write(source / f"{name}.md", "---\norphan: true\n---", f"# `{name}`", *listing)
        return f"{match[0]}.md"

    return re.sub(r"\]\(([^)#\s]+)", relink, page.read_text("utf-8"))


def copy_pages(source: Path) -> None:
    (source / "docs").mkdir(parents=True)
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    texts = {str(page.relative_to(ROOT).with_suffix("")): copy_page(page, source) for page in pages}
    front = [texts.pop("README")]
    others = sorted(set(texts).difference(*SECTIONS.values()))
    for caption, names in SECTIONS.items():
        listed = [page for name in names for page in (others if name == "*" else [name])]
        front.append(contents(listed, ":hidden:", f":caption: {caption}"))
    write(source / "index.md", *front)
    for name, text in texts.items():
        write(source / f"{name}.md", text)


def describe_command(words: list[str]) -> list[str]:
    """Return the help of a command and of all below it."""
    program = Path(cupola.__file__).parent / "bin/cupola"
    text = subprocess.check_output(["cupola", *words, "--help"], executable=program, text=True)
    title = f"{'#' * (len(words) + 1)} {' '.join(words) or 'Command line'}"
    below = re.findall(r"^  (\S+)", text.lower().partition("subcommands:")[2], re.MULTILINE)
    sections = (line for word in below for line in describe_command([*words, word]))
    return [title, "```text", text.strip(), "```", *sections]


def write_references(source: Path, site: Path) -> None:
    modules = python_reference.pages()
    write(source / "python/index.md", "# Python", contents(list(modules), ":maxdepth: 1"))
    for name, lines in modules.items():
        write(source / f"python/{name}.rst", *lines)
    cpp_reference.build(ROOT / "include", source / ".doxygen", site)
    redirect = '<meta http-equiv="refresh" content="0; url=cpp/index.html">'
    write(source / "cpp.md", "# C++", f'{redirect}<a href="cpp/index.html">The C++ reference</a>')
    write(source / "commands.md", *describe_command([]))


def main(site: Path) -> int:
    source = site.with_name(f"{site.name}-source")
    for folder in (site, source):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    copy_pages(source)
    write_references(source, site)
    options = [
        "--quiet",
        "--fail-on-warning",
        f"--conf-dir={HERE}",
        f"--doctree-dir={source}/.cache",
    ]
    return build_main([*options, str(source), str(site)])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve() / "site"))
