"""Mean ranks as a bar chart and as a critical difference diagram."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ensemble_cli.experiments.analysis.score_matrix import Ranking, ScoreMatrix
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.reports.figures.plot import (
    Plot,
    draw_method_bars,
    finalize_plot,
    format_label,
    format_labels,
)
from ensemble_cli.reports.figures.style import (
    ACCENT_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    PAGE_WIDTH,
    TEXT_COLOUR,
    create_figure,
    measure_text_width,
)
from ensemble_cli.reports.formatting import describe_friedman_test, format_matrix_title, format_method_names
from ensemble_cli.text import format_count

# The vertical distance between the bars of two groups, in lines of text.
_GROUP_SPACING = 0.5
# With more methods, the lines from the rank axis to their labels are too close to follow.
_MAX_TWO_SIDED_METHODS = 16
# In inches: one rank on the axis, which has room for a tick label of two digits.
_RANK_WIDTH = 0.26
# In inches: the padding of the figure, and the overhang of the lines beyond the axis.
_MARGIN_WIDTH = 0.3
# In inches: room for the title.
_MIN_WIDTH = 4.2
# In the diagram with a row per method, the distance between two bars as a fraction of the rank axis.
_GROUP_FRACTION = 0.02
# The same for all bars together, at most.
_MAX_GROUPS_FRACTION = 0.6


def plot_mean_ranks(matrix: ScoreMatrix, ranking: Ranking) -> Plot:
    """Plot a bar for the mean rank of each method, best first."""
    figure, axes, bars = draw_method_bars(matrix, ranking.order, ranking.mean_ranks)
    axes.bar_label(bars, fmt="%.2f", padding=3, size=8)
    axes.set(xlim=(0, 1.15 * ranking.friedman.mean_ranks.max()), xlabel="Mean rank (1 is best)")
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    title = format_label(matrix, format_matrix_title(matrix))
    axes.set_title(f"{title}: Friedman ranks on {format_count(ranking.friedman.n_datasets, 'dataset')}")
    caption = describe_friedman_test(ranking.friedman, matrix.alpha)
    rows = [(index, ranking.mean_ranks[index]) for index in ranking.order]
    return finalize_plot(figure, matrix, "ranks", caption, ["mean_rank"], rows)


def plot_critical_difference(matrix: ScoreMatrix, ranking: Ranking) -> Plot:
    """Plot the critical difference diagram of Demšar (2006), or a row per method if that would not fit."""
    friedman = ranking.friedman
    groups = [matrix.ranked_indices[group] for group in friedman.find_nonsignificant_groups(matrix.alpha)]
    critical_difference = friedman.compute_critical_difference(matrix.alpha)
    labels = format_labels(matrix, format_method_names(matrix))

    if width := _find_two_sided_width([labels[index] for index in ranking.order]):
        figure = _draw_two_sided_diagram(matrix, ranking, groups, labels, width)
    else:
        figure = _draw_row_diagram(matrix, ranking, groups, labels)
    title = format_label(matrix, format_matrix_title(matrix))
    figure.suptitle(f"{title}: mean rank, critical difference {critical_difference:.2f}", size=9)

    rows = []
    for index in ranking.order:
        group_numbers = [str(number) for number, group in enumerate(groups, 1) if index in group]
        rows.append((index, ranking.mean_ranks[index], critical_difference, " ".join(group_numbers)))
    columns = ["mean_rank", "critical_difference", "groups"]
    return finalize_plot(
        figure, matrix, "critical_difference", _describe_groups(matrix, ranking), columns, rows
    )


def _find_two_sided_width(labels: list[str]) -> float | None:
    """Return the width in inches of Demšar's layout for these methods, or None if it would be illegible."""
    n_methods = len(labels)
    if n_methods > _MAX_TWO_SIDED_METHODS:
        return None
    label_width = max(measure_text_width(f"{label}  {n_methods:.2f} ") for label in labels)
    width = max(_MIN_WIDTH, 2 * label_width + _RANK_WIDTH * n_methods + _MARGIN_WIDTH)
    return width if width <= PAGE_WIDTH else None


def _draw_two_sided_diagram(
    matrix: ScoreMatrix, ranking: Ranking, groups: Sequence[Ints], labels: list[str], width: float
) -> Figure:
    """Draw Demšar's layout. The x axis is the mean rank, and the y axis counts lines of text below it."""
    n_methods = len(ranking.order)
    # The better half of the methods is labelled on the left, below the bars of the groups.
    n_left = (n_methods + 1) // 2
    first_label_y = 1.3 + _GROUP_SPACING * len(groups)
    n_lines = first_label_y + n_left
    left_x = 1 - 0.03 * n_methods
    right_x = n_methods + 0.03 * n_methods
    figure = create_figure(width, 0.9 + 0.17 * n_lines)
    axes = figure.subplots()

    for position, index in enumerate(ranking.order):
        is_left = position < n_left
        _draw_method_label(
            axes,
            labels[index],
            ranking.mean_ranks[index],
            x=left_x if is_left else right_x,
            y=first_label_y + (position if is_left else n_methods - 1 - position),
            is_left=is_left,
            is_reference=index == matrix.reference_index,
        )
    # The overhang keeps the bar of a group of equal ranks visible.
    overhang = 0.003 * n_methods
    for group_index, group in enumerate(groups):
        ends = ranking.mean_ranks[group[0]] - overhang, ranking.mean_ranks[group[-1]] + overhang
        y = 0.7 + _GROUP_SPACING * group_index
        axes.plot(ends, [y, y], color=TEXT_COLOUR, linewidth=3, solid_capstyle="round", gid="group")
    axes.set(xlim=(left_x, right_x), ylim=(n_lines - 0.4, 0), yticks=[])
    _draw_rank_axis(axes, range(1, n_methods + 1), n_methods)
    return figure


def _draw_row_diagram(
    matrix: ScoreMatrix, ranking: Ranking, groups: Sequence[Ints], labels: list[str]
) -> Figure:
    """Draw a row for each method with a dot at its mean rank, and on the right a bar along each group."""
    n_methods = len(ranking.order)
    figure = create_figure(PAGE_WIDTH, 0.7 + 0.15 * n_methods)
    axes = figure.subplots()
    mean_ranks = ranking.mean_ranks[ranking.order]
    colours = [ACCENT_COLOUR if index == matrix.reference_index else TEXT_COLOUR for index in ranking.order]
    axes.hlines(range(n_methods), 1, n_methods, color=GRID_COLOUR, linewidth=0.8, zorder=0)
    axes.scatter(mean_ranks, range(n_methods), s=14, c=colours, clip_on=False)
    for y, (index, colour) in enumerate(zip(ranking.order, colours, strict=True)):
        # A figure space is as wide as a digit, which aligns the names.
        mean_rank = f"{ranking.mean_ranks[index]:.2f}".rjust(len(f"{n_methods:.2f}"), "\N{FIGURE SPACE}")
        text = f"{labels[index]}  {mean_rank}  "
        axes.text(1, y, text, ha="right", va="center", size=8, color=colour)

    bar_spacing = (n_methods - 1) * min(_GROUP_FRACTION, _MAX_GROUPS_FRACTION / max(len(groups), 1))
    for number, group in enumerate(groups, 1):
        positions = np.flatnonzero(np.isin(ranking.order, group))
        x = n_methods + number * bar_spacing
        axes.plot(
            [x, x], positions[[0, -1]], color=TEXT_COLOUR, linewidth=2, solid_capstyle="round", gid="group"
        )
    axes.set(xlim=(1, n_methods + (len(groups) + 1) * bar_spacing), ylim=(n_methods - 0.5, -1), yticks=[])
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10], integer=True).tick_values(1, n_methods)
    _draw_rank_axis(axes, [1, *(tick for tick in ticks if 1 < tick <= n_methods)], n_methods)
    axes.grid(axis="x")
    return figure


def _draw_method_label(
    axes: Axes, label: str, mean_rank: float, *, x: float, y: float, is_left: bool, is_reference: bool
) -> None:
    """Write a method's label and mean rank at (x, y), with a line to its position on the rank axis."""
    line_colour = ACCENT_COLOUR if is_reference else MUTED_COLOUR
    axes.plot([mean_rank, mean_rank, x], [0, y, y], color=line_colour, linewidth=0.9, clip_on=False)
    axes.text(
        x,
        y,
        f"{label}  {mean_rank:.2f} " if is_left else f" {mean_rank:.2f}  {label}",
        ha="right" if is_left else "left",
        va="center",
        color=ACCENT_COLOUR if is_reference else TEXT_COLOUR,
    )


def _draw_rank_axis(axes: Axes, ticks: Sequence[float], n_methods: int) -> None:
    """Draw an axis from 1 to `n_methods` along the top."""
    axes.set_xticks(ticks)
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, bounds=(1, n_methods), color=TEXT_COLOUR)


def _describe_groups(matrix: ScoreMatrix, ranking: Ranking) -> str:
    """Return the caption of the critical difference diagram."""
    if not ranking.friedman.is_significant(matrix.alpha):
        return f"The Friedman test is not significant at alpha = {matrix.alpha:g}, so all methods are joined."
    return (
        "A thick bar joins methods that are not significantly different by the Nemenyi post-hoc test "
        f"(alpha = {matrix.alpha:g}, {format_count(ranking.friedman.n_datasets, 'dataset')}). This test of "
        "all pairs is more conservative than Holm's test against one control method."
    )
