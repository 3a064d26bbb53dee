"""The methods' convergence curves and similarity matrices against dense formulas, and users' diagnostics."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from scipy.sparse import coo_array, csr_matrix

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.errors import MethodError
from ensemble_cli.methods.coassociation import ecpcs, pta, weac
from ensemble_cli.methods.diagnostics import request_diagnostics
from ensemble_cli.methods.fuzzy import frec
from ensemble_cli.methods.fuzzy.fcesqp import initialization, simplex_sqp
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from tests.methods import test_matrix_learning as references
from tests.methods.noisy_pools import encode_members, make_synthetic_ensemble
from tests.methods.test_fcesqp import compute_reference_wfco
from tests.methods.test_fsceoga import compute_reference_fitness

ENSEMBLE = make_synthetic_ensemble(0)
INCIDENCE = np.hstack(encode_members(ENSEMBLE))
COASSOCIATION = INCIDENCE @ INCIDENCE.T / ENSEMBLE.n_members
# Unsorted, and with several objects of one microcluster.
ROWS = np.random.default_rng(0).permutation(ENSEMBLE.n_objects)[:30]


def run_with_diagnostics(name, ensemble=ENSEMBLE, **parameters):
    with request_diagnostics():
        return get_method(name).run(ensemble, 3, params=parameters)


def assert_similarity_equals(result, expected):
    actual = result.diagnostics.compute_similarity(ROWS)
    np.testing.assert_allclose(actual, expected[np.ix_(ROWS, ROWS)], atol=1e-8)


@pytest.mark.parametrize(
    ("name", "compute_reference", "parameters", "quantity"),
    [
        ("ec-cms", references.compute_reference_ec_cms, {"alpha": 0.6, "lam": 0.1}, "Objective"),
        (
            "sdgca",
            references.compute_reference_sdgca,
            {"lam": 0.09, "eta": 0.6, "theta": 0.65},
            "ADMM residual",
        ),
    ],
)
def test_admm_curve_and_matrix_match_the_dense_iteration(name, compute_reference, parameters, quantity):
    expected_curve = []
    expected_matrix = compute_reference(ENSEMBLE, **parameters, record_value=expected_curve.append)
    result = run_with_diagnostics(name, **parameters)
    assert result.diagnostics.quantity == quantity
    assert result.diagnostics.compute_curve() == pytest.approx(expected_curve, rel=1e-6, abs=1e-9)
    assert_similarity_equals(result, references.symmetrize_matrix(expected_matrix))


def test_trce_objective_and_graph_match_the_dense_iteration():
    expected_curve = []
    expected_graph = references.compute_reference_trce(ENSEMBLE, 3, 2.0, "paper", expected_curve.append)
    result = run_with_diagnostics("trce", lam=2.0, difficulty="paper")
    assert result.diagnostics.compute_curve() == pytest.approx(expected_curve, rel=1e-6)
    assert_similarity_equals(result, expected_graph)


@pytest.mark.parametrize("composition", ["product", "minmax"])
@pytest.mark.parametrize("fuzzy", [False, True])
def test_fcesqp_objective_is_equation_18_at_each_iterate(composition, fuzzy):
    ensemble = make_synthetic_ensemble(0, fuzzy=fuzzy)
    wfco = compute_reference_wfco(ensemble, composition=composition)

    def run_iterations(n_iterations):
        with (
            patch.object(simplex_sqp, "_MAX_ITERATIONS", n_iterations),
            patch.object(initialization, "_N_RESTARTS", 0),
        ):
            return run_with_diagnostics("fcesqp", ensemble, composition=composition)

    results = [run_iterations(n_iterations) for n_iterations in range(3)]
    expected = [norm(wfco - result.memberships @ result.memberships.T) ** 2 for result in results]
    assert results[-1].diagnostics.compute_curve() == pytest.approx(expected, rel=1e-10)
    assert_similarity_equals(results[-1], wfco)


def test_fsceoga_curve_is_the_fitness_of_each_generations_result():
    results = [run_with_diagnostics("fsceoga1", generations=count) for count in range(1, 6)]
    expected = [compute_reference_fitness(result.memberships, INCIDENCE) for result in results]
    assert results[-1].diagnostics.compute_curve()[1:] == pytest.approx(expected)
    assert expected[0] < expected[-1]


def test_nmf_objective_is_the_squared_error_of_the_factorization():
    rng = np.random.default_rng(0)
    assignment = ENSEMBLE.microclusters.assignment
    q = rng.random((assignment.max() + 1, 3))[assignment]
    s = np.diag(rng.random(3))
    a = COASSOCIATION
    expected = []
    for _ in range(20):
        q = q * np.sqrt(a @ q @ s / (q @ q.T @ a @ q @ s + 1e-8))
        s = s * np.sqrt(q.T @ a @ q / (q.T @ q @ s @ q.T @ q + 1e-8))
        expected.append(norm(a - q @ s @ q.T) ** 2)
    assert run_with_diagnostics("nmf", iterations=20).diagnostics.compute_curve() == pytest.approx(expected)


def test_sec_objective_decreases_to_the_weighted_inertia_of_its_labels():
    ensemble = make_synthetic_ensemble(2, n=200, m=12)
    h = np.hstack(encode_members(ensemble))
    weights = (h @ h.T).sum(axis=1)
    points = h / weights[:, None]
    result = run_with_diagnostics("sec", ensemble, starts=3)
    centres = np.array([np.average(points, 0, weights * (result.labels == label)) for label in range(3)])
    curve = result.diagnostics.compute_curve()
    assert curve[-1] == pytest.approx(weights @ norm(points - centres[result.labels], axis=1) ** 2)
    assert len(curve) > 1
    assert (np.diff(curve) < 0).all()


def test_frec_similarity_is_weighted_by_reliability_with_a_unit_diagonal():
    features = Features(np.random.default_rng(0).normal(size=(ENSEMBLE.n_objects, 2)))
    ensemble = Ensemble(ENSEMBLE.labels, features=features)
    reliabilities = 1 - frec.compute_unacceptable_degrees(ensemble, "lukasiewicz", "gaussian")
    expected = INCIDENCE * reliabilities @ INCIDENCE.T / ENSEMBLE.n_members
    np.fill_diagonal(expected, 1)
    assert_similarity_equals(run_with_diagnostics("frec", ensemble), expected)


def test_lwea_and_weac_similarities_use_their_hyperparameters():
    eci = np.exp(-references.compute_cluster_entropies(INCIDENCE) / (0.2 * ENSEMBLE.n_members))
    expected = INCIDENCE * eci @ INCIDENCE.T / ENSEMBLE.n_members
    assert_similarity_equals(run_with_diagnostics("lwea", theta=0.2), expected)
    expected = np.average([h @ h.T for h in encode_members(ENSEMBLE)], 0, weac.compute_ncai(ENSEMBLE) ** 3)
    assert_similarity_equals(run_with_diagnostics("weac", beta=3.0), expected)


def test_random_walk_similarities_are_expanded_to_the_objects():
    z = ecpcs.compute_propagated_similarity(ENSEMBLE, 3) @ np.eye(ENSEMBLE.n_clusters)
    expected = np.mean([z[np.ix_(ids, ids)] for ids in ENSEMBLE.cluster_ids.T], axis=0)
    assert_similarity_equals(run_with_diagnostics("ecpcs-hc", t=3), expected)
    expected = references.expand_to_objects(ENSEMBLE, pta.compute_pts(ENSEMBLE, 4, 3))
    for name in ("pta", "ptgp"):
        assert_similarity_equals(run_with_diagnostics(name, neighbours=4, steps=3), expected)


@pytest.mark.parametrize("name", ["lwea", "nmf"])
def test_result_has_no_diagnostics_unless_requested(name):
    result = pickle.loads(pickle.dumps(get_method(name).run(ENSEMBLE, 3)))
    assert result.diagnostics is None


def run_custom_method(output, n_rows=3):
    with request_diagnostics():
        method = Method.from_function("mine", lambda ensemble, k: output)
        return method.run(Ensemble(np.arange(n_rows)[:, None]), 2)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, pd.DataFrame, csr_matrix, coo_array])
def test_custom_method_may_return_any_kind_of_matrix(convert):
    similarity = convert(np.arange(9).reshape(3, 3))
    result = run_custom_method((["b", "b", "a"], {"objective": (3, 2.5), "similarity": similarity}))
    assert result.labels.tolist() == [0, 0, 1]
    assert result.diagnostics.compute_curve().tolist() == [3, 2.5]
    assert result.diagnostics.compute_similarity(np.array([2, 0])).tolist() == [[8, 6], [2, 0]]


@pytest.mark.parametrize(
    "output",
    [(7, 3), [7, 3], ("ab", "cd"), ([7], [3]), ([7, 3], {}), [(7, 3), {"objective": [1]}], ([7, 3], None)],
)
def test_labels_of_two_rows_are_distinguished_from_a_pair(output):
    assert run_custom_method(output, n_rows=2).labels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("output", "expected_message"),
    [
        (([0, 0, 1], {"objectve": [1]}), "unknown key 'objectve'.*'objective'"),
        (([0, 0, 1], {"objective": 0.5}), r"one number for each iteration.*shape \(\)"),
        (([0, 0, 1], {"objective": ["1"]}), "'objective' as an array of real numbers"),
        (([0, 0, 1], {"objective": [1, [2, 3]]}), "'objective' as an array of real numbers"),
        (([0, 0, 1], {"similarity": np.eye(2)}), r"each of 3 rows.*shape \(2, 2\)"),
        (([0, 0, 1], {"similarity": 1j * np.eye(3)}), "dtype complex128"),
        (([0, 0, 1], np.eye(3)), "labels and a value of type ndarray"),
        (([0, 0, 1], [0.5], np.eye(3)), "3 items of different shapes"),
        (({"objective": [1]}, [0, 0, 1]), r"the pair \(labels, dict of diagnostics\)"),
        (([0, 1], {"objective": [1]}), "one label for each of 3 rows"),
    ],
)
def test_invalid_diagnostics_are_rejected_with_the_cause(output, expected_message):
    with pytest.raises(MethodError, match=f"^mine .*{expected_message}"):
        run_custom_method(output)
