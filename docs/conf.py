"""The manual's site. In the repository's root: sphinx-build -W -c docs . site

The root is the source, so that a link to the results or the changelog is the same in both places.
"""

import sys
from pathlib import Path

import recbench

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "recbench"
release = recbench.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generated"]

root_doc = "docs/index"
include_patterns = ["docs/**.md", "CHANGELOG.md", "CONTRIBUTING.md", "results/README.md"]
exclude_patterns = [".*"]

myst_heading_anchors = 3
myst_enable_extensions = ["deflist"]
highlight_language = "text"
smartquotes = False  # quotes and dashes in a description are what the user types

default_role = "literal"
autodoc_default_options = {"members": True, "exclude-members": "model_config, of, as_saved"}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False

html_theme = "furo"
html_extra_path = ["index.html"]
html_copy_source = html_show_copyright = False
