"""Sphinx's settings for the manual. `make docs` builds it, without a network."""

import sys
from pathlib import Path

import kernelnb

sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project = "kernelnb"
release = kernelnb.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
extensions += ["manual_pages", "manual_reference", "manual_gallery"]

default_role = "literal"  # single backticks mean code in docstrings, as they do in Markdown
smartquotes_action = "D"  # dashes only: the quotes in docstrings are Python's
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give each type in words
autosummary_generate = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]  # a list, like the parameters
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"kernelnb {release}"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
