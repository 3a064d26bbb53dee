"""The four voting rules against a reference implementation that aligns by exhaustive search."""

from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.registry import get_method
from tests.methods.noisy_pools import make_noisy_ensemble, run_reference_average_linkage
from tests.partitions import is_same_partition

VOTING_RULES = ["svc", "pvc", "bvc", "isc"]


def align_columns(member, reference):
    candidates = (member[:, order] for order in permutations(range(member.shape[1])))
    return max(candidates, key=lambda permuted: (permuted * reference).sum())


def merge_columns(member, members, k):
    profiles = member.T @ np.hstack(members)
    groups = run_reference_average_linkage(cdist(profiles, profiles, "cosine"), k)
    return np.column_stack([member[:, groups == group].sum(axis=1) for group in range(k)])


def compute_reference_scores(members, rule):
    """Return the (n, n_candidates) scores for memberships of equal shape."""
    if rule == "isc":
        running_mean = members[0]
        for count, member in enumerate(members[1:], 2):
            running_mean = ((count - 1) * running_mean + align_columns(member, running_mean)) / count
        return running_mean
    votes = np.array([align_columns(member, members[0]) for member in members])
    if rule == "svc":
        return votes.sum(axis=0)
    if rule == "pvc":
        return np.maximum(votes, 1e-12).prod(axis=0)
    n_larger = (votes[..., None, :] > votes[..., :, None]).sum(axis=-1)
    n_equal = (votes[..., None, :] == votes[..., :, None]).sum(axis=-1)
    descending_ranks = n_larger + (n_equal + 1) / 2
    return (votes.shape[-1] - descending_ranks + 1).sum(axis=0)


def compute_reference_memberships(members, k, rule, bridge):
    if bridge == "merging":
        members = [merge_columns(member, members, k) if member.shape[1] > k else member for member in members]
    n_candidates = max(k, *(member.shape[1] for member in members))
    padded = [np.pad(member, [(0, 0), (0, n_candidates - member.shape[1])]) for member in members]
    scores = compute_reference_scores(padded, rule)
    scores = scores / scores.sum(axis=1, keepdims=True)
    kept_scores = scores[:, np.argsort(-scores.sum(axis=0))[:k]]
    return kept_scores / kept_scores.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("bridge", ["padding", "merging"])
@pytest.mark.parametrize("rule", VOTING_RULES)
def test_memberships_match_the_reference_implementation(rule, bridge):
    rng = np.random.default_rng(3)
    members = [rng.dirichlet(np.full(n_clusters, 0.3), 30) for n_clusters in (5, 2, 4, 3, 5)]
    members[2] = np.eye(4)[members[2].argmax(axis=1)]
    ensemble = Ensemble(np.column_stack([member.argmax(axis=1) for member in members]), memberships=members)

    memberships = get_method(rule).run(ensemble, 3, params={"bridge": bridge}).memberships

    expected = compute_reference_memberships(members, 3, rule, bridge)
    np.testing.assert_allclose(memberships, align_columns(expected, memberships), atol=1e-12)


@pytest.mark.parametrize("rule", VOTING_RULES)
def test_unbalanced_partition_is_recovered_from_noisy_relabelled_copies(rule):
    truth = np.repeat([0, 1, 2], [50, 10, 10])
    assert is_same_partition(get_method(rule).run(make_noisy_ensemble(truth, 0), 3).labels, truth)


def test_rows_that_vote_only_for_discarded_clusters_are_flagged():
    result = get_method("svc").run(Ensemble(np.repeat([[0], [1], [2]], [4, 3, 2], axis=0)), 2)

    assert "2 rows" in result.flags["tied_votes"]
    np.testing.assert_array_equal(result.memberships[-2:], 0.5)
