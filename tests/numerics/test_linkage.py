"""Agglomerative clustering, on a similarity matrix and in factored form."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from ensemble_cli.numerics.factor_linkage import compute_factored_linkage
from ensemble_cli.numerics.linkage import agglomerate
from ensemble_cli.numerics.linkage import cut_tree as cut_merges
from tests.partitions import is_same_partition, make_blobs, make_ensemble

SEEDS = st.integers(0, 10**6)


def compute_reference_labels(similarity, k, method="average"):
    return cut_tree(linkage(squareform(similarity.max() - similarity, checks=False), method), k).ravel()


@given(SEEDS, st.integers(2, 40), st.sampled_from(["average", "single", "complete"]), st.data())
def test_weighted_items_equal_repeated_items_in_scipy(seed, n_items, method, data):
    rng = np.random.default_rng(seed)
    similarity = squareform(rng.random(n_items * (n_items - 1) // 2)) + np.eye(n_items)
    sizes = rng.integers(1, 4, n_items)
    k = data.draw(st.integers(1, n_items))
    copies = np.repeat(np.arange(n_items), sizes)
    expected = compute_reference_labels(similarity[np.ix_(copies, copies)], k, method)
    assert is_same_partition(agglomerate(similarity, k, method, sizes)[copies], expected)


@pytest.mark.parametrize("k", [1, 3, 10])
def test_tied_merge_heights_give_exactly_k_clusters(k):
    assert len(set(agglomerate(np.zeros((10, 10)), k))) == k
    identity = csr_array(np.eye(10))
    dendrogram = compute_factored_linkage(np.arange(10)[:, None], np.array([0, 10]), identity, np.ones(10))
    assert len(set(cut_merges(*dendrogram, k))) == k


@given(SEEDS, st.booleans(), st.integers(2, 12))
def test_factored_linkage_equals_linkage_on_the_full_matrix(seed, is_diagonal, k):
    ensemble = make_ensemble(make_blobs([90] * 3, centre_scale=0.5, seed=seed)[0], 25, (2, 14), seed=seed)
    rng = np.random.default_rng(seed)
    blocks = [rng.random((stop - start,) * 2) for start, stop in pairwise(ensemble.offsets)]
    weights = (
        np.diag(rng.random(ensemble.n_clusters))
        if is_diagonal
        else block_diag(*[b @ b.T + np.eye(len(b)) for b in blocks])
    )
    microclusters = ensemble.microclusters
    similarity = microclusters.incidence @ weights @ microclusters.incidence.T
    dendrogram = compute_factored_linkage(
        microclusters.cluster_ids, ensemble.offsets, csr_array(weights), microclusters.sizes
    )
    labels = cut_merges(*dendrogram, k)
    assert is_same_partition(labels, agglomerate(similarity, k, sizes=microclusters.sizes))
