"""The ensemble of hundreds of members, and the selection of k that uses it."""

from unittest.mock import Mock

import numpy as np
import pytest

from ensemble_cli.ensembles import ensemble as ensemble_module
from ensemble_cli.ensembles import wide
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.wide import WideEnsemble
from ensemble_cli.methods.coassociation import linkage
from ensemble_cli.multiview import select_k_for_labelings


def make_noisy_labelings(noise_fractions, missing_fraction=0.0):
    """Return copies of four clusters of 120 rows, each with its fraction of random labels."""
    rng = np.random.default_rng(0)
    shape = 120, len(noise_fractions)
    truth = np.arange(120)[:, None] % 4
    labels = np.where(rng.random(shape) < noise_fractions, rng.integers(0, 4, shape), truth)
    return np.where(rng.random(shape) < missing_fraction, -1, labels)


@pytest.fixture
def sample_members(monkeypatch):
    monkeypatch.setattr(wide, "_MAX_INCREMENTS", 0)


def test_the_entropies_of_a_small_ensemble_are_exact():
    labels = make_noisy_labelings([0.3] * 100, missing_fraction=0.2)
    labels[:, 7] = -1
    assert WideEnsemble(labels).cluster_entropy == pytest.approx(Ensemble(labels).cluster_entropy)


@pytest.mark.usefixtures("sample_members")
def test_sampled_entropies_are_close_although_the_members_alternate_in_kind():
    labels = make_noisy_labelings([0.2] * 400)
    labels[:, 1::2] //= 2  # every tenth column, as a plain systematic sample, would be of this kind
    errors = WideEnsemble(labels).cluster_entropy / Ensemble(labels).cluster_entropy - 1
    assert 0 < np.abs(errors).mean() < 0.05


def test_the_product_with_the_cached_matrix_equals_that_with_the_factors():
    labels = make_noisy_labelings([0.05] * 10, missing_fraction=0.05)  # with repeated rows
    rng = np.random.default_rng(0)
    ensemble, matrix = WideEnsemble(labels), rng.random((120, 3))
    for weights in rng.random((2, ensemble.n_clusters)):
        ensemble.compute_microcluster_coassociation(weights)[:] = 0  # as the linkage overwrites it
        incidence = ensemble.incidence.toarray()
        expected = (incidence * weights) @ incidence.T @ matrix
        assert ensemble.multiply_cooccurrence(weights, matrix) == pytest.approx(expected)
        assert Ensemble(labels).multiply_cooccurrence(weights, matrix) == pytest.approx(expected)


@pytest.mark.usefixtures("sample_members")
@pytest.mark.parametrize(("noise_fraction", "missing_fraction"), [(0.75, 0), (0.2, 0.85)])
def test_k_is_selected_from_labelings_that_are_informative_only_together(noise_fraction, missing_fraction):
    ensemble = Ensemble(make_noisy_labelings([noise_fraction] * 600, missing_fraction))
    assert select_k_for_labelings(ensemble, seed=0).candidate_ks[0] == 4


def test_the_search_computes_one_matrix_and_one_dendrogram(monkeypatch):
    spies = []
    for module, name in [(ensemble_module, "compute_cooccurrence"), (linkage, "compute_linkage")]:
        spies.append(Mock(wraps=getattr(module, name)))
        monkeypatch.setattr(module, name, spies[-1])
    ranking = select_k_for_labelings(Ensemble(make_noisy_labelings([0.2] * 200)), seed=0)
    assert list(ranking.validity_by_k) == [2, 3, 4]
    assert [spy.call_count for spy in spies] == [1, 1]


def test_a_tie_in_agreement_goes_to_the_more_stable_partition():
    # One row is alone in just over half of the labelings, so splitting it off gains almost nothing.
    labels = np.repeat(np.arange(300)[:, None] % 3, 21, axis=1)
    labels[0, :11] = 3
    ranking = select_k_for_labelings(Ensemble(labels), seed=0)
    assert ranking.validity_by_k[4].agreement > ranking.validity_by_k[3].agreement
    assert ranking.candidate_ks[0] == 3
