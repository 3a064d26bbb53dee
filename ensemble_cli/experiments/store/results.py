"""The contents of a results directory in memory: all that tables, figures and checks need."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

# The leading columns of `Results.runs` and of `ensemble export`.
RUN_COLUMNS = ["dataset", "method", "ensemble_size", "repeat", "status", "seconds"]
# The axis title of each sweep, by its column.
SWEEPS = {"ensemble_size": "Ensemble size", "random": "Fraction of random members", "rows": "Rows"}


@dataclass(frozen=True)
class PoolInfo:
    """The description of a file of precomputed base clusterings."""

    file: str  # as written in the config
    n_members: int
    checksum: str  # of the labels in the dataset's row order, independent of their names and file format
    file_checksum: str  # SHA-256 of the file


@dataclass(frozen=True)
class DatasetInfo:
    """The description of a dataset. An unavailable one has only `name` and `unavailable_reason`."""

    name: str
    n_rows: int | None = None
    n_features: int | None = None  # 0 if there is only a pool with its ground truth
    n_classes: int | None = None
    checksum: str | None = None
    unavailable_reason: str | None = None
    notes: list[str] = field(default_factory=list)  # what the reader imputed, excluded or reordered
    pool: PoolInfo | None = None


@dataclass(frozen=True)
class MethodInfo:
    """The description of a method with one setting of its hyperparameters.

    Attributes
    ----------
    label : str
        Unique in the experiment; the `method` column of the runs.
    name : str
        The registered name.
    parameters : dict
        The hyperparameter values.
    reconstruction : str or None
        What we reconstructed because the authors do not specify it. It is shown wherever the method is.
    is_ranked : bool
        False for the mean base clustering, which takes no part in ranks and significance tests.
    tuned_label : str or None
        The label that all settings of one tuned method share.
    setting : dict
        The values of the tuned hyperparameters.
    per_dataset : dict
        Overrides of `parameters`, by dataset.
    ensemble_overrides : dict
        The generation options in which its ensemble differs from the shared one.
    is_command : bool
        Whether it is an external program, whose start-up is part of its time.
    """

    label: str
    name: str
    parameters: dict[str, Any]
    reconstruction: str | None = None
    is_ranked: bool = True
    tuned_label: str | None = None
    setting: dict[str, Any] = field(default_factory=dict)
    per_dataset: dict[str, dict[str, Any]] = field(default_factory=dict)
    ensemble_overrides: dict[str, Any] = field(default_factory=dict)
    is_command: bool = False


@dataclass(frozen=True)
class MetricInfo:
    """The description of a user-defined metric."""

    function: str  # as written in the config
    lower_is_better: bool = False


@dataclass(frozen=True)
class SourceFile:
    """A user file in the state in which a run used it."""

    path: str  # relative to the config
    checksum: str
    copy: str | None = None  # relative to the results directory; code is copied, data is not


@dataclass(frozen=True)
class Results:
    """The runs that belong to the current settings of a results directory.

    Attributes
    ----------
    runs : pandas.DataFrame
        One row per run on all rows and without random members: `RUN_COLUMNS`, one column per metric,
        `flags` (a dict from a flag's name to its message) and `error`. `status` is "ok" or "failed".
        A score is NaN if the run failed or the metric is undefined for its labels.
    sweep_runs : pandas.DataFrame or None
        The other runs, with the additional columns `random` and `rows`.
    reference : str or None
        The `label` or `tuned_label` of the method with which the others are compared.
    sources : dict
        The user files behind each method (by `tuned_label` or `label`) and each user-defined metric.
    diagnostics_names : dict
        The argument of `read_diagnostics` by (dataset, method label, ensemble size), for the runs with one.
    """

    directory: Path
    name: str
    config: dict[str, Any]
    provenance: dict[str, Any]
    datasets: list[DatasetInfo]
    methods: list[MethodInfo]
    ensemble_sizes: list[int]
    repeats: int
    metrics: list[str]
    reference: str | None
    runs: pd.DataFrame
    sweep_runs: pd.DataFrame | None = None
    custom_metrics: dict[str, MetricInfo] = field(default_factory=dict)
    sources: dict[str, list[SourceFile]] = field(default_factory=dict)
    diagnostics_names: dict[tuple[str, str, int], str] = field(default_factory=dict)

    @property
    def all_runs(self) -> pd.DataFrame:
        """`runs` and `sweep_runs` as one table."""
        if self.sweep_runs is None:
            return self.runs
        main_runs = self.runs.assign(random=0.0, rows=self._get_dataset_sizes(self.runs).astype(int))
        return pd.concat([main_runs[self.sweep_runs.columns], self.sweep_runs], ignore_index=True)

    @property
    def sweeps(self) -> dict[str, list[Any]]:
        """The ascending values of each of `SWEEPS` that the experiment varies."""
        values_by_sweep: dict[str, list[Any]] = {}
        if len(self.ensemble_sizes) > 1:
            values_by_sweep["ensemble_size"] = self.ensemble_sizes
        if self.sweep_runs is not None:
            has_random_members = self.sweep_runs["random"] > 0
            for sweep, is_in_sweep in (("random", has_random_members), ("rows", ~has_random_members)):
                if is_in_sweep.any():
                    values_by_sweep[sweep] = sorted(set(self.all_runs[sweep].tolist()))
        return values_by_sweep

    def select_sweep_point(self, sweep: str, value: float) -> Results:
        """Return the runs at which `sweep` has `value`, as results with one ensemble size.

        The other sweeps are fixed at the largest ensemble, no random members and all rows.
        """
        runs = self.all_runs
        size = int(value) if sweep == "ensemble_size" else self.ensemble_sizes[-1]
        is_selected = (runs["ensemble_size"] == size) & (runs[sweep] == value)
        if self.sweep_runs is not None and sweep != "random":
            is_selected &= runs["random"] == 0
        if self.sweep_runs is not None and sweep != "rows":
            is_selected &= runs["rows"] == self._get_dataset_sizes(runs)
        selected_runs = runs.loc[is_selected, self.runs.columns]
        return replace(self, ensemble_sizes=[size], runs=selected_runs, sweep_runs=None)

    def _get_dataset_sizes(self, runs: pd.DataFrame) -> pd.Series:
        """Return the full number of rows of each run's dataset."""
        return runs["dataset"].map({dataset.name: dataset.n_rows for dataset in self.datasets})
