"""The verdict: its wording given the evidence, and the replicate behind the word "stable"."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest

from ensemble_cli.clustering import repetition
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.replicate import Replicate, can_be_stable
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.clustering.verdict import Verdict, explain_selected_k
from ensemble_cli.errors import MethodError
from ensemble_cli.multiview import KSelection, SelectionReason, ValidityIndices
from ensemble_cli.preprocessing.table import convert_table
from tests.clustering.tables import make_separated_blobs

LABELS = np.repeat([0, 1, 2], 20)
SEPARATED = ValidityIndices(3, 0.9, 0.9)
TOUCHING = SEPARATED._replace(density_drop=0.5)
UNSTABLE = SEPARATED._replace(stability=0.699)
DOUBTED = "Found 3 clusters with uncertain borders"
UNCERTAIN = "The number of clusters k is uncertain"


def build_selection(validity=SEPARATED, second_agreement=0.5, **changes):
    validity_by_k = {3: validity, 5: ValidityIndices(5, second_agreement, 0.9)}
    selection = KSelection([3, 5], 3, (2, 9), validity_by_k, SelectionReason.SCORE, 0.02)
    return replace(selection, **changes)


def build_verdict(validity=SEPARATED, replicate_labels=LABELS, second_agreement=0.5, **changes):
    selection, replicate = build_selection(validity, second_agreement), None
    if can_be_stable(validity, selection, is_k_given=False):
        replicate = Replicate(lambda: replicate_labels, LABELS)
    return replace(Verdict(3, None, [3, 5], selection, 100, validity, replicate, {}, None), **changes)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({}, "Found 3 well-separated clusters."),
        ({"validity": TOUCHING}, "Found 3 stable clusters, some of which touch or overlap."),
        ({"second_agreement": 0.88}, "Found 3 well-separated clusters. A close second is k = 5."),
        (
            {"validity": TOUCHING, "second_agreement": 0.88},
            f"Found 3 clusters. {UNCERTAIN}. A close second is k = 5.",
        ),
        (
            {"validity": UNSTABLE},
            f"{DOUBTED} (minimum cluster stability 0.69). {UNCERTAIN}.",
        ),
        (
            {"replicate_labels": np.r_[3, LABELS[1:]]},
            f"Found 3 clusters. {UNCERTAIN}: a repetition on a subsample gives k = 4.",
        ),
        (
            # Half of each cluster moves: (270 - 570² / 1770) / (570 - 570² / 1770) = 0.224.
            {"replicate_labels": np.roll(LABELS, 10)},
            f"{DOUBTED} (ARI 0.22 with a repetition on a subsample). {UNCERTAIN}.",
        ),
        (
            {"min_resample_jaccard": 0.6},
            f"{DOUBTED} (minimum Jaccard index 0.60 on resamples). {UNCERTAIN}.",
        ),
    ],
)
def test_the_verdict_claims_only_what_the_evidence_supports(evidence, expected):
    verdict = build_verdict(**evidence)
    assert str(verdict) == f"{expected} The test for clusters gives p = 0.02."
    assert verdict.is_stable == (UNCERTAIN not in expected)


def test_another_partition_is_not_called_stable_because_it_was_not_repeated():
    verdict = build_verdict(requested_k=3, k_selection=build_selection(candidate_ks=[5, 3]))
    assert "It gives 3 well-separated clusters. The best partition has 5 clusters." in str(verdict)


def test_a_test_that_is_not_significant_shows_no_absence_of_clusters():
    selection = build_selection(p_value=0.314)
    assert str(build_verdict(k=1, k_selection=selection, resample_k_counts={1: 7, 3: 3})) == (
        "No significant evidence of clusters (p = 0.31). The candidate partitions (k = 3, 5) may be "
        "arbitrary splits. The same k results from 7 of 10 resamples."
    )


@pytest.mark.parametrize(("k_counts", "expected"), [({3: 5, 4: 5}, True), ({3: 4, 4: 6}, False)])
def test_resamples_that_mostly_select_another_k_overrule_the_replicate(k_counts, expected):
    assert build_verdict(resample_k_counts=k_counts).is_stable == expected


def test_the_verdict_says_if_the_null_samples_limit_the_p_value():
    assert str(build_verdict(n_null_samples=49)).endswith("p = 0.02, its minimum with 49 null samples.")


def test_a_replicate_that_fails_supports_no_claim():
    def raise_error():
        raise MethodError("no result")

    assert str(build_verdict(replicate=Replicate(raise_error, LABELS))).startswith("Found 3 clusters. ")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "highest score on the shortlist\\.$"),
        ({"second_agreement": 0.95}, "on the shortlist.*By its score alone, k = 5 would"),
        ({"second_agreement": 0.95, "reason": SelectionReason.PERSISTENCE}, "modes of the density.*k = 5"),
        ({"second_agreement": 0.95, "reason": SelectionReason.SEPARATION}, "far apart.*k = 5"),
        ({"unconstrained_best_k": 12}, "highest score from 2 to 9. Without that range, k = 12"),
    ],
)
def test_the_explanation_names_the_rule_that_decided(changes, expected):
    assert re.search(expected, explain_selected_k(build_selection(**changes)))


@pytest.mark.parametrize("method", ["auto", "lwea"])
def test_the_replicate_runs_once_when_needed_on_other_rows_with_another_seed(monkeypatch, method):
    calls, build_analysis = [], repetition.Analysis

    def record_call(table, settings):
        calls.append((table.features.shape[0], settings.seed, settings.k, settings.resamples))
        return build_analysis(table, settings)

    monkeypatch.setattr(repetition, "Analysis", record_call)
    points = make_separated_blobs((60, 40, 20))[0]
    first_value = points[0, 0].tobytes()
    verdict = Verdict.from_clustering(cluster_table(convert_table(points), Settings(method=method)))
    assert not calls
    points[:] = 0  # the table shares this memory

    pickled = pickle.dumps(verdict)
    assert len(pickled) < 5000
    assert first_value not in pickled
    assert str(pickle.loads(pickled)) == str(verdict)
    assert str(verdict).startswith("Found 3 well-separated clusters.")
    [(n_rows, seed, k, n_null_samples)] = calls
    assert (n_rows, k, n_null_samples) == (108, None, 0)
    assert seed != 0


def test_the_replicate_is_invariant_to_the_order_of_rows_and_columns():
    points = make_separated_blobs((90, 80, 70), n_features=5, min_distance=3.5)[0]
    first, second = (
        cluster_table(convert_table(each), Settings(k=3, always_select_k=True)).replicate.result
        for each in (points, points[::-1, ::-1])
    )
    assert first == second
    assert first.ari < 1
