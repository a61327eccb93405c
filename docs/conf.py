"""How `make docs` builds the manual into a site."""

import sys
from pathlib import Path

import vicinal

sys.path.insert(0, str(Path(__file__).parent))

project, version = "Vicinal", vicinal.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "gallery"]
html_theme, html_title = "furo", project
html_show_copyright = html_show_sphinx = html_copy_source = False
myst_heading_anchors = 3
smartquotes = False
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
