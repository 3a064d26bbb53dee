"""Bar charts of mean scores: a few methods against the base clusterings, and all methods on one dataset."""

import numpy as np

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.reports.figures.plot import (
    CELL_STATISTICS_COLUMNS,
    Plot,
    draw_method_bars,
    finalize_plot,
    format_label,
)
from ensemble_cli.reports.figures.style import ACCENT_COLOUR, MUTED_COLOUR, TEXT_COLOUR, create_figure
from ensemble_cli.reports.formatting import format_dataset_names, format_matrix_title, format_method_names

_CSV_COLUMNS = ["dataset", "ensemble_size", *CELL_STATISTICS_COLUMNS]
# For the reference and up to two baselines.
_BAR_COLOURS = [ACCENT_COLOUR, "#e9a77c", "#3b6ea5"]
# The fraction of the distance between two datasets that the bars of one take up.
_BAR_GROUP_WIDTH = 0.8
_ERROR_BAR_CAPTION = "means, with error bars of one sample standard deviation."


def plot_against_base_clusterings(matrix: ScoreMatrix, method_indices: list[int]) -> Plot:
    """Plot a group of bars for each dataset: up to three methods, and the mean base clustering."""
    dataset_indices = np.flatnonzero(matrix.n_scores[:, method_indices].any(axis=1))
    n_datasets = len(dataset_indices)
    title = format_matrix_title(matrix)
    method_names = format_method_names(matrix)
    dataset_names = format_dataset_names(matrix)

    figure = create_figure(min(13, max(6, 1.5 + 0.8 * n_datasets)), 4)
    axes = figure.subplots()
    bar_width = _BAR_GROUP_WIDTH / len(method_indices)
    legend_labels = []
    for position, method_index in enumerate(method_indices):
        if matrix.is_ranked[method_index]:
            colour = _BAR_COLOURS[position]
            legend_labels.append(format_label(matrix, method_names[method_index]))
        else:
            colour = MUTED_COLOUR
            legend_labels.append("mean base clustering")
        x = np.arange(n_datasets) + (position + 0.5) * bar_width - _BAR_GROUP_WIDTH / 2
        axes.bar(x, matrix.mean[dataset_indices, method_index], bar_width, color=colour)
        axes.vlines(
            x, *_get_error_bars(matrix, dataset_indices, method_index), color=TEXT_COLOUR, linewidth=0.7
        )
    tick_labels = [format_label(matrix, dataset_names[index]) for index in dataset_indices]
    axes.set_xticks(range(n_datasets), tick_labels, rotation=35, ha="right", rotation_mode="anchor")
    axes.set(ylabel=format_label(matrix, title), xlim=(-0.6, n_datasets - 0.4))
    axes.grid(axis="y")
    handles = [bars[0] for bars in axes.containers]
    figure.legend(handles, legend_labels, loc="outside upper center", ncols=len(method_indices))

    rows = [
        _build_csv_row(matrix, dataset_index, method_index)
        for dataset_index in dataset_indices
        for method_index in method_indices
    ]
    caption = f"{title} of {', '.join(legend_labels)}: {_ERROR_BAR_CAPTION}"
    return finalize_plot(figure, matrix, "versus_base", caption, _CSV_COLUMNS, rows)


def plot_dataset_scores(matrix: ScoreMatrix, dataset_index: int, name: str) -> Plot:
    """Plot every method that has a score on one dataset, best first. `name` starts the file names."""
    order = np.argsort(-matrix.sign * matrix.mean[dataset_index], kind="stable")
    method_indices = order[matrix.n_scores[dataset_index, order] > 0]
    title = format_matrix_title(matrix)
    dataset_name = format_dataset_names(matrix)[dataset_index]

    figure, axes, _ = draw_method_bars(matrix, method_indices, matrix.mean[dataset_index])
    lower, upper = _get_error_bars(matrix, dataset_index, method_indices)
    axes.hlines(range(len(method_indices)), lower, upper, color=TEXT_COLOUR, linewidth=0.7)
    axes.set(xlabel=format_label(matrix, title), title=format_label(matrix, dataset_name))
    axes.grid(axis="x")

    rows = [_build_csv_row(matrix, dataset_index, method_index) for method_index in method_indices]
    caption = f"{title} on {dataset_name}: {_ERROR_BAR_CAPTION}"
    return finalize_plot(figure, matrix, name, caption, _CSV_COLUMNS, rows)


def _get_error_bars(
    matrix: ScoreMatrix, dataset_indices: Ints | int, method_indices: Ints | int
) -> tuple[Floats, Floats]:
    """Return mean - std and mean + std of the selected cells."""
    mean = matrix.mean[dataset_indices, method_indices]
    std = matrix.std[dataset_indices, method_indices]
    return mean - std, mean + std


def _build_csv_row(matrix: ScoreMatrix, dataset_index: int | np.integer, method_index: int) -> tuple:
    statistics = matrix.get_cell_statistics(dataset_index, method_index)
    return method_index, matrix.datasets[dataset_index], matrix.ensemble_size, *statistics
