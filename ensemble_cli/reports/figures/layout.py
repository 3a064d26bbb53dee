"""The final layout of a figure that is about to be saved.

Matplotlib measures every tick label in both passes of its constrained layout, and again to place the axis
label in each drawing. In a grid of panels that takes longer than the drawing itself.
"""

from typing import override

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator
from matplotlib.transforms import Bbox, ScaledTranslation

# A figure with fewer axes is quick to lay out, and may have long, rotated labels that need both passes.
_MIN_GRID_AXES = 4
# In axes coordinates.
_SIDE_CENTRES = {"bottom": (0.5, 0), "top": (0.5, 1), "left": (0, 0.5), "right": (1, 0.5)}


class _Margins(Artist):
    """An invisible artist that reserves the space which `bbox` now takes outside `axes`."""

    def __init__(self, axes: Axes, bbox: Bbox) -> None:
        super().__init__()
        self._axes_bbox = axes.bbox
        self._margins = Bbox.union([bbox, axes.bbox]).get_points() - axes.bbox.get_points()
        self.set_clip_on(False)

    @override
    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        return Bbox(self._axes_bbox.get_points() + self._margins)


def freeze_layout(figure: Figure, dpi: float) -> None:
    """Lay out `figure` at `dpi` for the last time. With a layout engine, each `savefig` would draw twice."""
    if not (layout_engine := figure.get_layout_engine()):
        return
    figure.set_dpi(dpi)
    renderer = FigureCanvasAgg(figure).get_renderer()  # the PNG reuses its cache of text sizes
    if len(figure.axes) >= _MIN_GRID_AXES:
        for axes in figure.axes:
            axes.spines[:].set_in_layout(False)  # they measure the ticks too
            for axis in filter(_has_size_independent_ticks, (axes.xaxis, axes.yaxis)):
                _freeze_axis(axes, axis, renderer)
    layout_engine.execute(figure)
    figure.set_layout_engine(None)


def _has_size_independent_ticks(axis: Axis) -> bool:
    """Return whether the layout, which resizes `axis`, leaves its ticks as they are."""
    locator = axis.get_major_locator()
    is_automatic_log = isinstance(locator, LogLocator) and locator.numticks == "auto"
    return not (is_automatic_log or isinstance(locator, AutoLocator))


def _freeze_axis(axes: Axes, axis: Axis, renderer: RendererBase) -> None:
    """Measure `axis` once, and keep its margins and its label at that distance from `axes`."""
    if not axis.get_label_text():
        axis.set_label_coords(0, 0)
        axis.label.set_visible(False)
    if not (bbox := axis.get_tightbbox(renderer, for_layout_only=True)):
        return
    axes.add_artist(_Margins(axes, bbox))
    axis.set_in_layout(False)
    if axis.label.get_visible():
        anchor = _SIDE_CENTRES[axis.get_label_position()]
        position = axis.label.get_transform().transform(axis.label.get_position())
        x_inches, y_inches = (position - axes.transAxes.transform(anchor)) / axes.figure.dpi
        offset = ScaledTranslation(x_inches, y_inches, axes.figure.dpi_scale_trans)
        axis.set_label_coords(*anchor, transform=axes.transAxes + offset)
