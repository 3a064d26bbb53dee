"""External and internal validity indices, against scikit-learn and hand calculations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics as sklearn_metrics

from ensemble_cli.errors import InputError
from ensemble_cli.metrics import internal
from ensemble_cli.metrics.scorer import METRICS, Scorer


def compute_reference_fscore(ground_truth, labels):
    pairs = np.triu_indices(len(ground_truth), 1)
    is_same_cluster = [(np.array(each)[:, None] == np.array(each))[pairs] for each in (ground_truth, labels)]
    return sklearn_metrics.f1_score(*is_same_cluster, zero_division=1.0)


REFERENCE_METRICS = {
    "fscore": compute_reference_fscore,
    "hs": sklearn_metrics.homogeneity_score,
    "nmi": sklearn_metrics.normalized_mutual_info_score,
    "nmi_geometric": lambda a, b: sklearn_metrics.normalized_mutual_info_score(
        a, b, average_method="geometric"
    ),
    "nmi_max": lambda a, b: sklearn_metrics.normalized_mutual_info_score(a, b, average_method="max"),
    "ari": sklearn_metrics.adjusted_rand_score,
    "ami": sklearn_metrics.adjusted_mutual_info_score,
}
INTERNAL_METRICS = [name for name, metric in METRICS.items() if metric.needs_features]


def assert_equals_scikit_learn(ground_truth, labels):
    expected = {name: reference(ground_truth, labels) for name, reference in REFERENCE_METRICS.items()}
    assert Scorer(ground_truth).score(labels, REFERENCE_METRICS) == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 90))
def test_external_indices_equal_scikit_learns(seed, n_classes, n_clusters):
    rng = np.random.default_rng(seed)
    ground_truth = rng.integers(n_classes, size=100)
    assert_equals_scikit_learn(
        ground_truth, np.where(rng.random(100) < 0.5, ground_truth, rng.integers(n_clusters, size=100))
    )


@pytest.mark.parametrize("ground_truth", [[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("labels", [[7, 7, 7, 7], [0, 1, 0, 1], ["b", "b", "a", "a"], [-1, 5, 2, 3]])
def test_degenerate_labelings_equal_scikit_learns(ground_truth, labels):
    assert_equals_scikit_learn(ground_truth, labels)


def test_ari_does_not_overflow_on_many_rows():
    ground_truth = np.arange(300_000) % 2
    labels = np.where(np.arange(300_000) % 5 == 0, 0, ground_truth).astype(np.uint8)
    assert Scorer(ground_truth).score(labels, ["ari"])["ari"] == pytest.approx(
        sklearn_metrics.adjusted_rand_score(ground_truth, labels)
    )


def test_accuracy_matches_one_to_one_and_purity_many_to_one():
    # Clusters 0, 1 and 2 hold aaabb, aa and b: the best matching is 0-a, 2-b or 0-b, 1-a.
    scores = Scorer(list("aaabbaab")).score([0, 0, 0, 0, 0, 1, 1, 2], ["accuracy", "purity"])
    assert scores == {"accuracy": 4 / 8, "purity": 6 / 8}


@pytest.mark.parametrize("scale", [1.0, 1e300, 1e-300])
def test_dunn_indices_equal_a_hand_calculation_at_any_scale(scale):
    # {0, 2} and {5, 9}: separation 3, diameter 4; centroids 6 apart, largest mean radius 2.
    scores = Scorer(None, scale * np.array([[0], [2], [5], [9]])).score(
        [0, 0, 1, 1], ["dunn", "dunn_centroid"]
    )
    assert scores == pytest.approx({"dunn": 3 / 4, "dunn_centroid": 6 / 2})


@pytest.mark.parametrize("max_cached_samples", [0, 3000])
def test_blockwise_scores_equal_those_of_the_full_distance_matrix(max_cached_samples, monkeypatch):
    monkeypatch.setattr(internal, "_MAX_CACHED_SAMPLES", max_cached_samples)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1100, 3))
    scorer = Scorer(None, points)
    distances = cdist(points, points)
    for k in (2, 9):
        labels = np.append(cdist(points[:-1], points[:k]).argmin(axis=1), k)  # the last row is a singleton
        is_same_cluster = labels[:, None] == labels
        assert scorer.score(labels, ["silhouette", "dunn"]) == pytest.approx(
            {
                "silhouette": sklearn_metrics.silhouette_score(points, labels),
                "dunn": distances[~is_same_cluster].min() / distances[is_same_cluster].max(),
            }
        )


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_internal_indices_are_undefined_for_one_cluster_and_for_singletons(labels):
    assert Scorer(None, [[0], [1], [3]]).score(labels, INTERNAL_METRICS) == dict.fromkeys(INTERNAL_METRICS)


def test_dunn_indices_are_undefined_when_all_diameters_are_zero():
    scores = Scorer(None, [[0.1]] * 3 + [[0.7]] * 3).score([0, 0, 0, 1, 1, 1], INTERNAL_METRICS)
    assert scores == {"silhouette": 1.0, "dunn": None, "dunn_centroid": None}


@given(st.integers(0, 10**6))
def test_scores_are_invariant_to_relabelling(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(6, size=50)
    scorer = Scorer(rng.integers(4, size=50), rng.normal(size=(50, 2)))
    assert scorer.score(rng.permutation(list("uvwxyz"))[labels], METRICS) == scorer.score(labels, METRICS)


@pytest.mark.parametrize(
    ("scorer", "name", "message"),
    [
        (Scorer([0, 1, 1]), "nmi", "2 labels for 3 rows"),
        (Scorer([0, 1]), "nmii", "Did you mean 'nmi'"),
        (Scorer([0, 1]), "dunn", "need the features"),
        (Scorer(None, [[0], [1]]), "ari", "needs the ground truth"),
    ],
)
def test_invalid_scoring_request_raises_input_error(scorer, name, message):
    with pytest.raises(InputError, match=message):
        scorer.score([0, 1], [name])
