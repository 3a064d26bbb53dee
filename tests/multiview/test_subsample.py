"""The canonical order and the subsample."""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.multiview import (
    Subsample,
)
from ensemble_cli.multiview.canonical_order import compute_canonical_order
from ensemble_cli.preprocessing.feature_types import FeatureSchema
from tests.partitions import is_same_partition


def test_rows_that_are_permutations_of_each_other_get_different_hashes():
    for table in np.eye(3)[np.arange(30) % 3], csr_array(np.eye(3)[np.arange(30) % 3]):
        assert is_same_partition(
            compute_canonical_order(table, FeatureSchema.from_values(table), 0).row_hashes, np.arange(30) % 3
        )


def test_a_small_distant_cluster_is_oversampled():
    points = np.random.default_rng(0).normal(size=(16_000, 6))
    points[:24] += 30
    assert (Subsample(points, 0).row_indices < 24).sum() >= 20  # uniform sampling gives 3
