"""Figures that a caller shows, edits and saves outside the report's style context."""

import io
from collections.abc import Iterable
from functools import partial

from matplotlib.figure import Figure

from ensemble_cli.reports.figures.plot import Plot
from ensemble_cli.reports.figures.style import use_figure_style


def detach_figures(plots: Iterable[Plot]) -> dict[str, Figure]:
    """Consume the lazy `plots` in the report's style, and return their figures by name."""
    with use_figure_style():
        figures = {plot.name: plot.figure for plot in plots}
        for figure in figures.values():
            figure.draw_without_rendering()  # creates the ticks, which take their style when first drawn
            # Jupyter shows a figure only once pyplot has been used, unless the figure has this hook.
            vars(figure)["_repr_png_"] = partial(_encode_png, figure)
    return figures


def _encode_png(figure: Figure) -> bytes:
    """Render `figure` in its current state."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
