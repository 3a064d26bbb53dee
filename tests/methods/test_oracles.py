"""FREC and FCESQP end to end, against dense n × n reference implementations that share no code with them."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import make_synthetic_ensemble
from tests.methods.test_fcesqp import compute_reference_wfco, solve_with_slsqp
from tests.methods.test_frec import compute_reference_degrees
from tests.methods.test_pinned import make_pinned_ensemble
from tests.partitions import build_reference_incidence, is_same_partition


def run_reference_frec(ensemble, k, t_norm="lukasiewicz", similarity="gaussian", scope="all", weighted=True):
    incidence = build_reference_incidence(ensemble.labels)
    unacceptable_degrees = compute_reference_degrees(
        ensemble.features, ensemble.labels, t_norm, similarity, scope == "cluster"
    )
    reliabilities = 1 - unacceptable_degrees if weighted else 1
    adjacency = incidence * reliabilities @ incidence.T / ensemble.n_members
    np.fill_diagonal(adjacency, 1)
    degrees = adjacency.sum(axis=1)
    _, eigenvectors = np.linalg.eigh((np.diag(degrees) - adjacency) / np.sqrt(np.outer(degrees, degrees)))
    return KMeans(k, n_init=30, random_state=0).fit_predict(eigenvectors[:, :k])


@pytest.mark.parametrize(
    ("params", "control_params"),
    [
        ({}, {"weighted": False}),
        ({"t_norm": "minimum"}, {}),
        ({"similarity": "triangular"}, {}),
        ({"scope": "cluster"}, {}),
    ],
    ids=str,
)
def test_frec_matches_the_reference_partition(params, control_params):
    ensemble = make_pinned_ensemble(0, 3, 1.5)
    expected = run_reference_frec(ensemble, 3, **params)
    control = run_reference_frec(ensemble, 3, **control_params)
    assert not is_same_partition(expected, control), "the two settings give one partition on this ensemble"
    assert is_same_partition(get_method("frec").run(ensemble, 3, params=params).labels, expected)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("params", [{}, {"phi": 1.5}, {"composition": "minmax"}], ids=str)
def test_fcesqp_matches_the_reference_memberships(params, k):
    ensemble = make_synthetic_ensemble(0, 24, fuzzy=True)
    solution = solve_with_slsqp(compute_reference_wfco(ensemble, **params), k, ftol=1e-12, maxiter=500)
    expected = solution.x.reshape(-1, k)
    result = get_method("fcesqp").run(ensemble, k, params=params)
    np.testing.assert_allclose(result.memberships @ result.memberships.T, expected @ expected.T, atol=1e-4)
    if k == 2:  # with more clusters, the objective determines the memberships only up to a rotation
        assert is_same_partition(result.labels, expected.argmax(axis=1))
