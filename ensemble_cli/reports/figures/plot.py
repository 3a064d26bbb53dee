"""A figure with its caption and data: safe labels, footnotes, and rendering to PNG, PDF and CSV."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.outputs import sanitize_file_stem
from ensemble_cli.reports.escaping import escape_control_characters, format_code_point, format_csv
from ensemble_cli.reports.figures.font import FONT_FAMILY
from ensemble_cli.reports.figures.layout import freeze_layout
from ensemble_cli.reports.figures.style import ACCENT_COLOUR, MUTED_COLOUR, create_figure
from ensemble_cli.reports.formatting import build_marker_notes, format_method_names, get_headings
from ensemble_cli.text import truncate_text

# The CSV columns for the fields of `CellStatistics`.
CELL_STATISTICS_COLUMNS = ["runs", "mean", "sd"]
# A longer label would leave too little room for the axes. The CSV has the whole name.
_MAX_LABEL_LENGTH = 36
# Slightly above the 130 pixels per inch at which the HTML report shows a figure.
_DPI = 150
# In inches, for each line.
_FOOTNOTE_HEIGHT = 0.13


@dataclass(frozen=True)
class Plot:
    """A Matplotlib figure and the numbers that it shows."""

    figure: Figure
    name: str  # the stem of its files
    caption: str
    columns: list[str]
    rows: list[tuple[object, ...]]


@dataclass(frozen=True)
class RenderedFigure:
    """The files of a `Plot`."""

    name: str
    caption: str
    width: float  # inches
    files: dict[str, bytes]  # by suffix


def finalize_plot(
    figure: Figure,
    matrix: ScoreMatrix,
    name: str,
    caption: str,
    columns: list[str],
    rows: Sequence[tuple],
    *,
    shows_metric: bool = True,
    notes: Sequence[str] = (),
) -> Plot:
    """Add the footnotes to `figure`, enable mathematics in the user's headings, and attach the data.

    Each of `rows` starts with a method's index in `matrix`, and `columns` names its other values. With
    `shows_metric`, the file names end in the metric. `notes` precede those that explain the methods' markers.
    """
    methods = [matrix.methods[row[0]] for row in rows]
    if footnotes := [*notes, *build_marker_notes(methods)]:
        figure.supxlabel("\n".join(footnotes), x=0.01, ha="left", size=7)
        figure.set_figheight(figure.get_figheight() + _FOOTNOTE_HEIGHT * len(footnotes))
    if formulas := _find_heading_formulas(matrix):
        for text in figure.findobj(Text):
            text.set_parse_math(_has_only_known_formulas(text.get_text(), formulas))
    return Plot(
        figure=figure,
        name=sanitize_file_stem(f"{name}_{matrix.metric}" if shows_metric else name),
        caption=caption,
        columns=["method", "reconstructed", *columns],
        rows=[
            (method.label, bool(method.reconstruction), *row[1:])
            for method, row in zip(methods, rows, strict=True)
        ],
    )


def render_figure(plot: Plot) -> RenderedFigure:
    """Render `plot` as PNG, PDF and CSV. Equal plots give equal bytes."""
    freeze_layout(plot.figure, _DPI)
    files = {suffix: _encode_figure(plot.figure, suffix) for suffix in ("png", "pdf")}
    files["csv"] = format_csv([plot.columns, *plot.rows]).encode()
    return RenderedFigure(plot.name, plot.caption, plot.figure.get_figwidth(), files)


def format_label(matrix: ScoreMatrix, text: str) -> str:
    """Make a user's text fit a figure, with code points for the characters that the font lacks.

    A long text loses its middle, because the variants of a method and its markers are at the end.
    """
    label = "".join(
        character if ord(character) in _load_font_code_points() else format_code_point(character)
        for character in escape_control_characters(text)
    )
    if len(label) <= _MAX_LABEL_LENGTH or any(formula in label for formula in _find_heading_formulas(matrix)):
        return label
    half_length = _MAX_LABEL_LENGTH // 2
    return truncate_text(label, half_length, ellipsis="…") + label[-half_length:]


def format_labels(matrix: ScoreMatrix, texts: Sequence[str]) -> list[str]:
    """Apply `format_label` to each of `texts`."""
    return [format_label(matrix, text) for text in texts]


def compute_standard_errors(matrix: ScoreMatrix) -> Floats:
    """Return the standard error of each of `matrix.mean`. It is NaN with fewer than two scores."""
    return matrix.std / np.sqrt(matrix.n_scores)


def draw_method_bars(
    matrix: ScoreMatrix, method_indices: Ints, values: Floats
) -> tuple[Figure, Axes, BarContainer]:
    """Draw a horizontal bar for each of `method_indices`, from the top. `values` has shape (n_methods,)."""
    n_bars = len(method_indices)
    labels = format_labels(matrix, format_method_names(matrix))
    colours = [ACCENT_COLOUR if index == matrix.reference_index else MUTED_COLOUR for index in method_indices]
    figure = create_figure(6, 1.1 + 0.21 * n_bars)
    axes = figure.subplots()
    bars = axes.barh(range(n_bars), values[method_indices], color=colours)
    axes.set_yticks(range(n_bars), [labels[index] for index in method_indices])
    axes.set_ylim(n_bars - 0.4, -0.6)
    return figure, axes, bars


def _encode_figure(figure: Figure, format: str) -> bytes:
    """Save `figure` as "png" or "pdf", without a timestamp."""
    buffer = io.BytesIO()
    metadata = {"CreationDate": None} if format == "pdf" else None
    figure.savefig(buffer, format=format, dpi=_DPI, metadata=metadata)
    return buffer.getvalue()


@cache
def _load_font_code_points() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FONT_FAMILY)).get_charmap())


def _find_heading_formulas(matrix: ScoreMatrix) -> list[str]:
    """Return each `$...$` in the user's headings that Matplotlib can typeset. Others are shown verbatim."""
    return [
        formula
        for heading in get_headings(matrix.results).values()
        for formula in re.findall(r"\$[^$]+\$", heading)
        if _is_valid_mathtext(formula)
    ]


@cache
def _is_valid_mathtext(formula: str) -> bool:
    try:
        MathTextParser("path").parse(formula)
    except ValueError:
        return False
    return True


def _has_only_known_formulas(text: str, formulas: list[str]) -> bool:
    """Return whether `text` has a dollar sign, and has none outside `formulas`."""
    return "$" in text and "$" not in re.sub("|".join(map(re.escape, formulas)), "", text)
