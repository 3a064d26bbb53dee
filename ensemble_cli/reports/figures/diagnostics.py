"""Convergence curves and sorted co-association matrices, from the diagnostics of the first repeat."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.tuning import TunedMethod, TunedResults
from ensemble_cli.experiments.store.diagnostics import (
    Curve,
    RunDiagnostics,
    SimilaritySample,
    read_diagnostics,
)
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.reports.figures.heat_map import add_colour_bar, draw_heat_map
from ensemble_cli.reports.figures.plot import Plot, finalize_plot, format_label, format_labels
from ensemble_cli.reports.figures.style import ACCENT_COLOUR, create_panel_grid
from ensemble_cli.reports.formatting import format_dataset_names, format_method_names

# A curve of positive values with a larger ratio of its extremes gets a logarithmic axis.
_MAX_LINEAR_RATIO = 100
# A curve with at most this many points has markers, without which a single point would be invisible.
_MAX_MARKED_POINTS = 25
# Fewer colours than the default 256 make the vector graphics smaller, and the eye distinguishes no more.
_N_COLOURS = 32
# The `matrix` column of the CSV.
_UNWEIGHTED = "coassociation"
_LEARNED = "similarity"


class _Panel(NamedTuple):
    """One matrix of a co-association figure."""

    method_index: int
    kind: str  # `_UNWEIGHTED` or `_LEARNED`
    values: Floats
    sample: SimilaritySample


def iter_diagnostic_plots(results: TunedResults) -> Iterator[Plot]:
    """Yield a convergence plot for each method with a curve, then the matrices of each dataset."""
    if not results.diagnostics_names:
        return
    matrix = ScoreMatrix(results, results.metrics[0])
    curves: dict[int, dict[int, Curve]] = defaultdict(dict)
    samples: dict[int, dict[int, SimilaritySample]] = defaultdict(dict)
    for dataset_index, method_index in np.ndindex(matrix.mean.shape):
        curve, sample = _read_cell_diagnostics(matrix, dataset_index, method_index)
        if curve:
            curves[method_index][dataset_index] = curve
        if sample:
            samples[dataset_index][method_index] = sample
    for method_index in sorted(curves):
        yield plot_convergence(matrix, method_index, curves[method_index])
    for dataset_index, samples_by_method in samples.items():
        yield plot_coassociation(matrix, dataset_index, samples_by_method)


def _read_cell_diagnostics(matrix: ScoreMatrix, dataset_index: int, method_index: int) -> RunDiagnostics:
    """Return the diagnostics of one cell. For a tuned method, they are those of its selected setting."""
    dataset = matrix.datasets[dataset_index]
    method = matrix.methods[method_index]
    setting = method.selected[dataset] if isinstance(method, TunedMethod) else method
    name = matrix.results.diagnostics_names.get((dataset, setting.label, matrix.ensemble_size))
    return read_diagnostics(matrix.results.directory, name)


def plot_convergence(matrix: ScoreMatrix, method_index: int, curves: dict[int, Curve]) -> Plot:
    """Plot one method's `curves`, which are by dataset index, with a panel for each."""
    dataset_names = format_dataset_names(matrix)
    method_name = format_method_names(matrix)[method_index]
    quantity = next(iter(curves.values())).quantity
    titles = [format_label(matrix, dataset_names[index]) for index in curves]
    figure, panels = create_panel_grid(titles, "Iteration", format_label(matrix, quantity))
    figure.suptitle(f"Convergence of {format_label(matrix, method_name)}", size=9)
    for axes, curve in zip(panels, curves.values(), strict=True):
        _draw_curve(axes, curve)

    rows = [
        (method_index, matrix.datasets[dataset_index], curve.quantity, iteration, value)
        for dataset_index, curve in curves.items()
        for iteration, value in zip(curve.iterations.tolist(), curve.values.tolist(), strict=True)
    ]
    caption = f"{quantity} of {method_name} by iteration, in the first repeat."
    name = f"convergence_{matrix.method_labels[method_index]}"
    columns = ["dataset", "quantity", "iteration", "value"]
    return finalize_plot(figure, matrix, name, caption, columns, rows, shows_metric=False)


def _draw_curve(axes: Axes, curve: Curve) -> None:
    """Draw one convergence curve, with few enough ticks for a small panel."""
    marker = "o" if np.isfinite(curve.values).sum() <= _MAX_MARKED_POINTS else ""
    axes.plot(curve.iterations, curve.values, color=ACCENT_COLOUR, linewidth=1.1, marker=marker, markersize=2)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if 0 < _MAX_LINEAR_RATIO * np.nanmin(curve.values) < np.nanmax(curve.values):
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(numticks=4), minor_locator=NullLocator())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    # An offset or a common exponent would collide with the title, so each tick has its whole value.
    axes.yaxis.set_major_formatter("{x:z.12g}")
    axes.grid(axis="y")


def plot_coassociation(matrix: ScoreMatrix, dataset_index: int, samples: dict[int, SimilaritySample]) -> Plot:
    """Plot one dataset's co-association matrix beside the `samples`, which are by method index."""
    dataset_name = format_dataset_names(matrix)[dataset_index]
    method_names = format_method_names(matrix)
    panels = _arrange_panels(samples)
    has_several_ensembles = sum(panel.kind == _UNWEIGHTED for panel in panels) > 1
    names = []
    for panel in panels:
        name = method_names[panel.method_index]
        if panel.kind == _UNWEIGHTED:
            name = f"Input of {name}" if has_several_ensembles else "Co-association"
        names.append(name)
    value_ranges = [_find_value_range(panel.values) for panel in panels]
    figure, all_axes = create_panel_grid(format_labels(matrix, names), "", "", is_square=True)
    figure.suptitle(format_label(matrix, dataset_name), size=9)
    scale = ScalarMappable(Normalize(0, 1), matplotlib.colormaps["Blues"].resampled(_N_COLOURS))
    for axes, panel, (minimum, maximum) in zip(all_axes, panels, value_ranges, strict=True):
        draw_heat_map(axes, (panel.values - minimum) / (maximum - minimum), scale)
        _outline_classes(axes, panel.sample.classes)
        axes.set_xlabel(f"{minimum:.3g} to {maximum:.3g}", size=7)
        axes.invert_yaxis()
        axes.spines[:].set(visible=True, linewidth=0.4)
    add_colour_bar(figure, all_axes, scale, "Fraction of the range")

    n_sampled = len(panels[0].values)
    n_rows = matrix.results.datasets[dataset_index].n_rows
    objects = f"all {n_rows}" if n_sampled == n_rows else f"a stratified sample of {n_sampled} of {n_rows:,}"
    caption = (
        f"Similarity matrices on {dataset_name} in the first repeat, for {objects} rows, sorted by "
        "ground-truth class (outlined). Each is scaled to the range below it, which ignores the diagonal."
    )
    rows = [
        (panel.method_index, panel.kind, row, class_index, *_round_for_csv(values))
        for panel in panels
        for row, class_index, values in zip(
            panel.sample.rows, panel.sample.classes, panel.values, strict=True
        )
    ]
    columns = ["matrix", "row", "class", *map(str, range(n_sampled))]
    name = f"coassociation_{matrix.datasets[dataset_index]}"
    return finalize_plot(figure, matrix, name, caption, columns, rows, shows_metric=False)


def _arrange_panels(samples: dict[int, SimilaritySample]) -> list[_Panel]:
    """Group the methods by their ensemble, and start each group with its co-association matrix."""
    groups: dict[bytes | None, list[_Panel]] = defaultdict(list)
    for method_index, sample in samples.items():
        coassociation = sample.coassociation
        group = groups[None if coassociation is None else coassociation.tobytes()]
        if coassociation is not None and not group:
            group.append(_Panel(method_index, _UNWEIGHTED, coassociation, sample))
        group.append(_Panel(method_index, _LEARNED, sample.similarity, sample))
    return [panel for group in groups.values() for panel in group]


def _find_value_range(values: Floats) -> tuple[float, float]:
    """Return a non-empty range that contains 0 and the off-diagonal `values`."""
    off_diagonal = values[~np.eye(len(values), dtype=bool)]
    minimum, maximum = np.nanmin(off_diagonal, initial=0), np.nanmax(off_diagonal, initial=0)
    return (float(minimum), float(maximum)) if minimum < maximum else (0, 1)


def _outline_classes(axes: Axes, classes: Ints) -> None:
    """Draw a square around the diagonal block of each of the sorted `classes`."""
    boundaries = np.flatnonzero(np.diff(classes, prepend=-1, append=-1)) - 0.5
    staircase = np.repeat(boundaries, 2)
    axes.plot(
        staircase[1:], staircase[:-1], staircase[:-1], staircase[1:], color=ACCENT_COLOUR, linewidth=0.5
    )


def _round_for_csv(values: Floats) -> list[float]:
    """Round to the three significant digits that are stored."""
    return [float(f"{value:.3g}") for value in values.tolist()]
