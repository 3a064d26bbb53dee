"""An experiment's results as pandas, LaTeX and Matplotlib objects."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ensemble_cli.api.front import build_keyword_front, to_name_list
from ensemble_cli.errors import InputError, translate_errors
from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.sweeps import compute_metric_scores
from ensemble_cli.experiments.analysis.tuning import TunedMethod, TunedResults
from ensemble_cli.experiments.analysis.view import select_experiments, select_metrics, validate_names
from ensemble_cli.experiments.store.stored_labels import StoredLabels
from ensemble_cli.metrics.friedman import FriedmanTest
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.validation import validate_choice, validate_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FRONT = build_keyword_front(["metric", "dataset", "method", "repeat", "only"])


class Experiment:
    """The results of an experiment, as ``ensemble table`` and ``ensemble report`` show them.

    `load_experiment` creates it. A tuned method is one column, with the runs of its selected settings.

    Attributes
    ----------
    name : str
    directory : pathlib.Path
    metrics : list of str
        The config's metrics. Where a metric is expected, "seconds" gives the run time.
    runs : pandas.DataFrame
        One row per run, as from `load_results`: a tuned method has the runs of all its settings.
    """

    def __init__(self, view: TunedResults) -> None:
        self.name: str = view.name
        self.directory: Path = view.directory
        self.metrics: list[str] = list(view.metrics)
        self.runs: pd.DataFrame = view.all_settings.all_runs.reset_index(drop=True)
        self._view = view
        self._labels = StoredLabels(view.directory)

    def __repr__(self) -> str:
        methods = [method.label for method in self._view.methods]
        datasets = [dataset.name for dataset in self._view.datasets]
        return f"<Experiment {self.name!r}: {methods=}, {datasets=}, metrics={self.metrics}>"

    def get_scores(self, metric: str | None = None, statistic: str = "mean") -> pd.DataFrame:
        """Return the table of scores, unrounded.

        Parameters
        ----------
        metric : str, optional
            By default, the config's first.
        statistic : {"mean", "std", "best"}, default "mean"
            The mean, the sample standard deviation or the best score over the repeats.

        Returns
        -------
        scores : pandas.DataFrame of shape (n_datasets, n_methods)
            Indexed by the names in the config. A cell without a scored run is NaN.
        """
        matrix = self._compute_matrix(metric)
        values = {"mean": matrix.mean, "std": matrix.std, "best": matrix.best}
        return pd.DataFrame(
            values[validate_choice("statistic", statistic, values)],
            index=pd.Index(matrix.datasets, name="dataset"),
            columns=pd.Index(matrix.method_labels, name="method"),
        )

    def get_ranks(self, metric: str | None = None) -> pd.Series:
        """Return each method's mean rank over the datasets on which all methods have a score.

        Parameters
        ----------
        metric : str, optional
            By default, the config's first.

        Returns
        -------
        mean_ranks : pandas.Series
            Indexed by method, best first: 1 is the best rank. ``base`` and methods without any score are
            not ranked.
        """
        matrix = self._compute_matrix(metric)
        if not matrix.is_complete.any():
            raise InputError(
                f"no dataset has a score of {matrix.metric} for every method, so none is ranked."
            )
        scores = matrix.sign * matrix.mean[matrix.is_complete][:, matrix.ranked_indices]
        labels = pd.Index(matrix.method_labels, name="method")[matrix.ranked_indices]
        mean_ranks = pd.Series(FriedmanTest.from_scores(scores).mean_ranks, labels, name="mean_rank")
        return mean_ranks.sort_values(kind="stable")

    def get_labels(self, dataset: str, method: str, repeat: int = 0) -> Labels:
        """Return the partition that one run found.

        Parameters
        ----------
        dataset : str
            A row of `get_scores`.
        method : str
            A column of `get_scores`, or one setting of a tuned method as it is named in `runs`.
        repeat : int, default 0
            Numbered from 0.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            In the row order of the dataset's array or file, or of `load_dataset`.

        Raises
        ------
        InputError
            If the run failed or was not made, or the results are pinned and so have no labels.
        """
        view = self._view
        methods = {info.label: info for info in [*view.all_settings.methods, *view.methods]}
        with translate_errors(_FRONT):
            validate_names(view, "dataset", [dataset], [info.name for info in view.datasets], noun="dataset")
            validate_names(view, "method", [method], methods)
            repeat = validate_integer("repeat", repeat, 0, view.repeats - 1)
        info = methods[method]
        if not info.is_ranked:
            raise InputError(f"{method} is the mean over the base clusterings, and has no labels.")
        label = info.selected[dataset].label if isinstance(info, TunedMethod) else method
        return self._labels.read_labels(dataset, label, view.ensemble_sizes[-1], repeat)

    def to_latex(
        self,
        metric: str | Sequence[str] | None = None,
        *,
        only: str | Sequence[str] = (),
        transpose: bool = False,
        caption: str | None = None,
        label: str | None = None,
        fragment: bool = False,
    ) -> str:
        r"""Return what ``ensemble table --format latex`` prints with the options of these names.

        Parameters
        ----------
        metric : str or sequence of str, optional
            By default, every metric and the run time.
        only : str or sequence of str, optional
            Only tables of these kinds: "datasets", "scores", "best", "ranks", "sweeps" or "settings".
        transpose : bool, default False
            A row for each method, and a column for each dataset.
        caption : str, optional
            The title of the first table.
        label : str, optional
            Replaces the experiment's name in LaTeX labels.
        fragment : bool, default False
            Only the tables, for ``\input``, instead of a whole document.

        Returns
        -------
        latex : str
        """
        from ensemble_cli.reports.tables.documents import Layout, render_tables
        from ensemble_cli.reports.tables.table import TableKind

        with translate_errors(_FRONT):
            kinds = [validate_choice("only", kind, map(str, TableKind)) for kind in to_name_list(only)]
            layout = Layout(only=kinds, transpose=transpose, caption=caption, label=label, fragment=fragment)
            return render_tables(self._view, "latex", to_name_list(metric), layout=layout)

    def get_figures(self, metric: str | Sequence[str] | None = None) -> dict[str, Figure]:
        """Draw the figures of ``ensemble report``, without pyplot.

        Parameters
        ----------
        metric : str or sequence of str, optional
            By default, every metric, the run time and the methods' diagnostics.

        Returns
        -------
        figures : dict of str to matplotlib.figure.Figure
            New objects, by the stems of the report's files, such as "critical_difference_nmi".
        """
        from ensemble_cli.reports.figures.detached import detach_figures
        from ensemble_cli.reports.figures.diagnostics import iter_diagnostic_plots
        from ensemble_cli.reports.figures.selection import iter_plots

        view, metrics = self._view, to_name_list(metric)
        with translate_errors(_FRONT):
            select_experiments([view], metrics)
        plots = [
            iter_plots(view, compute_metric_scores(view, name)) for name in select_metrics(view, metrics)
        ]
        if not metrics:
            plots.append(iter_diagnostic_plots(view))
        return detach_figures(chain.from_iterable(plots))

    def _compute_matrix(self, metric: str | None) -> ScoreMatrix:
        """Compute the scores of `metric`, or of the first metric, at the largest ensemble size."""
        metric = self._view.metrics[0] if metric is None else metric
        with translate_errors(_FRONT):
            select_experiments([self._view], [metric])
        return ScoreMatrix(self._view, metric)
