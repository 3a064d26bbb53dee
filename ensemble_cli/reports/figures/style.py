"""The style and the layouts that all figures share. Nothing here needs a display."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.reports.figures.font import FONT_FAMILY, register_subset_font

# In inches, across both columns of a paper, so that the type is not scaled there.
PAGE_WIDTH = 7.1
# Text and emphasized lines. This colour and the accent match those of page.css.
TEXT_COLOUR = "#1c2430"
# Axes, baselines and the mean base clustering.
MUTED_COLOUR = "#8792a2"
# Grid lines.
GRID_COLOUR = "#e6e9ee"
# The reference method.
ACCENT_COLOUR = "#c2410c"
# The footnote of a figure with error bands.
ERROR_BAND_NOTE = "Bands: ± one standard error of the mean over the repeats."

# The ten dark colours of tab20 precede their light variants, so that consecutive curves differ in hue.
_CURVE_COLOURS = [*matplotlib.color_sequences["tab20"][::2], *matplotlib.color_sequences["tab20"][1::2]]
# Their number is coprime with that of the colours, so 140 curves have distinct styles.
_CURVE_MARKERS = "os^vDPX"
_RC_PARAMS = {
    "font.family": FONT_FAMILY,
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.color": TEXT_COLOUR,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # automatic placement measures every tick label again
    "axes.edgecolor": MUTED_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, because publishers reject Type 3 fonts
}


def use_figure_style() -> AbstractContextManager[None]:
    """Return the context in which to draw and save figures. It overrides the user's Matplotlib settings."""
    return style.context(_RC_PARAMS, after_reset=True)


def use_file_style() -> AbstractContextManager[None]:
    """Return the context of `use_figure_style` with a faster font, for figures that are only saved."""
    with use_figure_style():
        families = [register_subset_font(), FONT_FAMILY]
    return style.context(_RC_PARAMS | {"font.family": families}, after_reset=True)


def create_figure(width: float, height: float) -> Figure:
    """Create a figure of this size in inches, without pyplot's global state."""
    return Figure(figsize=(width, height), layout="constrained")


def measure_text_width(text: str) -> float:
    """Return the width in inches of one line of `text` in the default font."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(), ismath=False)[0] / 72


def create_panel_grid(
    titles: list[str],
    x_label: str,
    y_label: str,
    legend_names: Sequence[str] = (),
    *,
    is_square: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a panel for each title, and with space for a legend of `legend_names`.

    With `is_square`, the panels are for matrices: they are square, and have no ticks.
    """
    n_panels = len(titles)
    n_columns = count_panel_columns(n_panels)
    n_rows = math.ceil(n_panels / n_columns)
    width = PAGE_WIDTH if n_columns > 1 else PAGE_WIDTH / 2
    panel_height = min(2, 0.85 * width / n_columns + 0.1)
    if is_square:
        # A title and a label add to the height of each panel, and a colour bar to the width of the figure.
        width = min(width, 0.8 + 1.9 * n_columns)
        panel_height = (width - 0.8) / n_columns + 0.3
    legend_height = 0.17 * math.ceil(len(legend_names) / _count_legend_columns(width, legend_names))
    figure = create_figure(width, 0.4 + n_rows * panel_height + legend_height)
    panels = [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_panels)]
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(title, size=8)
        axes.set_ylabel(y_label if index % n_columns == 0 else "", size=8)
        axes.set_xlabel(x_label if index >= n_panels - n_columns else "", size=7.5)
        if is_square:
            axes.set(box_aspect=1, xticks=[])
            axes.yaxis.set_visible(False)
        else:
            axes.tick_params(labelsize=7)
    return figure, panels


def count_panel_columns(n_panels: int) -> int:
    """Return the number of columns in a grid of `n_panels`."""
    # Five columns save a row for these counts.
    max_columns = 5 if n_panels in (5, 9, 10) or n_panels > 12 else 4
    return math.ceil(n_panels / math.ceil(n_panels / max_columns))


def get_curve_style(index: int) -> dict[str, Any]:
    """Return the keyword arguments of `Axes.plot` for the curve with this index."""
    return {
        "color": _CURVE_COLOURS[index % len(_CURVE_COLOURS)],
        "marker": _CURVE_MARKERS[index % len(_CURVE_MARKERS)],
        "markersize": 2.5,
        "linewidth": 0.9,
    }


def draw_error_band(axes: Axes, line: Line2D, half_widths: Floats) -> None:
    """Shade the y values of `line` ± `half_widths` in its colour, except where either is NaN."""
    x, y = np.transpose(line.get_xydata())
    if np.isfinite(half_widths).any():
        axes.fill_between(x, y - half_widths, y + half_widths, color=line.get_color(), alpha=0.2, linewidth=0)


def add_legend(figure: Figure, lines: Sequence[Any], names: list[str]) -> None:
    """Add a legend above the panels."""
    # The names are passed explicitly, because Matplotlib hides a line whose label starts with an underscore.
    n_columns = _count_legend_columns(figure.get_figwidth(), names)
    figure.legend(lines, names, loc="outside upper center", ncols=n_columns, fontsize=7.5, columnspacing=1)


def _count_legend_columns(width: float, names: Sequence[str]) -> int:
    """Estimate how many legend entries fit side by side in `width` inches."""
    entry_width = 0.42 + 0.06 * max(map(len, names), default=0)
    return max(1, int(width / entry_width))
