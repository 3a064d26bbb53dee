"""A score or the run time along a sweep, with a panel for each dataset and a curve for each method."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.sweeps import Sweep
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.reports.figures.plot import (
    CELL_STATISTICS_COLUMNS,
    Plot,
    compute_standard_errors,
    finalize_plot,
    format_label,
    format_labels,
)
from ensemble_cli.reports.figures.style import (
    ERROR_BAND_NOTE,
    MUTED_COLOUR,
    TEXT_COLOUR,
    add_legend,
    create_panel_grid,
    draw_error_band,
    get_curve_style,
)
from ensemble_cli.reports.formatting import (
    SWEEP_AXIS_TITLES,
    format_dataset_names,
    format_method_names,
    get_metric_title,
)

# The start of the file names, by sweep axis.
_FIGURE_NAMES = {"ensemble_size": "sizes", "random": "robustness", "rows": "rows"}
# A panel has room for this many tick labels, one at each value of the sweep.
_MAX_EXPLICIT_TICKS = 4
# Times within this ratio span too few powers of ten, and also get ticks at 2 and 5 times a power.
_NARROW_TIME_RATIO = 30


def plot_sweep(sweep: Sweep) -> Plot:
    """Plot the mean scores against the values of `sweep`."""
    matrix = sweep.matrices[0]
    values = np.array(sweep.values)
    means = sweep.means
    standard_errors = np.array(list(map(compute_standard_errors, sweep.matrices)))
    dataset_indices = np.flatnonzero(np.isfinite(means).any(axis=(0, 2)))
    axis_title = SWEEP_AXIS_TITLES[sweep.axis]
    metric_title = get_metric_title(matrix.results, matrix.metric)
    method_labels = format_labels(matrix, format_method_names(matrix))
    dataset_names = format_dataset_names(matrix)
    titles = [format_label(matrix, dataset_names[index]) for index in dataset_indices]
    figure, panels = create_panel_grid(titles, axis_title, format_label(matrix, metric_title), method_labels)

    rows = []
    for axes, dataset_index in zip(panels, dataset_indices, strict=True):
        point_indices = np.flatnonzero(np.isfinite(means[:, dataset_index]).any(axis=1))
        for method_index in range(len(matrix.methods)):
            curve = means[point_indices, dataset_index, method_index]
            (line,) = axes.plot(values[point_indices], curve, **_get_method_style(matrix, method_index))
            draw_error_band(axes, line, standard_errors[point_indices, dataset_index, method_index])
            for point_index in point_indices:
                statistics = sweep.matrices[point_index].get_cell_statistics(dataset_index, method_index)
                rows.append((method_index, matrix.datasets[dataset_index], values[point_index], *statistics))
        if sweep.axis == "rows":
            _set_log_row_axis(axes, values[point_indices])
            if matrix.is_time:
                _set_log_time_axis(axes, means[:, dataset_index])
        elif len(values) <= _MAX_EXPLICIT_TICKS:
            axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.grid(axis="y")
    add_legend(figure, panels[-1].lines, method_labels)

    caption = f"{metric_title} by {axis_title.lower()}: means of up to {matrix.results.repeats} runs."
    notes = [ERROR_BAND_NOTE] if np.isfinite(standard_errors).any() else []
    columns = ["dataset", sweep.axis, *CELL_STATISTICS_COLUMNS]
    return finalize_plot(figure, matrix, _FIGURE_NAMES[sweep.axis], caption, columns, rows, notes=notes)


def _get_method_style(matrix: ScoreMatrix, method_index: int) -> dict[str, Any]:
    """Return the style of a curve: thick for the reference, and dashed for the mean base clustering."""
    style = get_curve_style(method_index)
    if method_index == matrix.reference_index:
        return style | {"color": TEXT_COLOUR, "linewidth": 1.8, "zorder": 3}
    if not matrix.is_ranked[method_index]:
        return style | {"color": MUTED_COLOUR, "marker": "", "linestyle": "--"}
    return style


def _set_log_row_axis(axes: Axes, row_counts: np.ndarray) -> None:
    """Make the x axis logarithmic, with labels at the first and the last of `row_counts`."""
    end_counts = row_counts[[0, -1]]
    axes.set_xscale("log")
    axes.set_xticks(end_counts, [f"{count:,}" for count in end_counts])
    axes.xaxis.set_minor_formatter(NullFormatter())


def _set_log_time_axis(axes: Axes, times: Floats) -> None:
    """Make the y axis logarithmic, with plain numbers as labels."""
    is_narrow = np.nanmax(times) < _NARROW_TIME_RATIO * np.nanmin(times)
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
