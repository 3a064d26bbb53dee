"""Sphinx configuration for `make docs`.

The source directory is the repository root, so relative links work in the repository and on the site.
"""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

from ensemble_cli import __version__

project = "ensemble"
release = __version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "data/README.md",
    "docs/*",
    "results/pinned/*/tables.md",
    "tests/reference/README.md",
]
exclude_patterns = [".*", "build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # it would turn the "--" of an option into a dash

default_role = "literal"  # docstrings put parameter names in single backticks
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the numpydoc sections give the types
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"ensemble {release}"
html_math_renderer = "mathml"
html_extra_path = ["site/index.html"]
html_copy_source = False
html_show_copyright = False


def render_inline_math(translator: HTML5Translator, node: nodes.math) -> None:
    """Write an inline formula as MathML."""
    translator.body.append(tex2mathml(node.astext(), as_block=False))
    raise nodes.SkipNode


def render_block_math(translator: HTML5Translator, node: nodes.math_block) -> None:
    """Write a displayed formula as MathML."""
    translator.body.append(f'<div class="math">{tex2mathml(node.astext(), as_block=True)}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Render formulas at build time: MathJax would need a network, and would not fail on invalid TeX."""
    app.add_html_math_renderer("mathml", (render_inline_math, None), (render_block_math, None))
