"""The subsample on which a table's clusters are determined, and its embedding in each view."""

import numpy as np

from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.multiview.canonical_order import compute_canonical_order
from ensemble_cli.multiview.duplicates import are_copies_coincidences, detect_replicates, list_kept_copies
from ensemble_cli.multiview.imputation import HotDeckImputer
from ensemble_cli.multiview.undersampled import find_undersampled_rows
from ensemble_cli.multiview.view_selection import (
    MAX_DENSITY_DIMENSIONS,
    MAX_PATTERN_JITTER,
    select_views,
    uses_tfidf,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.groups import sum_by_group
from ensemble_cli.numerics.rows import Rows, to_dense
from ensemble_cli.preprocessing.column_summary import ColumnSummary
from ensemble_cli.preprocessing.feature_types import MAX_NARROW_FEATURES, FeatureSchema, FeatureType

# The random rows that the base clusterers see. It bounds their cost, whatever the size of the table.
SUBSAMPLE_SIZE = 2000
# The rows on which the density of a low-dimensional table is estimated.
_DENSITY_SAMPLE_SIZE = 10_000
# These two bound the cost of the search for undersampled clusters.
_MAX_SEARCHED_ROWS = 20_000
_MAX_SEARCHED_CELLS = 8_000_000
# The jitter of a discrete feature, in quantization steps. A full step would cost too much signal. Empirical.
_DISCRETE_JITTER = 0.6
# More features than this cause no quantization artefacts, so they are not dequantized.
_MAX_DEQUANTIZED_FEATURES = 1000

NO_ROWS = np.zeros(0, int)


class Subsample:
    """A subsample of a table's rows, with the views that were selected from it.

    Attributes
    ----------
    table : array, CSR matrix or batched rows
        The whole table.
    n_observed_rows : int
        The rows of the table that have an observed value in a column that varies.
    ordered_rows : array of int
        The rows of the table from which the cluster tree samples, in canonical random order.
    shuffled_rows : array of int
        Their leading part and any `required_rows`, from which the subsample is taken.
    row_indices : array of int
        The selected rows of the table. The arrays below are aligned with it or index into it.
    n_ensemble_samples : int
        The leading rows that the base clusterers see: random ones, and those of any undersampled distant
        cluster. In low dimensions more rows follow, for the density estimate.
    distinct_indices, duplicate_groups : array of int
        One index for each distinct row; and for each row, its group's index into `distinct_indices`.
    normalizer : ColumnNormalizer
    schema : FeatureSchema
    imputer : HotDeckImputer
    plan : PreprocessingPlan
        These three refer to the normalized columns.
    embeddings : list of arrays of shape (len(row_indices), n_components)
        The rows in each view.
    dequantized_embeddings : list of arrays
        The same with discrete values spread uniformly over their step, for measuring separation.
    jittered_embeddings : list of arrays
        What is clustered: the same with just enough jitter that neither a discrete value nor a repeated
        binary pattern forms a cluster.
    """

    def __init__(
        self,
        table: Rows,
        seed: int,
        size: int = SUBSAMPLE_SIZE,
        *,
        schema: FeatureSchema | None = None,
        prescaled: bool = False,
        summary: ColumnSummary | None = None,
        required_rows: Ints = NO_ROWS,
    ) -> None:
        self.table = table
        self._rng = np.random.default_rng(seed)
        self._seed = seed
        self.normalizer, self.schema, rows, row_hashes, self.n_observed_rows = compute_canonical_order(
            table,
            schema or FeatureSchema.from_values(table),
            seed,
            keep_binary_scale=prescaled,
            summary=summary,
        )
        self.imputer = HotDeckImputer.from_rows(self.get_observed_values(rows[:size]), self.schema)
        self.ordered_rows, rows = rows, rows[:_MAX_SEARCHED_ROWS]
        self.shuffled_rows = np.r_[rows, required_rows[~np.isin(required_rows, rows)]]
        rows, copy_counts = self._weigh_copies(self.shuffled_rows, row_hashes, size)

        is_selected = (np.arange(len(rows)) < size) | np.isin(rows, required_rows)
        is_selected[size + self._find_undersampled_rows(rows[:size], rows[size:])] = True
        selected = np.flatnonzero(is_selected)
        values = self.get_values(rows[selected])
        self.plan = select_views(values, self.schema, prescaled=prescaled)
        self.is_low_dimensional = self.plan.n_dimensions <= MAX_DENSITY_DIMENSIONS

        points = self._embed_in_first_view(values)
        is_replicate = detect_replicates(points, is_low_dimensional=self.is_low_dimensional)
        copies = list_kept_copies(points, copy_counts[selected])
        ensemble_rows = rows[np.r_[selected[~is_replicate], selected[copies]]]
        needs_density_rows = self.is_low_dimensional and not is_replicate.any()
        n_density_rows = max(0, _DENSITY_SAMPLE_SIZE - size) if needs_density_rows else 0
        self.row_indices = np.concatenate([ensemble_rows, np.delete(rows, selected)[:n_density_rows]])
        self.n_ensemble_samples = len(ensemble_rows)
        _, self.distinct_indices, self.duplicate_groups = np.unique(
            row_hashes[self.row_indices], return_index=True, return_inverse=True
        )

        values = self.get_values(self.row_indices)
        self.embeddings = self.plan.views.transform_in_blocks(values)
        self.dequantized_embeddings, self.jittered_embeddings = self._add_jitter(values)

    @property
    def n_views(self) -> int:
        return len(self.embeddings)

    @property
    def n_distinct_rows(self) -> int:
        return len(self.distinct_indices)

    @property
    def n_cells_per_row(self) -> int:
        """The mean number of values in a row, or of nonzero values if the table is sparse."""
        return max(1, self.table.size // self.table.shape[0])

    @property
    def landmark_indices(self) -> Ints:
        """The indices of the distinct rows, ascending: those that the classifier's prototypes average."""
        return np.sort(self.distinct_indices)

    @property
    def scaling_description(self) -> str:
        """The selected scalers, in words."""
        return self.plan.description

    @property
    def noise_features(self) -> Ints:
        """The ascending indices of the table's features that were downweighted as noise."""
        return np.sort(self.normalizer.column_indices[self.plan.noise_columns])

    def compute_feature_bounds(self) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of in-distribution values, for each normalized column.

        They extend the table's range by half on each side. Counts have no bounds.
        """
        if uses_tfidf(self.schema):
            return np.zeros(0), np.zeros(0)
        minima, maxima = self.normalizer.value_range
        # With more features, more new values exceed the range by chance.
        margin = (maxima / 2 - minima / 2) * max(1, len(minima) / 50)
        margin[self.schema.has_type(FeatureType.COUNT)] = np.inf
        return minima - margin, maxima + margin

    def find_exemplars(self, table_labels: Labels, k: int, n_exemplars: int) -> list[Ints]:
        """Return for each cluster the table indices of the distinct rows nearest to its centroid."""
        points, labels = self.embeddings[0], table_labels[self.row_indices]
        centres = sum_by_group(points, labels, k) / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
        indices = self.landmark_indices
        squared_distances = np.square(points[indices] - centres[labels[indices]]).sum(axis=1)
        order = indices[np.lexsort([squared_distances, labels[indices]])]
        boundaries = np.cumsum(np.bincount(labels[indices], minlength=k))[:-1]
        return [
            self.row_indices[cluster_order[:n_exemplars]] for cluster_order in np.split(order, boundaries)
        ]

    def prepare_rows(self, rows: Rows) -> Rows:
        """Return the normalized columns of `rows`, with missing values imputed."""
        return self.imputer.transform(self.normalizer.transform(rows), np.random.default_rng(self._seed))

    def get_observed_values(self, row_indices: Ints) -> Rows:
        """Return the normalized columns of the given rows of the table, with NaN for a missing value."""
        return self.normalizer.transform(self.table[row_indices])

    def get_values(self, row_indices: Ints) -> Rows:
        """Return the normalized columns of the given rows of the table, with missing values imputed."""
        return self.prepare_rows(self.table[row_indices])

    def dequantize(self, values: Rows) -> Rows:
        """Dequantize normalized `values`. Each call draws new noise, so the order of calls matters."""
        return self.plan.dequantize(values, self._rng)

    def _add_jitter(self, values: Rows) -> tuple[list[Floats], list[Floats]]:
        """Return `dequantized_embeddings` and `jittered_embeddings`."""
        if self.plan.quantization_steps is None:
            jitter = _compute_pattern_jitter(np.bincount(self.duplicate_groups))
            if not jitter:
                return self.embeddings, self.embeddings
            return self.embeddings, [
                points + self._rng.normal(0, jitter / points.shape[1] ** 0.5, points.shape)
                for points in self.embeddings
            ]
        n_features = values.shape[1]
        if not self.is_low_dimensional and n_features > _MAX_DEQUANTIZED_FEATURES:
            return self.embeddings, self.embeddings
        values = to_dense(values)
        dequantized = self.dequantize(values)
        dequantized_embeddings = self.plan.views.transform(dequantized)
        if self.is_low_dimensional:
            return dequantized_embeddings, dequantized_embeddings
        is_binary = self.schema.is_indicator
        if not is_binary.any() and n_features > MAX_NARROW_FEATURES:
            return dequantized_embeddings, self.embeddings
        binary_patterns = np.packbits(values[:, is_binary] > 0.5, axis=1)
        _, pattern_counts = np.unique(binary_patterns, axis=0, return_counts=True)
        jitter_scale = np.where(is_binary, _compute_pattern_jitter(pattern_counts), _DISCRETE_JITTER)
        return dequantized_embeddings, self.plan.views.transform(
            values + jitter_scale * (dequantized - values)
        )

    def _weigh_copies(self, rows: Ints, row_hashes: Ints, size: int) -> tuple[Ints, Ints]:
        """Return `rows` without the repetitions of a record, and how many of `rows` each one stands for."""
        first_indices, copy_counts = _count_copies(row_hashes[rows])
        if len(first_indices) < len(rows):
            leading_indices, leading_counts = _count_copies(row_hashes[rows[:size]])
            if not are_copies_coincidences(self.get_values(rows[leading_indices]), leading_counts):
                return rows[first_indices], copy_counts
        return rows, np.ones(len(rows), int)

    def _find_undersampled_rows(self, sampled_rows: Ints, other_rows: Ints) -> Ints:
        max_rows = _MAX_SEARCHED_CELLS // len(self.schema.types)
        if not len(other_rows) or max_rows < len(sampled_rows) or uses_tfidf(self.schema):
            return np.zeros(0, int)
        return find_undersampled_rows(
            self.get_values(sampled_rows), self.get_values(other_rows[:max_rows]), self.schema.is_indicator
        )

    def _embed_in_first_view(self, values: Rows) -> Floats:
        if values.shape[1] <= _MAX_DEQUANTIZED_FEATURES:
            values = self.dequantize(values)
        return self.plan.views.select_views([0]).transform_in_blocks(values)[0]


def _count_copies(row_hashes: Ints) -> tuple[Ints, Ints]:
    """Return the ascending index of the first of each group of equal rows, and the size of the group."""
    _, first_indices, copy_counts = np.unique(row_hashes, return_index=True, return_counts=True)
    order = np.argsort(first_indices)
    return first_indices[order], copy_counts[order]


def _compute_pattern_jitter(pattern_counts: Ints) -> float:
    """Scale the jitter by the fraction of rows that repeat a pattern, since those disconnect the k-NN graph.

    Copies beyond the neighbourhood size add no component, so one large block of equal rows adds little.
    """
    return MAX_PATTERN_JITTER * (1 - len(pattern_counts) / np.minimum(pattern_counts, N_NEIGHBOURS).sum())
