"""How Sphinx builds the manual. Run `scripts/docs`.

The pages are plain Markdown, so that a repository browser shows them too. Only `index.md` and `reference/` hold
directives. Nothing here needs the network, at build time or in the reader's browser.
"""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

# Document this checkout, even where another one is installed.
sys.path.insert(0, str(Path(__file__).parents[1]))

project = "tasep_torch"
release = installed_version("tasep-torch")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False

myst_heading_anchors = 3  # so that a link to `page.md#heading` works as in a repository browser
highlight_language = "text"  # of the indented blocks, which are formulas
smartquotes = False  # it would turn the two hyphens of a command's option into a dash

default_role = "code"  # single backticks in a docstring
napoleon_numpy_docstring = False
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes, which say more than the unions of array types
add_module_names = True
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 88
