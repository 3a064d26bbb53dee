"""Hyperparameter sensitivity of a tuned method: curves for one hyperparameter, and heat maps for two."""

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.tuning import Sensitivity
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.reports.figures.heat_map import add_colour_bar, draw_heat_map
from ensemble_cli.reports.figures.plot import (
    CELL_STATISTICS_COLUMNS,
    Plot,
    compute_standard_errors,
    finalize_plot,
    format_label,
    format_labels,
)
from ensemble_cli.reports.figures.style import (
    ACCENT_COLOUR,
    ERROR_BAND_NOTE,
    PAGE_WIDTH,
    TEXT_COLOUR,
    add_legend,
    count_panel_columns,
    create_figure,
    create_panel_grid,
    draw_error_band,
    get_curve_style,
)
from ensemble_cli.reports.formatting import (
    format_dataset_names,
    format_setting,
    get_display_name,
    get_metric_title,
)

# Fewer colours than the default 256 make the vector colour bar smaller and quicker to draw.
_N_COLOURS = 64
# More tick labels than this would overlap unless rotated.
_MAX_HORIZONTAL_TICKS = 7
# With more rows in a heat map, or more columns across the page, the cells are too small for numbers.
_MAX_ANNOTATED_ROWS = 6
_MAX_ANNOTATED_COLUMNS = 20
# About this many characters of tick labels fit across the page without rotation.
_MAX_TICK_CHARACTERS = 80
# Above this value of its green channel, a colour of viridis is light enough for dark text.
_LIGHT_COLOUR_THRESHOLD = 0.6


def plot_sensitivity(sensitivity: Sensitivity) -> Plot:
    """Plot each dataset and, if there are several, their average. The CSV has every setting of the grid."""
    matrix = sensitivity.matrix
    dataset_names = format_dataset_names(matrix)
    titles = [format_label(matrix, dataset_names[index]) for index in sensitivity.dataset_indices]
    means = list(sensitivity.means)
    if len(titles) > 1:
        titles.append("Average")
        means.append(sensitivity.average)
    if len(sensitivity.axes) == 1:
        standard_errors = _arrange_standard_errors(sensitivity)
        figure = _draw_curves(matrix, means, standard_errors, titles, sensitivity.axes)
        notes = [ERROR_BAND_NOTE] if np.isfinite(standard_errors).any() else []
    else:
        figure = _draw_heat_maps(matrix, means, titles, sensitivity.axes)
        notes = ["The best setting of each panel is outlined."]

    metric_title = get_metric_title(matrix.results, matrix.metric)
    method_name = get_display_name(matrix.results, sensitivity.tuned_label)
    caption = f"{metric_title} of {method_name} by {' and '.join(sensitivity.axes)}"
    caption += f", with {format_setting(sensitivity.fixed_values)}." if sensitivity.fixed_values else "."
    rows = [
        (
            method_index,
            matrix.datasets[dataset_index],
            *matrix.methods[method_index].setting.values(),
            *matrix.get_cell_statistics(dataset_index, method_index),
        )
        for dataset_index in sensitivity.dataset_indices
        for method_index in sensitivity.method_indices
    ]
    hyperparameters = list(matrix.methods[sensitivity.method_indices[0]].setting)
    columns = ["dataset", *hyperparameters, *CELL_STATISTICS_COLUMNS]
    return finalize_plot(
        figure, matrix, f"sensitivity_{sensitivity.tuned_label}", caption, columns, rows, notes=notes
    )


def _arrange_standard_errors(sensitivity: Sensitivity) -> Floats:
    """Return the standard errors of `sensitivity.means`, for one hyperparameter."""
    matrix = sensitivity.matrix
    ((hyperparameter, values),) = sensitivity.axes.items()
    index_by_value = {
        str(matrix.methods[index].setting[hyperparameter]): index for index in sensitivity.method_indices
    }
    method_indices = [index_by_value[value] for value in values]
    return compute_standard_errors(matrix)[sensitivity.dataset_indices][:, method_indices]


def _draw_curves(
    matrix: ScoreMatrix,
    means: list[Floats],
    standard_errors: Floats,
    titles: list[str],
    grid: dict[str, list[str]],
) -> Figure:
    """Draw a curve for each title. The last of several is the average: emphasized, and without a band."""
    ((hyperparameter, values),) = grid.items()
    figure = create_figure(3.5, 2.3 + 0.06 * len(titles))
    axes = figure.subplots()
    for index, curve in enumerate(means):
        style = get_curve_style(index)
        if 0 < index == len(means) - 1:
            style |= {"color": TEXT_COLOUR, "linewidth": 2}
        axes.plot(curve, **style)
    for line, half_widths in zip(axes.lines, standard_errors, strict=False):
        draw_error_band(axes, line, half_widths)
    rotation = 45 if len(values) > _MAX_HORIZONTAL_TICKS else 0
    axes.set_xticks(range(len(values)), format_labels(matrix, values), rotation=rotation)
    metric_title = get_metric_title(matrix.results, matrix.metric)
    axes.set(xlabel=format_label(matrix, hyperparameter), ylabel=format_label(matrix, metric_title))
    axes.grid(axis="y")
    add_legend(figure, axes.lines, titles)
    return figure


def _draw_heat_maps(
    matrix: ScoreMatrix, means: list[Floats], titles: list[str], grid: dict[str, list[str]]
) -> Figure:
    """Draw a heat map for each title, on one colour scale. The best cell of each is outlined."""
    y_name, x_name = grid
    x_labels = format_labels(matrix, grid[x_name])
    y_labels = format_labels(matrix, grid[y_name])
    colormap = matplotlib.colormaps["viridis" if matrix.sign > 0 else "viridis_r"].resampled(_N_COLOURS)
    scale = ScalarMappable(Normalize(float(np.nanmin(means)), float(np.nanmax(means))), colormap)
    n_decimals = 1 if matrix.is_percentage else 2
    figure, panels = create_panel_grid(titles, format_label(matrix, x_name), format_label(matrix, y_name))
    n_page_columns = len(x_labels) * count_panel_columns(len(panels)) * PAGE_WIDTH / figure.get_figwidth()
    is_annotated = len(y_labels) <= _MAX_ANNOTATED_ROWS and n_page_columns <= _MAX_ANNOTATED_COLUMNS
    rotation = 90 if n_page_columns * (1 + max(map(len, x_labels))) > _MAX_TICK_CHARACTERS else 0
    # The colour bar widens an empty range of `scale`, so it precedes the cells.
    add_colour_bar(
        figure, panels, scale, format_label(matrix, get_metric_title(matrix.results, matrix.metric))
    )
    for axes, values in zip(panels, means, strict=True):
        draw_heat_map(axes, values, scale)
        # Datasets differ more than settings do, so the colours alone would hide the best cell.
        if np.isfinite(values).any():
            y, x = np.unravel_index(np.nanargmax(matrix.sign * values), values.shape)
            axes.add_patch(
                Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, color=ACCENT_COLOUR, clip_on=False)
            )
        # All panels have the same grid, so only the outer ones, which name a hyperparameter, list its values.
        for axis, labels, angle in ((axes.xaxis, x_labels, rotation), (axes.yaxis, y_labels, 0)):
            if axis.get_label_text():
                axis.set_tick_params(length=0)
                axis.set_ticks(range(len(labels)), labels, rotation=angle)
            else:
                axis.set_visible(False)
        axes.spines[:].set_visible(False)
        if not is_annotated:
            continue
        for y, x in np.argwhere(np.isfinite(values)):
            green = colormap(scale.norm(values[y, x]))[1]
            colour = TEXT_COLOUR if green > _LIGHT_COLOUR_THRESHOLD else "white"
            axes.text(
                x,
                y,
                f"{values[y, x]:z.{n_decimals}f}",
                ha="center",
                va="center",
                size=6,
                color=colour,
                in_layout=False,
            )
    return figure
