"""The established methods beyond the stored outputs: other hyperparameters, degenerate inputs and guards."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

from benchmarks import established_transcriptions as plain
from ensemble_cli.ensembles import generators
from ensemble_cli.ensembles.ensemble import MISSING_LABEL, Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.generators import generate_mdec_member
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.coassociation import cluster_similarity, lce, sc3
from ensemble_cli.methods.diagnostics import request_diagnostics
from ensemble_cli.methods.matrix_learning import drec
from ensemble_cli.methods.median_partition import cdec, kcc, least_squares, mixture
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics import memory
from ensemble_cli.numerics.graphs import scaled_exponential
from ensemble_cli.numerics.hartigan import run_hartigan
from tests.methods.noisy_pools import make_synthetic_ensemble
from tests.partitions import is_same_partition, make_blobs

ENSEMBLE = make_synthetic_ensemble(1, n=90, m=8)
ASSIGNMENT = ENSEMBLE.microclusters.assignment
ALL_ROWS = np.arange(ENSEMBLE.n_objects)


def run_with_diagnostics(name, ensemble=ENSEMBLE, k=3, **params):
    with request_diagnostics():
        return get_method(name).run(ensemble, k, params=params)


def compute_inertia(points, labels):
    return sum(points[labels == label].var(axis=0).sum() * (labels == label).sum() for label in set(labels))


@pytest.mark.parametrize("utility", ["uc", "uh"])
def test_kcc_matches_the_transcription(utility):
    initial_rows = np.array([0, 7, 14, 21])
    run = kcc.run_kcc(ENSEMBLE, initial_rows, utility, np.random.default_rng(0))
    initial_objects = ENSEMBLE.microclusters.representatives[initial_rows]
    labels, objectives = plain.run_kcc(ENSEMBLE.labels, initial_objects, utility)
    assert np.array_equal(run.labels[ASSIGNMENT], labels)
    assert run.objectives == pytest.approx(objectives)


@pytest.mark.parametrize("solver", ["lloyd", "cdkm"])
def test_kcc_curve_ends_at_the_inertia_of_its_labels_and_restarts_lower_it(solver):
    result = run_with_diagnostics("kcc", k=6, solver=solver)
    objective = result.diagnostics.compute_curve()[-1]
    assert objective == pytest.approx(compute_inertia(ENSEMBLE.incidence.toarray(), result.labels))
    assert (
        objective < run_with_diagnostics("kcc", k=6, solver=solver, starts=1).diagnostics.compute_curve()[-1]
    )


def test_kcc_refills_an_empty_cluster():
    run = kcc.run_kcc(ENSEMBLE, np.array([0, 0, 20]), "uh", np.random.default_rng(0))
    assert set(run.labels) == {0, 1, 2}


@pytest.mark.parametrize(("name", "params"), [("kcc", {}), ("kcc", {"utility": "uh"}), ("mixture", {})])
def test_members_that_label_few_or_no_rows_are_accepted(name, params):
    truth = np.arange(30) % 3
    partial_member = np.where(truth == 0, np.arange(30) % 2, MISSING_LABEL)
    labels = np.column_stack([truth, np.full(30, MISSING_LABEL), truth, partial_member, truth])
    assert is_same_partition(get_method(name).run(Ensemble(labels), 3, params=params).labels, truth)


def test_cdkm_rejects_what_it_does_not_optimize():
    with pytest.raises(MethodError, match="solver 'cdkm' needs utility 'uc', got 'uh'"):
        run_with_diagnostics("kcc", solver="cdkm", utility="uh")
    with pytest.raises(MethodError, match="solver 'cdkm' does not accept missing labels"):
        run_with_diagnostics("kcc", Ensemble([[0, 0], [1, -1], [1, 1], [2, 1]]), 2, solver="cdkm")


def test_hartigan_fills_an_empty_cluster_and_escapes_a_fixed_point_of_lloyds_algorithm():
    points = csr_array([[0.0], [2.0], [3.2]])
    # The point 2 is nearer to its own centre, 1, than to 3.2. Moving it lowers the inertia from 2 to 0.72.
    assert run_hartigan(points, np.arange(3), np.array([0, 0, 1]), 2).labels.tolist() == [0, 1, 1]
    assert run_hartigan(points, np.arange(3), np.array([0, 0, 0]), 2).labels.tolist() == [1, 0, 0]


def test_mixture_matches_the_transcription():
    theta = plain.normalize_blocks(np.random.default_rng(0).random((ENSEMBLE.n_clusters, 4)), ENSEMBLE.labels)
    posteriors, log_likelihoods = plain.run_mixture(ENSEMBLE.labels, theta)
    fit = mixture.fit_mixture(ENSEMBLE, theta)
    assert np.allclose(fit.responsibilities[ASSIGNMENT], posteriors)
    assert fit.log_likelihoods == pytest.approx(log_likelihoods)


@pytest.mark.parametrize(("lam", "gamma"), [(0.0, 0.001), (0.01, 1.0)])
def test_cdec_matches_the_transcription(lam, gamma):
    k = 10  # more than one SIMD vector of clusters
    initial_labels = ALL_ROWS % k
    labels, weights, objectives = plain.run_cdec(ENSEMBLE.labels, initial_labels, k, lam, gamma)
    run = cdec.run_cdec(ENSEMBLE, ASSIGNMENT, initial_labels, k, lam, gamma)
    assert np.array_equal(run.labels, labels)
    assert run.member_weights == pytest.approx(weights, abs=1e-6)
    assert run.objectives == pytest.approx(objectives)


def test_cdec_curve_and_similarity_give_the_objective_of_its_labels():
    result = run_with_diagnostics("cdec", lam=0.0, gamma=1e-300)
    indicators = np.eye(3)[result.labels]
    residuals = (
        result.diagnostics.compute_similarity(ALL_ROWS) - indicators / indicators.sum(axis=0) @ indicators.T
    )
    assert result.diagnostics.compute_curve()[-1] == pytest.approx((residuals**2).sum())


def test_cdec_accepts_identical_members_with_a_tiny_gamma():
    labels = np.tile(np.arange(20)[:, None] % 4, 5)
    assert run_with_diagnostics("cdec", Ensemble(labels), 2, gamma=1e-300).labels.max() == 1


def test_cdec_keeps_identical_rows_together_under_a_strong_balance_penalty():
    truth = np.repeat([0, 1, 2], [40, 15, 5])
    labels = run_with_diagnostics("cdec", Ensemble(truth[:, None]), 2, lam=1.0).labels
    assert len(set(zip(truth, labels, strict=True))) == 3


def test_cdec_does_not_visit_sorted_rows_in_order():
    # With random members, a strong penalty moves the first rows visited out of the larger initial cluster.
    truth = np.repeat([0, 1], 200)
    points = np.zeros((400, 1))
    points[-1] = 1
    ensemble = Ensemble(np.random.default_rng(0).integers(5, size=(400, 6)), features=Features(points))
    assert adjusted_rand_score(truth, run_with_diagnostics("cdec", ensemble, 2, lam=1.0).labels) < 0.05


@pytest.mark.parametrize("k", [2, 8])  # below and above the members' numbers of clusters
def test_least_squares_consensus_matches_the_transcription_on_hard_and_fuzzy_members(k):
    rng = np.random.default_rng(0)
    fuzzy_members = [rng.dirichlet(np.full(size, 0.3), 60) for size in (5, 3, 6, 4)]
    hard_member = np.eye(3)[np.arange(60) % 3]
    members = [*fuzzy_members, hard_member]
    labels = np.column_stack([member.argmax(axis=1) for member in members])
    matrices = least_squares.MembershipMatrices(Ensemble(labels, memberships=[*fuzzy_members, None]))
    start = rng.dirichlet(np.ones(k), 60)
    for is_hard in (False, True):
        memberships, objectives = plain.run_fixed_point(members, start, is_hard)
        run = least_squares.run_fixed_point(matrices, start, is_hard=is_hard)
        assert np.allclose(run.memberships, memberships)
        assert run.objectives == pytest.approx(objectives)
    if k == 2:  # with more consensus clusters than the first member has, the empty ones tie
        memberships, objective = plain.run_dwh(members, k)
        run = least_squares.run_dwh(matrices, matrices.members, k)
        assert np.allclose(run.memberships, memberships)
        assert run.objectives == pytest.approx([objective])


def test_dwh_keeps_the_largest_clusters_of_a_single_member_and_flags_the_other_rows():
    result = run_with_diagnostics("dwh", Ensemble(np.repeat([0, 1, 2], [1, 3, 2])[:, None]), 2)
    assert result.memberships.tolist() == [[0.5, 0.5], *[[1, 0]] * 3, *[[0, 1]] * 2]
    assert "1 row" in result.flags["tied_votes"]


@pytest.mark.parametrize("name", ["se", "he", "mixture"])
def test_curve_is_monotonic(name):
    ensemble = make_synthetic_ensemble(2, n=200, m=12)
    curve = run_with_diagnostics(name, ensemble, 4, starts=1).diagnostics.compute_curve()
    losses = -curve if name == "mixture" else curve
    assert (np.diff(losses) < 1e-9).all()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("n_rows", [15, 200])  # fewer and more microclusters than base clusters
@pytest.mark.parametrize("lam", [1.0, 1000.0])
def test_drec_matches_the_transcription(n_rows, lam, monkeypatch):
    monkeypatch.setattr(drec, "ROWS_PER_BLOCK", 7)
    ensemble = make_synthetic_ensemble(3, n=n_rows, m=8)
    affinity, objectives = plain.compute_drec_affinity(ensemble.labels, lam)
    diagnostics = run_with_diagnostics("drec", ensemble, lam=lam).diagnostics
    assert diagnostics.compute_curve() == pytest.approx(objectives)
    assert np.allclose(diagnostics.compute_similarity(ensemble.microclusters.representatives), affinity)


@pytest.mark.parametrize("max_stored_bytes", [0, 1_000, 1e9])
def test_drec_embedding_does_not_depend_on_which_blocks_are_stored(max_stored_bytes, monkeypatch):
    monkeypatch.setattr(drec, "ROWS_PER_BLOCK", 7)
    monkeypatch.setattr(drec, "_MAX_STORED_BYTES", max_stored_bytes)
    expected = plain.compute_njw_embedding(plain.compute_drec_affinity(ENSEMBLE.labels)[0], 3)
    similarity = drec.solve_representation(ENSEMBLE, 100.0).cluster_similarity
    embedding = drec.Affinity(ENSEMBLE, similarity).compute_embedding(3)
    assert np.allclose(embedding @ embedding.T, expected @ expected.T)


def test_drec_flags_a_penalty_below_one():
    assert "lam = 0.1" in run_with_diagnostics("drec", lam=0.1).flags["small_penalty"]
    assert "small_penalty" not in run_with_diagnostics("drec", lam=1.0).flags


@pytest.mark.parametrize(
    ("name", "params"),
    [("cts", {}), ("asrs", {}), *[("srs", {"iterations": count}) for count in (2, 3, 4, 10)]],
)
def test_lce_matches_the_transcription(name, params, monkeypatch):
    monkeypatch.setattr(cluster_similarity, "ROWS_PER_BLOCK", 7)
    expected = getattr(plain, f"compute_{name}")(ENSEMBLE.labels, decay=0.6, **params)
    diagnostics = run_with_diagnostics(name, decay=0.6, **params).diagnostics
    assert np.allclose(diagnostics.compute_similarity(ALL_ROWS), expected)


def test_lce_needs_the_square_matrix_only_for_single_and_complete_linkage(monkeypatch):
    expected = run_with_diagnostics("srs").labels
    available_bytes = lce._BYTES_PER_CLUSTER_PAIR * ENSEMBLE.n_clusters**2
    monkeypatch.setattr(memory, "_MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_memory", lambda: available_bytes)
    assert np.array_equal(run_with_diagnostics("srs").labels, expected)
    with pytest.raises(MethodError, match="memory for single linkage"):
        run_with_diagnostics("srs", linkage="single")


@pytest.mark.parametrize(
    ("kernel", "build_graph"),
    [
        ("program", scaled_exponential.build_normal_density_graph),
        ("paper", scaled_exponential.build_exponential_graph),
    ],
)
def test_mdec_graph_matches_the_transcription(kernel, build_graph, monkeypatch):
    monkeypatch.setattr(scaled_exponential, "_CELLS_PER_BLOCK", 0)
    points = make_blobs([30, 20, 20])[0] + 1e6
    expected = plain.build_mdec_graph(points, 7, 0.25, kernel)
    np.testing.assert_allclose(build_graph(points, 7, 0.25).toarray(), expected, rtol=1e-9)


def test_mdec_graph_gives_duplicates_a_distance_of_zero():
    points = np.repeat(np.random.default_rng(0).normal(size=(5, 9)), 4, axis=0)
    graph = scaled_exponential.build_normal_density_graph(points, 3, 0.5)
    np.testing.assert_allclose(graph.toarray(), plain.build_mdec_graph(points, 3, 0.5), rtol=1e-9)


@pytest.mark.parametrize("kernel", ["program", "paper"])
def test_mdec_separates_concentric_circles(kernel):
    points, truth = make_circles(300, noise=0.03, factor=0.5, random_state=0)
    mdec = get_method("mdec")
    ensemble = mdec.generate_ensemble(
        Features(points), 2, params={"members": 20, "fraction": 1, "kernel": kernel}
    )
    assert ensemble.n_members == 20
    assert is_same_partition(mdec.run(ensemble, 2).labels, truth)


def test_mdec_member_builds_its_graph_on_shuffled_rows():
    # Ties among neighbours are broken by position, which must not reveal a sorted order.
    build_graph = Mock(wraps=generators.build_normal_density_graph)
    with patch.object(generators, "build_normal_density_graph", build_graph):
        generate_mdec_member(Features(np.arange(100.0)[:, None]), 2, 0)
    assert abs(np.corrcoef(build_graph.call_args.args[0][:, 0], np.arange(100))[0, 1]) < 0.5


def test_mdec_member_keeps_duplicates_together():
    groups = np.arange(120) % 3
    labels = generate_mdec_member(Features(np.eye(3)[groups]), 8, 0, fraction=1).labels
    assert is_same_partition(labels, groups)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_mdec_member_does_not_depend_on_the_unit_of_the_features(scale):
    points = make_blobs([20, 20, 20])[0]
    expected = generate_mdec_member(Features(points), 3, 0).labels
    assert np.array_equal(generate_mdec_member(Features(points * scale), 3, 0).labels, expected)


def test_sc3_bases_match_the_transcription_and_omit_rounding_error():
    points = make_blobs([40, 30], n_features=5)[0]
    bases = sc3.compute_bases(points, 6)
    assert [basis.shape[1] for basis in bases] == [6, 4, 4, 6, 6, 6]  # 5 centred features have rank 4
    for basis, expected in zip(bases, plain.compute_sc3_bases(points), strict=True):
        assert np.allclose(basis @ basis.T, expected[:, :6] @ expected[:, :6].T)


def test_sc3_matches_the_transcription_of_its_consensus():
    assert is_same_partition(
        run_with_diagnostics("sc3", k=4).labels, plain.run_sc3_consensus(ENSEMBLE.labels, 4)
    )


def test_sc3_labels_the_rows_outside_its_subsample(monkeypatch):
    monkeypatch.setattr(sc3, "_MAX_CLUSTERED_ROWS", 50)
    points, truth = make_blobs([60, 50, 40], n_features=30)
    ensemble = get_method("sc3").generate_ensemble(Features(points), 3, params={"starts": 3})
    assert ensemble.n_members == 6 * 3  # 2 to 4 dimensions for 50 rows
    assert is_same_partition(get_method("sc3").run(ensemble, 3).labels, truth)


def test_sc3_omits_the_distances_that_are_all_zero():
    collinear_points = np.arange(1.0, 26)[:, None] * [1, 2, 3]
    assert get_method("sc3").generate_ensemble(Features(collinear_points), 2).n_members == 2 * 2
    identical_points = np.tile([1.0, 2.0], (5, 1))
    assert get_method("sc3").generate_ensemble(Features(identical_points), 2).n_clusters == 1


@pytest.mark.parametrize(
    ("points", "expected_message"),
    [([[1], [2], [3]], "at least 2 features"), ([[1, 2], [3, 3], [2, 1]], r"row 2.*\(1 such row in all\)")],
)
def test_sc3_rejects_rows_without_a_correlation(points, expected_message):
    with pytest.raises(MethodError, match=expected_message):
        get_method("sc3").generate_ensemble(Features(points), 2)


@pytest.mark.parametrize(
    ("name", "k"),
    [
        *[(name, 3) for name in ("cdec", "drec", "cts", "srs", "asrs", "dwh", "sc3")],
        *[(name, 2_000) for name in ("kcc", "mixture", "se", "he")],
    ],
)
def test_input_that_exceeds_memory_is_rejected_before_any_matrix_is_computed(name, k, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    monkeypatch.setattr(Ensemble, "overlaps", None)
    with pytest.raises(MethodError, match=rf"{name} cannot run on this input: it needs about .* GB"):
        get_method(name).run(Ensemble(np.arange(5_000)[:, None]), k)


def test_sc3_generator_rejects_distance_matrices_that_exceed_memory(monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    with pytest.raises(MethodError, match=r"sc3 cannot run .* distance matrices of 5,000 rows"):
        get_method("sc3").generate_ensemble(Features(make_blobs([6_000])[0]), 3)
