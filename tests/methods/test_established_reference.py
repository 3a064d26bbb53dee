"""KCC, CDKM, CDEC, the mixture model, clue, DREC, LCE, MDEC and SC3 against their programs' stored outputs.

Matrices must agree to 1e-9, objectives to a relative 1e-9, and labels exactly.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import MISSING_LABEL, Ensemble
from ensemble_cli.methods.coassociation import lce, sc3
from ensemble_cli.methods.coassociation.lwea import compute_eci
from ensemble_cli.methods.diagnostics import request_diagnostics
from ensemble_cli.methods.graph.cuts import build_biadjacency, compute_spectral_embedding
from ensemble_cli.methods.matrix_learning import drec
from ensemble_cli.methods.median_partition import cdec, kcc, least_squares, mixture
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics.graphs.njw import embed_graph
from ensemble_cli.numerics.graphs.scaled_exponential import build_normal_density_graph
from ensemble_cli.numerics.graphs.transfer_cut import compute_transfer_embedding
from ensemble_cli.numerics.groups import compute_group_means
from tests.methods.test_reference import CASE_NAMES, load_case
from tests.partitions import is_same_partition

TOLERANCE = 1e-9
assert_matrices_close = partial(np.testing.assert_allclose, rtol=0, atol=TOLERANCE)
assert_objectives_close = partial(np.testing.assert_allclose, rtol=TOLERANCE)
# The synthetic case has no stored matrices or real-valued initializations.
on_real_cases = pytest.mark.parametrize("case", ["wine", "iris"], indirect=True)
on_wine = pytest.mark.parametrize("case", ["wine"], indirect=True)


class EstablishedCase(NamedTuple):
    """An ensemble with the programs' inputs and outputs."""

    ensemble: Ensemble
    k: int
    features: np.ndarray
    stored: dict[str, np.ndarray]


@cache
def load_established_case(name):
    case = load_case(name)
    with np.load(case.directory / "established.npz") as archive:
        stored = dict(archive)
    return EstablishedCase(
        case.ensemble, case.k, np.loadtxt(case.directory / "features.csv", delimiter=","), stored
    )


@pytest.fixture(params=CASE_NAMES)
def case(request):
    return load_established_case(request.param)


def select_ensemble(case, suffix):
    """Return the case's ensemble, for the suffix "_missing" with the labels that the programs were denied."""
    if not suffix:
        return case.ensemble
    rows, members = np.indices(case.ensemble.labels.shape)
    is_missing = (rows % 2 == 1) & ((rows + members) % 3 == 0)
    return Ensemble(np.where(is_missing, MISSING_LABEL, case.ensemble.labels))


def iter_runs(case, *keys):
    return zip(*(case.stored[key] for key in keys), strict=True)


def assert_embeddings_close(actual, expected):
    actual = actual / np.linalg.norm(actual, axis=1, keepdims=True)
    assert_matrices_close(actual @ actual.T, expected @ expected.T)


def run_with_diagnostics(name, case, **params):
    with request_diagnostics():
        return get_method(name).run(case.ensemble, case.k, params=params)


@pytest.mark.parametrize("suffix", ["", "_missing"])
@pytest.mark.parametrize("utility", ["uc", "uh"])
def test_kcc_matches_from_the_stored_initial_objects(case, utility, suffix):
    ensemble = select_ensemble(case, suffix)
    assignment = ensemble.microclusters.assignment
    key = f"kcc_{utility}{suffix}"
    for objects, labels, objective in iter_runs(case, "kcc_starts", f"{key}_labels", f"{key}_objective"):
        run = kcc.run_kcc(ensemble, assignment[objects], utility, np.random.default_rng(0))
        assert np.array_equal(run.labels[assignment], labels)
        assert_objectives_close(run.objectives[-1], objective)


def test_cdkm_matches_from_the_stored_initial_labels(case):
    assignment = case.ensemble.microclusters.assignment
    for initial_labels, labels, objective in iter_runs(case, "cdkm_starts", "cdkm_labels", "cdkm_objective"):
        run = kcc.run_cdkm(case.ensemble, assignment, initial_labels, case.k)
        assert np.array_equal(run.labels[assignment], labels)
        assert_objectives_close(run.objectives[-1], objective)


def test_cdec_matches_from_the_stored_initial_labels(case):
    assignment = case.ensemble.microclusters.assignment
    runs = [
        cdec.run_cdec(case.ensemble, assignment, start, case.k, 1e-4, 0.1)
        for start in case.stored["cdec_starts"]
    ]
    assert np.array_equal([run.labels for run in runs], case.stored["cdec_labels"])
    assert_objectives_close([run.objectives[-1] for run in runs], case.stored["cdec_objective"])
    if "cdec_weights" in case.stored:
        assert_matrices_close([run.member_weights for run in runs], case.stored["cdec_weights"])


@on_real_cases
@pytest.mark.parametrize("suffix", ["", "_missing"])
def test_mixture_matches_polca_from_the_stored_parameters(case, suffix):
    ensemble = select_ensemble(case, suffix)
    key = f"mixture{suffix}"
    # The stored parameters also cover the base clusters that lose all their objects.
    remaining_clusters = np.unique(case.ensemble.cluster_ids[ensemble.labels >= 0])
    for theta, posteriors, objective in iter_runs(
        case, "mixture_starts", f"{key}_matrix", f"{key}_objective"
    ):
        fit = mixture.fit_mixture(ensemble, theta.T[remaining_clusters])
        assert_matrices_close(fit.responsibilities[ensemble.microclusters.assignment], posteriors)
        assert_objectives_close(fit.log_likelihoods[-1], objective)


def test_mixture_is_at_least_as_likely_as_polcas_best_run(case):
    log_likelihood = run_with_diagnostics("mixture", case).diagnostics.compute_curve()[-1]
    assert log_likelihood >= case.stored["mixture_objective"].max() - 1e-6


@on_real_cases
def test_dwh_matches_in_the_stored_orders(case):
    matrices = least_squares.MembershipMatrices(case.ensemble)
    for order, memberships, objective in iter_runs(case, "dwh_orders", "dwh_matrix", "dwh_objective"):
        run = least_squares.run_dwh(matrices, [matrices.members[index] for index in order], case.k)
        assert_matrices_close(run.memberships[matrices.assignment], memberships)
        assert_objectives_close(run.objectives[-1], objective)


@on_real_cases
@pytest.mark.parametrize("name", ["se", "he"])
def test_se_and_he_match_from_the_stored_memberships(case, name):
    matrices = least_squares.MembershipMatrices(case.ensemble)
    for start, memberships, objective in iter_runs(
        case, "clue_starts", f"{name}_matrix", f"{name}_objective"
    ):
        aggregated_start = compute_group_means(start, matrices.assignment)
        run = least_squares.run_fixed_point(matrices, aggregated_start, is_hard=name == "he")
        assert_matrices_close(run.memberships[matrices.assignment], memberships)
        assert_objectives_close(run.objectives[-1], objective)


@on_real_cases
def test_dwh_and_se_match_on_fuzzy_members(case):
    members = np.split(case.stored["soft_pool"], np.cumsum(case.stored["soft_cluster_counts"])[:-1], axis=1)
    ensemble = Ensemble(np.column_stack([member.argmax(axis=1) for member in members]), memberships=members)
    matrices = least_squares.MembershipMatrices(ensemble)
    run = least_squares.run_dwh(matrices, matrices.members, case.k)
    assert_matrices_close(run.memberships, case.stored["dwh_soft_matrix"])
    run = least_squares.run_fixed_point(matrices, case.stored["clue_starts"][0], is_hard=False)
    assert_matrices_close(run.memberships, case.stored["se_soft_matrix"])
    assert_objectives_close(run.objectives[-1], case.stored["se_soft_objective"])


def test_drec_gives_the_stored_partition(case):
    assert is_same_partition(get_method("drec").run(case.ensemble, case.k).labels, case.stored["drec_labels"])


@on_real_cases
def test_drec_objectives_and_embedding_match(case):
    representation = drec.solve_representation(case.ensemble, 100.0)
    assert_objectives_close(representation.objectives, case.stored["drec_objective"])
    embedding = drec.Affinity(case.ensemble, representation.cluster_similarity).compute_embedding(case.k)
    assert_embeddings_close(embedding, case.stored["drec_embedding"])


@on_wine
def test_drec_factors_match_the_singular_value_decomposition_of_the_stored_coefficients(case):
    u, singular_values, _ = np.linalg.svd(case.stored["drec_matrix"])
    incidence = case.ensemble.microclusters.incidence
    actual = incidence @ drec.solve_representation(case.ensemble, 100.0).cluster_similarity @ incidence.T
    assert_matrices_close(actual, u * singular_values @ u.T)


@pytest.mark.parametrize("name", ["cts", "srs", "asrs"])
@pytest.mark.parametrize(("linkage", "suffix"), [("average", ""), ("single", "_sl"), ("complete", "_cl")])
def test_lce_gives_the_stored_partition(case, name, linkage, suffix):
    labels = get_method(name).run(case.ensemble, case.k, params={"linkage": linkage}).labels
    assert is_same_partition(labels, case.stored[f"{name}{suffix}_labels"])


@pytest.mark.parametrize("name", ["cts", "srs", "asrs"])
def test_lce_gives_the_stored_partition_in_factored_form(case, name, monkeypatch):
    monkeypatch.setattr(lce, "_MAX_DENSE_MICROCLUSTERS", 0)
    monkeypatch.setattr(lce, "compute_similarity_matrix", None)
    assert is_same_partition(
        get_method(name).run(case.ensemble, case.k).labels, case.stored[f"{name}_labels"]
    )


@on_wine
@pytest.mark.parametrize("name", ["cts", "srs", "asrs", "mdec"])
def test_similarity_matrix_matches(case, name):
    similarity = run_with_diagnostics(name, case).diagnostics.compute_similarity(
        np.arange(len(case.features))
    )
    assert_matrices_close(similarity, case.stored[f"{name}_matrix"])


@pytest.mark.parametrize("variant", ["hc", "sc", "bg"])
def test_mdec_gives_a_stored_partition(case, variant):
    labels = get_method("mdec").run(case.ensemble, case.k, params={"variant": variant}).labels
    assert any(is_same_partition(labels, run) for run in np.atleast_2d(case.stored[f"mdec_{variant}_labels"]))


@on_real_cases
def test_mdec_embeddings_match(case):
    microclusters = case.ensemble.microclusters
    weights = compute_eci(case.ensemble, 1)
    embedding = compute_spectral_embedding(case.ensemble, case.k, weights)
    assert_embeddings_close(embedding[microclusters.assignment], case.stored["mdec_sc_embedding"])
    embedding = compute_transfer_embedding(
        build_biadjacency(case.ensemble, weights), case.k, sizes=microclusters.sizes
    )
    expected = case.stored["mdec_bg_embedding"]
    assert_embeddings_close(
        embedding[microclusters.assignment], expected / np.linalg.norm(expected, axis=1)[:, None]
    )


@on_wine
def test_mdec_graph_and_its_embedding_match(case):
    graph = build_normal_density_graph(case.features[:, case.stored["mdec_kernel_features"]], 10, 0.5)
    np.testing.assert_allclose(graph.toarray(), case.stored["mdec_kernel_matrix"], rtol=TOLERANCE)
    assert_embeddings_close(embed_graph(graph, 4), case.stored["mdec_kernel_embedding"])


@on_real_cases
def test_sc3_bases_and_dimensions_match(case):
    assert sc3.list_dimensions(len(case.features)) == case.stored["sc3_dimensions"].tolist()
    for basis, expected in zip(sc3.compute_bases(case.features, 3), case.stored["sc3_bases"], strict=True):
        assert_matrices_close(basis * np.sign((basis * expected).sum(axis=0)), expected)


def test_sc3_gives_the_stored_partition_of_the_stored_pool(case):
    labels = get_method("sc3").run(Ensemble(case.stored["sc3_pool"]), case.k).labels
    assert is_same_partition(labels, case.stored["sc3_labels"])
