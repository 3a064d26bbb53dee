"""The steps that precede any method: the scaling, the views and the selection of k."""

from functools import cached_property

from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.table_scaling import scale_table
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Parameter
from ensemble_cli.methods.method import validate_k
from ensemble_cli.multiview import (
    MAX_CANDIDATES,
    NO_ROWS,
    KSelection,
    MultiViewEnsemble,
    Partition,
    get_min_rows_to_select_k,
    select_k,
)
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.numerics.rows import find_observed_rows
from ensemble_cli.preprocessing.column_summary import ColumnSummary, summarize_columns
from ensemble_cli.preprocessing.table import FeatureTable
from ensemble_cli.progress import report_stage


class Analysis:
    """A scaled table, with its views and its selection of k, which are computed when they are first needed.

    Parameters
    ----------
    table : FeatureTable
    settings : Settings
    summary : ColumnSummary, optional
        That of the table's features, which saves a pass.
    required_rows : array of int, optional
        Indices of rows that the subsample must include.
    """

    def __init__(
        self,
        table: FeatureTable,
        settings: Settings,
        summary: ColumnSummary | None = None,
        required_rows: Ints = NO_ROWS,
    ) -> None:
        _validate_row_count(table.features.shape[0], settings)
        self.settings, self.schema = settings, table.schema
        self.scaler, self.features = scale_table(table, settings.scaling)  # with NaN for a missing value
        self._summary = None if self.scaler else summary
        self._required_rows = required_rows

    @property
    def k(self) -> int:
        """The given or else the selected number of clusters."""
        return self.settings.k or (self.k_selection.k if self.k_selection else 1)

    @property
    def candidate_ks(self) -> list[int]:
        """The numbers of clusters of the partitions that are offered, best first."""
        ks = [self.k] if self.settings.k and self.k > 1 else []
        if self.k_selection and not self.multiview.has_enlarged_subsample:  # otherwise they are of other rows
            ks += self.k_selection.candidate_ks
        return list(dict.fromkeys(ks))[:MAX_CANDIDATES]

    @cached_property
    def multiview(self) -> MultiViewEnsemble:
        """The subsample and its base clusterers."""
        return self._build_multiview(self.settings.k)

    @cached_property
    def k_selection(self) -> KSelection | None:
        """The selection of k, unless it is given and the settings or too few rows rule out a comparison."""
        settings = self.settings
        if settings.k is not None and not settings.always_select_k:
            return None
        multiview = self.multiview
        if multiview.subsample.n_observed_rows < get_min_rows_to_select_k(settings.k_range):
            return None
        with multiview.limit_threads():
            # Only a given k in the hundreds needs an enlarged subsample.
            multiview = self._build_multiview(None) if multiview.has_enlarged_subsample else multiview
            return select_k(multiview, settings.k_range, settings.resamples)

    def compute_partitions(self, ks: list[int]) -> list[Partition]:
        """Return the default method's partitions of the subsample. A given k can be cut from the tree."""
        settings, multiview = self.settings, self.multiview
        with multiview.limit_threads():
            partitions = dict(zip(ks, multiview.get_partitions(ks), strict=True))
            if settings.k in partitions:
                partitions[settings.k] = multiview.reconsider_partition(settings.k, settings.max_depth)
        return list(partitions.values())

    def find_observed_rows(self) -> Ints:
        """Return the rows with a value in a column that varies, or in the first column if none does."""
        summary = self._summary or summarize_columns(self.features)
        row_indices = find_observed_rows(self.features, summary.clustered_columns)
        _validate_row_count(len(row_indices), self.settings)
        return row_indices

    def _build_multiview(self, k: int | None) -> MultiViewEnsemble:
        report_stage("Selecting views")
        multiview = MultiViewEnsemble(
            self.features,
            self.settings.seed,
            k,
            schema=self.schema,
            prescaled=self.scaler is not None,
            summary=self._summary,
            required_rows=self._required_rows,
        )
        _validate_row_count(multiview.subsample.n_observed_rows, self.settings)
        return multiview


def _validate_row_count(n_rows: int, settings: Settings) -> None:
    """Raise an InputError if `n_rows` rows with a value are too few for k, or for selecting it."""
    min_rows = get_min_rows_to_select_k(settings.k_range)
    if settings.k is not None:
        validate_k(settings.k, n_rows)
    elif n_rows < min_rows:
        raise InputError(
            t"selecting the number of clusters needs at least {min_rows} rows with a value, got {n_rows}. "
            t"Give {Parameter('k')}."
        )
