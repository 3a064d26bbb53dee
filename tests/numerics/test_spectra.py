"""Sparse products, the eigensolver, trajectory similarity and connected components."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.sparse import csr_array, random_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph

from ensemble_cli.numerics.eigen import compute_leading_eigenpairs
from ensemble_cli.numerics.graphs import trajectory
from ensemble_cli.numerics.graphs.bipartite import count_components
from ensemble_cli.numerics.simd import sparse
from tests.partitions import make_blobs

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 70))
def test_sparse_products_equal_scipys(seed, n_columns):
    rng = np.random.default_rng(seed)
    matrix = random_array((30, 20), density=0.2, format="csr", rng=rng)
    block = rng.random((20, n_columns))
    weights = rng.random(30)
    np.testing.assert_allclose(sparse.multiply_csr_dense(matrix, block), matrix @ block)
    assert (sparse.compress_to_csr(matrix.toarray()) != matrix).nnz == 0
    np.testing.assert_allclose(
        sparse.multiply_gram(matrix, weights, block), matrix.T @ (weights[:, None] * (matrix @ block))
    )


def test_chunked_gram_product_equals_the_dense_product(monkeypatch):
    monkeypatch.setattr(sparse, "_ROWS_PER_CHUNK", 7)
    matrix = random_array((30, 20), density=0.2, format="csr", rng=0)
    weights = np.arange(30.0)
    dense = matrix.toarray()
    np.testing.assert_allclose(sparse.multiply_gram(matrix, weights, np.eye(20)), dense.T * weights @ dense)


@pytest.mark.parametrize(
    "spectrum",
    [
        np.r_[np.ones(5), np.linspace(0.9, 0, 295)],
        np.r_[1, 0.5, 0.1, 0.01, 1e-4, np.zeros(295)],
        np.linspace(1, 0, 300),
    ],
    ids=["repeated", "low rank", "small gaps"],
)
def test_leading_eigenpairs_of_a_synthetic_spectrum_are_recovered(spectrum):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    values, vectors = compute_leading_eigenpairs(((basis * spectrum) @ basis.T).dot, 300, 5)
    assert values == pytest.approx(spectrum[:5], abs=1e-10)
    np.testing.assert_allclose(vectors @ vectors.T, basis[:, :5] @ basis[:, :5].T, atol=1e-7)


def compute_reference_trajectory_similarity(weights, n_steps):
    transition = weights / weights.sum(axis=1, keepdims=True)
    power = np.eye(len(weights))
    gram = 0
    for _ in range(n_steps):
        power = transition @ power
        gram = gram + power @ power.T
    return gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))


def make_knn_weights(n_nodes, n_neighbours):
    adjacency = kneighbors_graph(make_blobs([n_nodes], 3)[0], n_neighbours).toarray()
    return (adjacency + adjacency.T) * np.random.default_rng(0).integers(1, 9, n_nodes)


def test_trajectory_similarity_handles_components_and_isolated_nodes():
    weights = block_diag(make_knn_weights(70, 4), make_knn_weights(9, 2))
    similarity = trajectory.compute_trajectory_similarity(
        block_diag(weights, [[0]]), 6, isolated_similarity=0.25
    )
    np.testing.assert_allclose(
        similarity[:-1, :-1], compute_reference_trajectory_similarity(weights, 6), atol=1e-12
    )
    assert set(similarity[-1]) == set(similarity[:, -1]) == {0.25}


def test_trajectory_similarity_with_multiplicities_equals_that_of_the_expanded_graph():
    rng = np.random.default_rng(0)
    weights = np.triu(rng.random((200, 200)) ** 9)
    multiplicities = rng.integers(1, 4, 200)
    weights += weights.T
    assert len(sparse.split_into_panels(csr_array(weights))[0]) > 400
    pairs = np.ix_(*[np.repeat(np.arange(200), multiplicities)] * 2)
    off_diagonal = ~np.eye(multiplicities.sum(), dtype=bool)
    similarity = trajectory.compute_trajectory_similarity(weights, 4, multiplicities=multiplicities)[pairs]
    expected = compute_reference_trajectory_similarity(weights[pairs] * off_diagonal, 4)
    np.testing.assert_allclose(similarity[off_diagonal], expected[off_diagonal], atol=1e-12)


def test_low_rank_approximation_of_long_walks_is_accurate_to_1e_5(monkeypatch):
    monkeypatch.setattr(trajectory, "_MAX_FLOAT64_MULTIPLICATIONS", 0)
    graph = make_knn_weights(700, 25)
    transition = sparse.get_csr_arrays(csr_array(graph / graph.sum(axis=1, keepdims=True), dtype=np.float32))
    assert trajectory._find_low_rank_basis(trajectory._RandomWalk(transition, None, 700), 20)[0] < 10
    np.testing.assert_allclose(
        trajectory.compute_trajectory_similarity(graph, 20),
        compute_reference_trajectory_similarity(graph, 20),
        atol=1e-5,
    )


@given(SEEDS)
def test_component_count_equals_scipys_on_the_expanded_graph(seed):
    rng = np.random.default_rng(seed)
    pattern = rng.random((15, 12)) < 0.12
    column_mask = rng.random(12) < 0.8
    sizes = rng.integers(1, 3, 15)
    objects = np.repeat(pattern[:, column_mask], sizes, axis=0)
    assert (
        count_components(csr_array(pattern), column_mask, sizes)
        == connected_components(objects @ objects.T)[0]
    )
