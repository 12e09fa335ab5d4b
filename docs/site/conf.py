"""Sphinx's settings, and how it reads Cupola's docstrings."""

from typing import Any

from python_reference import as_rst

import cupola

project = "Cupola"
release = cupola.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_copybutton"]

myst_heading_anchors = 3
default_role = "literal"
highlight_language = "none"
smartquotes = False  # It would turn --flag into a dash.

autodoc_preserve_defaults = True
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Cupola {release}"
html_show_copyright = False
html_copy_source = False


def convert(app: Any, what: str, name: str, thing: object, options: Any, lines: list[str]) -> None:
    lines[:] = as_rst(lines)


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", convert)
