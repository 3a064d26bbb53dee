"""Nearest-neighbour hot-deck imputation, with distances on the observed cells.

A constant would put all rows that lack a feature on one hyperplane, where they form a cluster. A value drawn
from a similar row keeps the feature's type, its distribution and the clusters.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from ensemble_cli.multiview.base_clusterers import N_NEIGHBOURS
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.labels import relabel_by_first_occurrence
from ensemble_cli.numerics.microaggregation import group_nearby_points
from ensemble_cli.numerics.rows import Rows, to_dense, to_sparse
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType

# Each incomplete row is compared with every donor, so these two bound the cost.
_MAX_DONORS = 1000
_MAX_DONOR_CELLS = 10_000_000
# Bounds the size of a stored model, and the cost of imputing new rows.
_N_AGGREGATED_DONORS = 50
# A stored donor averages at least this many rows, so that it reveals none.
_MIN_DONOR_GROUP_SIZE = 5


@dataclass(frozen=True, eq=False)
class HotDeckImputer:
    """Donor rows, and the metric: Euclidean in `weights` × asinh((x - `centre`) / `scale`)."""

    donors: Floats  # (n_donors, n_features); may hold NaN
    centre: Floats
    scale: Floats
    weights: Floats
    variable_indices: Ints  # the indicators of one variable share a donor

    @classmethod
    def from_rows(cls, rows: Rows, schema: FeatureSchema) -> HotDeckImputer:
        """Take the leading `rows`, which must be in random order, as the donors."""
        donors = to_dense(rows[: min(_MAX_DONORS, _MAX_DONOR_CELLS // rows.shape[1] + 1)])
        donors = np.where(np.isnan(donors).all(axis=0), 0, donors)
        observed = np.ma.masked_invalid(donors)
        centre = observed.mean(axis=0).filled(0)
        scale = abs(observed - centre).mean(axis=0).filled(0)
        is_measured = schema.has_type(FeatureType.CONTINUOUS, FeatureType.ORDINAL) & (scale > 0)
        table_widths = np.bincount(schema.table_indices)[schema.table_indices]
        return cls(
            donors,
            np.where(is_measured, centre, 0),
            np.where(is_measured, 2 * scale, 1),
            table_widths**-0.5,
            relabel_by_first_occurrence(schema.variable_indices),
        )

    def aggregate_donors(self, rows: Rows, points: Floats) -> HotDeckImputer:
        """Return an imputer for a stored model. Its donors average complete `rows` with nearby `points`."""
        groups = group_nearby_points(points, max(_MIN_DONOR_GROUP_SIZE, len(points) // _N_AGGREGATED_DONORS))
        # On the compressed scale, so that an extreme value neither dominates its mean nor shows in it.
        means = compute_group_means(np.arcsinh((to_dense(rows) - self.centre) / self.scale), groups)
        return replace(self, donors=self.centre + self.scale * np.sinh(means))

    def transform(self, rows: Rows, rng: np.random.Generator | None = None) -> Rows:
        """Return `rows` without NaN. Cells come from random near donors with `rng`, else from the nearest."""
        if not has_missing_values(rows):
            return rows
        block_size = max(1, _MAX_DONOR_CELLS // 10 // max(self.donors.shape))
        donor_points = self._embed_rows(self.donors)
        blocks = [
            self._fill_block(rows[start : start + block_size], donor_points, rng)
            for start in range(0, rows.shape[0], block_size)
        ]
        return vstack(blocks, format="csr") if isinstance(rows, csr_array) else np.vstack(blocks)

    def _fill_block(self, block: Rows, donor_points: Floats, rng: np.random.Generator | None) -> Rows:
        values = to_dense(block).copy()
        incomplete_rows = np.flatnonzero(np.isnan(values).any(axis=1))
        distances = _compute_observed_distances(self._embed_rows(values[incomplete_rows]), donor_points)
        rows, columns = np.nonzero(np.isnan(values[incomplete_rows]))
        n_donors = len(self.donors)
        if rng is None:
            donor_order, ranks = distances.argmin(axis=1)[:, None], np.zeros(len(rows), int)
        else:
            donor_order = np.argsort(distances, axis=1)
            # With a single candidate, a row would become a copy of its donor.
            n_candidates = np.clip(n_donors // N_NEIGHBOURS, 2, N_NEIGHBOURS)
            shape = len(incomplete_rows), len(self.variable_indices)
            ranks = rng.integers(0, n_candidates, shape)[rows, self.variable_indices[columns]]
        while len(rows):  # a donor that lacks the value too passes to the next
            donated = self.donors[donor_order[rows, ranks % n_donors], columns]
            values[incomplete_rows[rows], columns] = donated
            is_pending = np.isnan(donated)
            rows, columns, ranks = rows[is_pending], columns[is_pending], ranks[is_pending] + 1
        return to_sparse(values) if isinstance(block, csr_array) else values

    def _embed_rows(self, values: Floats) -> Floats:
        return (self.weights * np.arcsinh((values - self.centre) / self.scale)).astype(np.float32)


def has_missing_values(rows: Rows) -> bool:
    """Return whether any cell of `rows` is NaN."""
    values = rows.data if isinstance(rows, csr_array) else rows
    return bool(values.size and np.isnan(values.min()))


def impute_table(features: Rows, schema: FeatureSchema, seed: int) -> Rows:
    """Complete a whole table, for the methods that cannot handle missing values."""
    if not has_missing_values(features):
        return features
    rng = np.random.default_rng(seed)
    donors = features[rng.permutation(features.shape[0])[:_MAX_DONORS]]
    return HotDeckImputer.from_rows(donors, schema).transform(features, rng)


def _compute_observed_distances(points: Floats, donors: Floats) -> Floats:
    """Return the mean squared difference over the features that both rows have, or infinity if none."""
    is_observed, is_donor_observed = ((~np.isnan(each)).astype(np.float32) for each in (points, donors))
    points, donors = np.nan_to_num(points), np.nan_to_num(donors)
    squares = points**2 @ is_donor_observed.T + is_observed @ (donors**2).T - 2 * points @ donors.T
    n_shared = is_observed @ is_donor_observed.T
    return np.divide(squares, n_shared, out=np.full_like(squares, np.inf), where=n_shared > 0)
