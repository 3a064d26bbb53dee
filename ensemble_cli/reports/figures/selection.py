"""The selection of the figures that an experiment's report shows."""

from collections.abc import Iterator

import numpy as np

from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.sweeps import MetricScores
from ensemble_cli.experiments.analysis.tuning import TunedResults, compute_sensitivity, select_tuned_settings
from ensemble_cli.experiments.store.results import Results
from ensemble_cli.reports.figures.diagnostics import iter_diagnostic_plots
from ensemble_cli.reports.figures.plot import Plot, RenderedFigure, render_figure
from ensemble_cli.reports.figures.ranks import plot_critical_difference, plot_mean_ranks
from ensemble_cli.reports.figures.scores import plot_against_base_clusterings, plot_dataset_scores
from ensemble_cli.reports.figures.sensitivity import plot_sensitivity
from ensemble_cli.reports.figures.style import use_file_style
from ensemble_cli.reports.figures.sweep_curves import plot_sweep

# The methods to which a weighted consensus function reduces without its weights.
_UNWEIGHTED_BASELINES = ["spectral", "eac"]
# The FCESQP paper shows this dataset in a figure of its own (Fig. 4).
_SEPARATE_DATASET = "yeast"


def render_metric_figures(results: TunedResults, scores: MetricScores) -> list[RenderedFigure]:
    """Draw and render all figures of one metric."""
    with use_file_style():
        return list(map(render_figure, iter_plots(results, scores)))


def render_diagnostic_figures(results: Results) -> list[RenderedFigure]:
    """Draw and render the convergence curves and the co-association matrices, if any are stored."""
    with use_file_style():
        return list(map(render_figure, iter_diagnostic_plots(select_tuned_settings(results))))


def iter_plots(results: TunedResults, scores: MetricScores) -> Iterator[Plot]:
    """Yield the plots of one metric. All but the sweep of sizes show the largest ensemble size."""
    yield from (plot_sweep(sweep) for sweep in scores.sweeps if np.isfinite(sweep.means).any())
    matrix = scores.matrices[-1]
    if matrix.ranking:
        yield plot_critical_difference(matrix, matrix.ranking)
        yield plot_mean_ranks(matrix, matrix.ranking)
    if matrix.is_time or not matrix.n_scores.any():
        return

    if tuned_labels := [method.tuned_label for method in results.methods if method.tuned_label]:
        settings_matrix = ScoreMatrix(results.all_settings, matrix.metric)
        for label in tuned_labels:
            if sensitivity := compute_sensitivity(settings_matrix, label):
                yield plot_sensitivity(sensitivity)
    if matrix.n_scores[:, ~matrix.is_ranked].any():
        yield plot_against_base_clusterings(matrix, _select_compared_methods(matrix))
    for dataset_index in np.flatnonzero(matrix.n_scores.any(axis=1)).tolist():
        if matrix.datasets[dataset_index] == _SEPARATE_DATASET:
            yield plot_dataset_scores(matrix, dataset_index, _SEPARATE_DATASET)
        elif len(matrix.datasets) == 1:
            yield plot_dataset_scores(matrix, dataset_index, "scores")


def _select_compared_methods(matrix: ScoreMatrix) -> list[int]:
    """Return the reference (or the first method), the unweighted baselines and the mean base clustering."""
    labels = matrix.method_labels
    baseline_indices = [labels.index(label) for label in _UNWEIGHTED_BASELINES if label in labels]
    return list(dict.fromkeys([matrix.reference_index or 0, *baseline_indices, len(labels) - 1]))
