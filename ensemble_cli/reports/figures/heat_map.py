"""Heat maps and their colour bar as vector graphics."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from ensemble_cli.numerics.arrays import Floats, Ints

# The cells without a value. Neither colour map has this colour.
_MISSING_COLOUR = "#d9d9d9"
# In inches.
_COLOUR_BAR_THICKNESS = 0.12
# The fraction of the panels' height that the colour bar spans.
_COLOUR_BAR_LENGTH = 0.8


def draw_heat_map(axes: Axes, values: Floats, scale: ScalarMappable) -> None:
    """Draw `values[y, x]` as a unit square around (x, y), in the colours of `scale`.

    `imshow` would put a raster into the PDF, and `pcolormesh` is slow for thousands of cells. Here adjacent
    cells of one colour are one rectangle, and all rectangles of one colour are one path.
    """
    n_rows, n_columns = values.shape
    n_colours = scale.cmap.N
    positions = np.nan_to_num(np.ma.getdata(scale.norm(values)))
    colour_indices = np.where(
        np.isnan(values), -1, (positions * n_colours).clip(0, n_colours - 1).astype(int)
    )

    rectangles, rectangle_colours = _find_rectangles(colour_indices)
    used_colours = np.unique(rectangle_colours[rectangle_colours >= 0])
    paths = [
        Path.make_compound_path_from_polys(rectangles[rectangle_colours == index]) for index in used_colours
    ]
    cells = PathCollection(paths, facecolors=scale.cmap(used_colours), linewidths=0, antialiaseds=False)
    axes.add_collection(cells, autolim=False)
    cells.set_in_layout(False)
    axes.set(xlim=(-0.5, n_columns - 0.5), ylim=(-0.5, n_rows - 0.5))
    if np.isnan(values).any():
        axes.set_facecolor(_MISSING_COLOUR)


def _find_rectangles(colour_indices: Ints) -> tuple[Floats, Ints]:
    """Partition the cells into rectangles of one colour. Return their corners, (n, 4, 2), and colours."""
    is_run_start = np.ones(colour_indices.shape, bool)
    is_run_start[:, 1:] = np.diff(colour_indices) != 0
    y, left = np.nonzero(is_run_start)
    right = left + np.diff(np.flatnonzero(is_run_start), append=colour_indices.size)
    runs = np.array([y, left, right, colour_indices[y, left]])
    runs = runs[:, np.lexsort(runs)]
    # A horizontal run extends the previous one if they differ only by one step in y.
    starts = np.flatnonzero([True, *(np.diff(runs).T != [1, 0, 0, 0]).any(axis=1)])
    bottom, left, right, colours = runs[:, starts]
    top = bottom + np.diff(starts, append=len(y))
    corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
    return np.transpose(corners, (2, 0, 1)) - 0.5, colours


def add_colour_bar(figure: Figure, panels: Sequence[Axes], scale: ScalarMappable, label: str) -> None:
    """Add one colour bar to the right of all `panels`."""
    aspect = _COLOUR_BAR_LENGTH * figure.get_figheight() / _COLOUR_BAR_THICKNESS
    colour_bar = figure.colorbar(scale, ax=list(panels), shrink=_COLOUR_BAR_LENGTH, aspect=aspect, pad=0.02)
    colour_bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])
    colour_bar.set_label(label, size=7.5)
    colour_bar.ax.tick_params(labelsize=7)
    if colour_bar.solids:
        # Matplotlib rasterizes it by default. Edges in the face colour close the seams of PDF viewers.
        colour_bar.solids.set(rasterized=False, edgecolor="face")
