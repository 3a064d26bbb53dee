"""The resampling statistics, against hand calculations and the outputs of R packages.

`resampling_reference.npz` holds the labels of each resample of Iris and Wine, and what ConsensusClusterPlus
(25 subsamples, k = 2 to 6), diceR's PAC and fpc's clusterboot (100 resamples) derived from them.
"""

from pathlib import Path

import numpy as np
import pytest

from ensemble_cli.metrics import consensus_matrix
from ensemble_cli.metrics.consensus_matrix import (
    compute_cdf_area,
    compute_cluster_consensus,
    compute_consensus_cdf,
    compute_item_consensus,
    compute_pac,
)
from ensemble_cli.metrics.stability import (
    compute_consensus_matrix,
    compute_jaccard_indices,
    compute_retention,
)


@pytest.fixture(params=["iris", "wine"])
def reference(request):
    prefix = f"{request.param}_"
    with np.load(Path(__file__).with_name("resampling_reference.npz")) as arrays:
        return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def test_the_jaccard_indices_equal_those_of_clusterboot(reference):
    labels = reference["clusterboot_labels"].astype(int)
    indices = compute_jaccard_indices(reference["clusterboot_pool"], labels, 3)
    np.testing.assert_allclose(indices.T, reference["clusterboot_jaccard"], atol=1e-9)


def test_the_consensus_statistics_equal_those_of_consensus_cluster_plus(reference, monkeypatch):
    monkeypatch.setattr(consensus_matrix, "_BLOCK_SIZE", 64)
    cdfs = [compute_consensus_cdf(compute_consensus_matrix(pool)) for pool in reference["ccp_pools"]]
    np.testing.assert_allclose(list(map(compute_cdf_area, cdfs)), reference["ccp_area"])

    base_labels, labels = reference["ccp_pools"][1], reference["ccp_labels"][1]
    matrix = compute_consensus_matrix(base_labels)
    np.testing.assert_allclose(matrix, reference["ccp_matrix"])
    np.testing.assert_allclose(
        compute_cluster_consensus(matrix, labels, 3), reference["ccp_cluster_consensus"]
    )
    np.testing.assert_allclose(
        compute_item_consensus(base_labels, labels, 3), reference["ccp_item_consensus"]
    )
    # diceR excludes the pairs at exactly 0.9.
    fraction_at_limit = (matrix[np.triu_indices(len(matrix), 1)] == 0.9).mean()
    assert compute_pac(cdfs[1]) == pytest.approx(reference["ccp_dicer_pac"] + fraction_at_limit)


def test_a_pair_that_was_never_drawn_together_is_left_out():
    base_labels = np.array([[0, 0, -1], [0, 1, 0], [-1, -1, 0]])
    matrix = compute_consensus_matrix(base_labels, fill_value=np.nan)
    np.testing.assert_array_equal(matrix, [[1, 0.5, np.nan], [0.5, 1, 1], [np.nan, 1, 1]])
    assert compute_pac(compute_consensus_cdf(matrix)) == 0.5
    assert compute_cluster_consensus(matrix, np.zeros(3, int), 1) == [0.75]
    assert compute_item_consensus(base_labels, np.zeros(3, int), 1).ravel().tolist() == [0.5, 0.75, 1]


def test_item_consensus_can_refer_to_the_leading_samples_only():
    base_labels = np.array([[0, 0], [1, 1], [0, 1], [1, 1]])
    expected = [[np.nan, 0], [0, np.nan], [0.5, 0.5], [0, 1]]
    np.testing.assert_array_equal(compute_item_consensus(base_labels, np.array([0, 1]), 2), expected)


def test_retention_matches_clusters_one_to_one():
    renumbered, merged, split = [1, 1, 1, 0, 0, -1], [0, 0, 0, 0, 0, -1], [0, 0, 1, 2, -1, -1]
    retention = compute_retention(np.transpose([renumbered, merged, split]), np.array([0, 0, 0, 1, 1, 1]))
    np.testing.assert_allclose(retention, [1, 1, 2 / 3, 2 / 3, 1 / 2, np.nan])
