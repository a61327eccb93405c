"""How `make docs` builds the manual into a site."""

import inspect
import re
import sys
from pathlib import Path

import vicinal
from vicinal._api.catalogue import shared_keywords

sys.path.insert(0, str(Path(__file__).parent))

project, version = "Vicinal", vicinal.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "gallery"]
html_theme, html_title = "furo", project
html_show_copyright = html_show_sphinx = html_copy_source = False
myst_heading_anchors = 3
smartquotes = False
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
autodoc_default_options = {"members": True, "inherited-members": "BaseException"}
templates_path, exclude_patterns = ["templates"], ["templates"]

_KEYWORDS = dict(re.findall(r"^:(\w+): (.*(?:\n {4}.*)*)", vicinal.__doc__, re.MULTILINE))


def _add_keywords(app, kind, name, function, options, lines):
    """The package's docstring describes each shared keyword once."""
    if inspect.isfunction(function) and (names := shared_keywords(function)):
        entries = (f"{key}\n    {text}" for key, text in _KEYWORDS.items() if key in names)
        at = lines.index("Returns") if "Returns" in lines else len(lines)
        lines[at:at] = "\n".join(["Keyword Arguments", "-" * 17, *entries, ""]).split("\n")


def setup(app):
    app.connect("autodoc-process-docstring", _add_keywords, priority=400)  # before Napoleon
