"""EC-CMS, SDGCA and TRCE against the outputs of their authors' code, and against dense n × n references.

In the references, single letters are the symbols of the methods' equations. H is the incidence matrix and A
the co-association matrix.
"""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.linalg import norm
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import cdist
from scipy.special import entr

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.matrix_learning.ec_cms import compute_enhanced_matrix
from ensemble_cli.methods.matrix_learning.packed_matrices import get_packed_layout, select_packed_submatrix
from ensemble_cli.methods.matrix_learning.sdgca import compute_guided_matrix
from ensemble_cli.methods.matrix_learning.trce import fit_graph
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.graphs import grouped_laplacian
from ensemble_cli.numerics.graphs.laplacian import compute_lowest_eigenpairs
from ensemble_cli.numerics.threads import limit_threads
from tests.methods.noisy_pools import (
    encode_members,
    is_same_partition,
    make_noisy_ensemble,
    make_synthetic_ensemble,
    run_reference_average_linkage,
)

# The ensemble on which the authors' code was run: five base clusterings of twelve objects.
BASE_CLUSTERINGS = ["111112222222", "111222233333", "112223334444", "111122222333", "111223344455"]
EXAMPLE = Ensemble(np.array([[int(label) for label in labels] for labels in BASE_CLUSTERINGS]).T)


def expand_to_objects(ensemble, matrix, diagonal=None):
    """Expand a matrix between microclusters to n × n, with a separate `diagonal` per microcluster."""
    assignment = ensemble.microclusters.assignment
    expanded = matrix[np.ix_(assignment, assignment)]
    if diagonal is not None:
        np.fill_diagonal(expanded, diagonal[assignment])
    return expanded


def compute_ec_cms_matrix(ensemble, alpha, lam):
    layout = get_packed_layout(ensemble)
    sides = compute_enhanced_matrix(ensemble, alpha, lam)
    return expand_to_objects(ensemble, layout.unpack(*sides), sides[0, layout.diagonal])


def compute_sdgca_matrix(ensemble, lam, eta, theta):
    packed = compute_guided_matrix(ensemble, lam, eta, theta).packed
    return select_packed_submatrix(ensemble, packed, np.arange(ensemble.n_objects))


def compute_trce_matrix(ensemble, k, lam, difficulty):
    return expand_to_objects(ensemble, fit_graph(ensemble, k, lam, difficulty).graph)


def remove_diagonal(matrix):
    return matrix - np.diag(matrix.diagonal())


def build_laplacian(graph):
    return np.diag(graph.sum(axis=0)) - graph


def symmetrize_matrix(matrix):
    return (matrix + matrix.T) / 2


def compute_cluster_entropies(h):
    return entr(h.T @ h / h.sum(axis=0)[:, None]).sum(axis=1) / np.log(2)


def compute_reference_ec_cms(ensemble, alpha, lam, record_value=lambda _: None):
    h = np.hstack(encode_members(ensemble))
    m = ensemble.n_members
    identity = np.eye(ensemble.n_objects)
    a = h @ h.T / m
    w = remove_diagonal(h * np.exp(-compute_cluster_entropies(h) / (0.4 * m)) @ h.T / m) + identity
    g = remove_diagonal(a * (a >= alpha))
    c = e = f = y2 = np.zeros_like(a)
    y1 = w
    for _ in range(100):
        previous = c, e, f, y1, y2
        c = np.linalg.solve(2 * build_laplacian(g) + 2 * identity, w - e + y1 + f - y2)
        record_value(np.trace(c.T @ build_laplacian(g) @ c) + lam / 2 * norm(w - c) ** 2)
        e = np.where(g > 0, 0, (w - c + y1) / (1 + lam))
        f = symmetrize_matrix(c + y2).clip(0, 1)
        y1 = y1 + w - c - e
        y2 = y2 + c - f
        pairs = zip((c, e, f, y1, y2), previous, strict=True)
        if all(norm(new - old) <= 0.01 * norm(old) + 1e-12 for new, old in pairs):
            break
    return c


def compute_reference_sdgca(ensemble, lam, eta, theta, record_value=lambda _: None):
    members = encode_members(ensemble)
    h = np.hstack(members)
    m = ensemble.n_members
    identity = np.eye(ensemble.n_objects)
    a = h @ h.T / m
    cluster_counts = np.concatenate([[member.shape[1]] * member.shape[1] for member in members])
    w = h * np.exp(-compute_cluster_entropies(h) / (lam * m * np.log2(cluster_counts))) @ h.T / m
    w = remove_diagonal(w / w.max()) + identity
    if eta > 1:
        return w

    jaccard = remove_diagonal(h.T @ h / (h.sum(axis=0)[:, None] + h.sum(axis=0) - h.T @ h))
    transitions = jaccard / jaccard.sum(1)[:, None]
    trajectories = np.hstack([np.linalg.matrix_power(transitions, steps) for steps in range(1, 21)])
    cluster_distances = cdist(trajectories, trajectories, "cosine")
    d0 = np.mean([cluster_distances[np.ix_(ids, ids)] for ids in ensemble.cluster_ids.T], axis=0)
    d0[d0 < 0.8] = 0
    v = w * (a >= theta)
    v = (v - v.min()) / (np.ptp(v) or 1)
    s0 = np.where((v > 0) & (d0 == 0), 0.8 + 0.2 * v, 0)

    s = d = f1 = f2 = y1 = y2 = np.zeros_like(a)
    mu = 1
    for _ in range(300):
        s_old, d_old = s, d
        inverse = np.linalg.inv(2 * build_laplacian(a * (a >= eta)) + 2 * mu * identity)
        s = (2 * mu * f1 - d.T - y1) @ inverse
        f1 = symmetrize_matrix(np.where(s0 > 0, s0, (s + y1 / (2 * mu)).clip(0, 1)))
        d = (2 * mu * f2 - s.T - y2) @ inverse
        f2 = symmetrize_matrix(np.where(d0 > 0, d0, (d + y2 / (2 * mu)).clip(0, 1)))
        y1 = y1 + mu * (s - f1)
        y2 = y2 + mu * (d - f2)
        mu = min(1.1 * mu, 1e6)
        record_value(max(map(norm, (s - s_old, d - d_old, s - f1))))
        if max(map(norm, (s - s_old, d - d_old, s - f1, d - f2))) < 1e-3:
            break
    x = symmetrize_matrix(s.clip(0, 1)) - symmetrize_matrix(d.clip(0, 1))
    return np.where(x >= 0, 1 - (1 - x) * (1 - w), (1 + x) * w).clip(0, 1)


def compute_reference_simplex_projection(row):
    threshold = brentq(lambda t: np.maximum(row - t, 0).sum() - 1, row.min() - 1, row.max(), xtol=1e-16)
    return np.maximum(row - threshold, 0)


def compute_reference_transition_row(c, g):
    """Return c / (g + t) for the t at which it sums to 1."""
    return c / (g + brentq(lambda t: (c / (g + t)).sum() - 1, 1e-100, 2 * c.sum(), xtol=1e-100))


def compute_reference_trce(ensemble, k, lam, difficulty, record_value=lambda _: None):
    p = np.array([h / h.sum(axis=0) @ h.T for h in encode_members(ensemble)])
    m, n, _ = p.shape

    def compute_divergences(b):
        return (-entr(p) - p * np.log(np.maximum(b, 2.0**-52))).sum(axis=2)

    b = s = p.mean(axis=0)
    alpha = np.full(m, m)
    rho = 1
    f = np.linalg.eigh(build_laplacian(s))[1][:, :k]
    for iteration in range(10):
        divergences = compute_divergences(b)
        sample_losses = m * alpha[-1] * divergences[-1] if difficulty == "code" else alpha @ divergences
        if iteration == 0:
            initial_gamma = 2 * np.sort(sample_losses)[n // 10 - 1]
        w = np.minimum(1, initial_gamma * 1.1**iteration / np.maximum(2 * sample_losses, 2.0**-52))
        g = cdist(f, f, "sqeuclidean")
        c = w[:, None] ** 2 * np.tensordot(alpha, p, 1)
        b = np.array([compute_reference_transition_row(c[i], rho * g[i]) for i in range(n)])
        s = np.array([compute_reference_simplex_projection(row) for row in b - rho * g / (2 * lam)])
        s = symmetrize_matrix(s)
        root_losses = np.sqrt(compute_divergences(b) @ w**2)
        alpha = root_losses.sum() / root_losses
        gamma = initial_gamma * 1.1**iteration
        record_value(alpha @ compute_divergences(b) @ w**2 + lam * norm(b - s) ** 2 - gamma * w.sum())
        eigenvalues, eigenvectors = np.linalg.eigh(build_laplacian(s))
        if eigenvalues[:k].sum() > 1e-9:
            rho *= 2
            f = eigenvectors[:, :k]
        elif eigenvalues[: k + 1].sum() < 1e-11:
            rho /= 2
        elif iteration > 0:
            break
        else:
            f = eigenvectors[:, :k]
    return s


def assert_ec_cms_matches_reference(ensemble, alpha=0.75, lam=0.01):
    expected = compute_reference_ec_cms(ensemble, alpha, lam)
    np.testing.assert_allclose(compute_ec_cms_matrix(ensemble, alpha, lam), expected, atol=1e-10)


def assert_sdgca_matches_reference(ensemble, lam=0.09, eta=0.75, theta=0.65):
    expected = compute_reference_sdgca(ensemble, lam, eta, theta)
    difference = compute_sdgca_matrix(ensemble, lam, eta, theta) - expected
    np.testing.assert_allclose(remove_diagonal(difference), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "compute_matrix", "params", "expected_entries", "expected_sum"),
    [
        ("ec-cms", compute_ec_cms_matrix, (0.75, 0.01), [0.538, 0.3413, 0.2343, 0.0216, 0.1746, 0], 14.0346),
        ("sdgca", compute_sdgca_matrix, (0.09, 0.75, 0.65), [1, 0.9322, 0.8887, 0.0037, 0.8435, 0], 39.4607),
        ("trce", compute_trce_matrix, (2, 1.0, "code"), [0.3201, 0.2409, 0.2911, 0, 0.1931, 0], 12),
    ],
)
def test_the_output_of_the_authors_code_is_reproduced(
    name, compute_matrix, params, expected_entries, expected_sum
):
    matrix = compute_matrix(EXAMPLE, *params)

    np.testing.assert_allclose(matrix[[0, 0, 3, 4, 7, 0], [1, 2, 4, 5, 8, 11]], expected_entries, atol=5e-5)
    assert matrix.sum() == pytest.approx(expected_sum, abs=5e-5)
    assert get_method(name).run(EXAMPLE, 2).labels.tolist() == [0] * 5 + [1] * 7


@pytest.fixture(params=[(0, 45, 6), (1, 45, 4), (2, 90, 20)], ids=str)
def ensemble(request):
    """An ensemble in which some microclusters have several objects."""
    result = make_synthetic_ensemble(*request.param)
    assert result.microclusters.sizes.max() > 1
    return result


@pytest.mark.parametrize("params", [(0.75, 0.01), (0.5, 0.4), (1.0, 0.01)])
def test_ec_cms_on_microclusters_matches_the_reference(ensemble, params):
    assert_ec_cms_matches_reference(ensemble, *params)


@pytest.mark.parametrize(
    "params", [(0.09, 0.75, 0.65), (0.03, 0.9, 0.3), (0.09, 1.5, 0.65), (0.09, 0.75, 1.01)]
)
def test_sdgca_on_microclusters_matches_the_reference(ensemble, params):
    assert_sdgca_matches_reference(ensemble, *params)


def test_sdgca_keeps_iterating_while_only_the_residual_of_d_exceeds_the_tolerance():
    assert_sdgca_matches_reference(make_noisy_ensemble(np.arange(30) % 3, 1, noise=0.03))


def test_cooccurrence_counts_do_not_overflow_with_more_than_255_members():
    assert_ec_cms_matches_reference(make_synthetic_ensemble(0, 20, 300))


def test_several_chunks_on_two_threads_match_the_references(monkeypatch):
    monkeypatch.setattr(grouped_laplacian, "_CHUNK_SIZE", 2048)
    ensemble = make_synthetic_ensemble(3, 110, 40)
    assert 64 < len(ensemble.microclusters.sizes) < 110
    with limit_threads(2):
        assert_ec_cms_matches_reference(ensemble)
        assert_sdgca_matches_reference(ensemble)


@pytest.mark.parametrize("n_groups", [1, 2, 31, 32, 33, 64, 97])
def test_the_packed_solve_satisfies_the_dense_system_for_full_and_partial_column_blocks(n_groups):
    rng = np.random.default_rng(n_groups)
    lower = np.tril(rng.random((n_groups, n_groups)) * (rng.random((n_groups, n_groups)) < 0.04), -1)
    adjacency = lower + lower.T
    sizes = rng.integers(1, 4, n_groups)
    factor = rng.random((n_groups, 3))
    layout = grouped_laplacian.PackedLayout(sizes)
    groups = np.repeat(np.arange(n_groups), sizes)
    sides = layout.allocate(2, layout.multiply_symmetric(csr_array(factor), csr_array(factor)))
    object_graph = (adjacency + np.eye(n_groups))[np.ix_(groups, groups)]
    system = build_laplacian(object_graph) + 0.3 * np.eye(len(groups))

    grouped_laplacian.GroupedLaplacian(csc_array(adjacency), layout).factorize(0.3)(sides)

    solution = layout.unpack(*sides)[np.ix_(groups, groups)]
    np.fill_diagonal(solution, sides[0, layout.diagonal][groups])
    np.testing.assert_allclose(
        system @ solution, remove_diagonal(factor[groups] @ factor[groups].T), atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "threshold_name", "n_uncached_products"), [("ec-cms", "alpha", 0), ("sdgca", "eta", 1)]
)
def test_hyperparameter_settings_reuse_cached_matrices_without_changing_the_labels(
    name, threshold_name, n_uncached_products
):
    ensemble = make_synthetic_ensemble(2, 90, 20)
    method = get_method(name)
    method.run(ensemble, 3)
    layout = get_packed_layout(ensemble)
    for params in ({"lam": 0.3}, {threshold_name: 0.5}):
        with patch.object(layout, "multiply_symmetric", wraps=layout.multiply_symmetric) as spy:
            labels = method.run(ensemble, 8, params=params).labels
        assert spy.call_count == n_uncached_products
        assert np.array_equal(labels, method.run(make_synthetic_ensemble(2, 90, 20), 8, params=params).labels)


def test_sdgca_accepts_the_authors_thresholds_above_one(ensemble):
    expected = run_reference_average_linkage(1 - compute_reference_sdgca(ensemble, 0.95, 1.01, 1.01), 3)

    result = get_method("sdgca").run(ensemble, 3, params={"lam": 0.95, "eta": 1.01, "theta": 1.01})

    assert is_same_partition(result.labels, expected)


@pytest.mark.parametrize("params", [(1.0, "code"), (10.0, "code"), (1.0, "paper")])
def test_trce_on_microclusters_matches_the_reference(ensemble, params):
    expected = compute_reference_trce(ensemble, 3, *params)
    np.testing.assert_allclose(compute_trce_matrix(ensemble, 3, *params), expected, atol=1e-8)


def test_trce_flags_the_kmeans_fallback():
    result = get_method("trce").run(make_synthetic_ensemble(0), 3, params={"lam": 1e5})

    assert "kmeans_fallback" in result.flags
    assert result.labels.max() == 2


@pytest.mark.parametrize("name", ["ec-cms", "sdgca", "trce"])
def test_an_imbalanced_partition_is_recovered_from_noisy_copies(name):
    ground_truth = np.repeat([0, 1, 2], [50, 10, 10])

    result = get_method(name).run(make_noisy_ensemble(ground_truth, 0, noise=0.03), 3)

    assert is_same_partition(result.labels, ground_truth)


def test_eigenpairs_of_a_large_disconnected_graph_match_the_dense_solver():
    rng = np.random.default_rng(0)
    components = [rng.random((size, 2)) for size in (520, 40, 2)]
    graph = block_diag(*(np.exp(-cdist(points, points) * 9) / len(points) for points in components))
    expected_values, expected_vectors = np.linalg.eigh(build_laplacian(graph))
    expected_projector = expected_vectors[:, :7] @ expected_vectors[:, :7].T

    values, vectors = compute_lowest_eigenpairs(graph, np.ones(562, int), 7)

    np.testing.assert_allclose(values, expected_values[:7], atol=1e-12)
    np.testing.assert_allclose(vectors @ vectors.T, expected_projector, atol=1e-9)


@pytest.mark.parametrize("mislabelled_row", [0, 12, 24, 36, 48])
def test_trce_recovers_the_partition_when_a_unanimous_cluster_has_zero_loss(mislabelled_row):
    ground_truth = np.repeat([0, 1, 2], 20)
    labels = np.tile(ground_truth[:, None], 10)
    labels[mislabelled_row, 3] = (ground_truth[mislabelled_row] + 1) % 3

    assert is_same_partition(get_method("trce").run(Ensemble(labels), 3).labels, ground_truth)
