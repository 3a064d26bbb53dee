"""Clustering a table: the selected k, the other candidate partitions, invariances and invalid settings."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

from benchmarks.synthetic import NULL_GENERATORS, make_case, make_survey
from ensemble_cli import ConsensusClustering, InputError
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.multiview import k_selection
from ensemble_cli.preprocessing.table import convert_table
from tests.clustering.tables import make_rings, make_separated_blobs
from tests.partitions import is_same_partition

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def fit_estimator(points, **options):
    return ConsensusClustering(**options).fit(points)


def make_blobs_with_rare_cluster(n_rows, n_features):
    points, truth = make_separated_blobs((n_rows // 2, n_rows // 2, n_rows // 400), n_features)
    points[truth == 2] += 40
    return points, truth


def make_blobs_with_equal_rows():
    points, truth = make_separated_blobs((100, 100, 100), 8)
    return np.vstack([points, np.full((400, 8), 9.0)]), np.r_[truth, np.full(400, 3)]


def make_triplicated_blobs(noise_std):
    points, truth = (np.repeat(each, 3, axis=0) for each in make_separated_blobs((12, 10, 10), 30))
    return points + noise_std * np.random.default_rng(0).normal(size=points.shape), truth


def make_bands_with_noise_feature():
    rng, truth = np.random.default_rng(0), np.arange(800) % 5
    return np.c_[np.array([0, 6, 12, 30, 36])[truth], np.zeros(800)] + rng.normal(size=(800, 2)), truth


def make_blobs_with_outliers():
    points, truth = make_separated_blobs((150, 100, 80), 6)
    return np.vstack([points, 1000 * np.random.default_rng(0).normal(size=(5, 6))]), truth


TABLES = {
    "57 clusters": lambda: make_separated_blobs([15] * 57, 16),
    "a rare cluster": lambda: make_blobs_with_rare_cluster(12_000, 8),
    "a rare cluster in the plane": lambda: make_blobs_with_rare_cluster(4000, 2),
    "equal rows": make_blobs_with_equal_rows,
    "exact triplicates": lambda: make_triplicated_blobs(0),
    "repeated measurements": lambda: make_triplicated_blobs(0.1),
    "few rows": lambda: make_separated_blobs((10, 10), 300, min_distance=40),
    "bands beside noise": make_bands_with_noise_feature,
    "rings": make_rings,
    "extreme outliers": make_blobs_with_outliers,
}


@pytest.mark.parametrize("name", TABLES)
def test_the_ground_truth_is_recovered_without_k(name):
    points, truth = TABLES[name]()
    model = fit_estimator(points)
    assert model.n_clusters_ == truth.max() + 1
    assert adjusted_rand_score(truth, model.labels_[: len(truth)]) > 0.97


@pytest.mark.parametrize(
    ("name", "min_ari"), [("leukaemia_all", 0.6), ("bbc_embeddings", 0.85), ("skewed_spending", 0.95)]
)
@pytest.mark.slow
def test_real_datasets_reach_a_minimum_ari_without_k(shared, name, min_ari):
    frame = pd.read_csv(shared / "cases" / "clusters" / f"{name}.csv.gz")
    assert adjusted_rand_score(frame["class"], fit_estimator(frame).labels_) >= min_ari


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [None, 5])
def test_bands_beside_a_noise_feature_are_recovered_at_several_seeds(shared, k, seed):
    frame = pd.read_csv(shared / "cases" / "clusters" / "bands_beside_noise.csv.gz")
    assert (
        adjusted_rand_score(frame["class"], fit_estimator(frame, n_clusters=k, random_state=seed).labels_)
        >= 0.85
    )


@pytest.mark.parametrize("seed", [33, 36])
def test_bands_with_low_persistence_are_not_cut_along_the_noise_feature(seed):
    rng, truth = np.random.default_rng(seed), np.arange(1000) % 5
    points = np.c_[np.array([0, 5, 8.5, 19, 24])[truth], np.zeros(1000)] + rng.normal(size=(1000, 2))
    assert adjusted_rand_score(truth, fit_estimator(points, n_clusters=5).labels_) > 0.85


def count_recent_customers_in_lapsed_cluster(recency, labels):
    return (labels[recency < 60] == np.bincount(labels[recency > 450]).argmax()).sum()


@pytest.mark.parametrize("seed", [0, 9])
@pytest.mark.slow
def test_recent_cdnow_customers_are_not_in_the_lapsed_cluster(shared, seed):
    frame = pd.read_csv(shared / "cases" / "clusters" / "cdnow_rfm.csv")
    assert (
        count_recent_customers_in_lapsed_cluster(
            frame["recency"], fit_estimator(frame, random_state=seed).labels_
        )
        == 0
    )


@pytest.mark.parametrize("seed", [0, 6, 13])
@pytest.mark.slow
def test_a_mode_of_low_persistence_does_not_join_recent_and_lapsed_customers(seed):
    """A cohort that buys at uneven rates and then drops out: a dense corner and a sparse tail."""
    rng, n = np.random.default_rng(seed), 2000
    age = rng.uniform(460, 545, n)
    active = np.minimum(age, rng.exponential(1 / rng.gamma(0.6, 1 / 80, n)))
    repeats = rng.poisson(rng.gamma(0.55, 1 / 70, n) * active)
    recency = (age - active * rng.beta(np.maximum(repeats, 1e-9), 1)).round()
    points = np.c_[recency, repeats + 1, (repeats + 1) * rng.lognormal(3.3, 0.6, n)]
    assert count_recent_customers_in_lapsed_cluster(recency, fit_estimator(points).labels_) == 0


@pytest.mark.parametrize(("n_questions", "n_choices"), [(11, 2), (6, 4), (6, 12)])
def test_a_repeated_answer_pattern_does_not_form_its_own_cluster(n_questions, n_choices):
    points, truth = make_survey(np.random.default_rng(0), n_questions, n_choices, 2000, 3)
    model = fit_estimator(points)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(truth, model.labels_) > 0.85


def test_a_block_of_empty_documents_does_not_increase_the_jitter_of_the_others():
    rng, truth = np.random.default_rng(0), np.arange(150) % 4
    counts = rng.poisson(np.where(np.arange(300) % 4 == truth[:, None], 0.5, 0.03))
    labels = fit_estimator(np.vstack([counts, np.zeros((1200, 300))])).labels_
    assert is_same_partition(labels, np.r_[truth, np.full(1200, 4)])


def test_sentinel_outliers_do_not_affect_the_clusters():
    points, truth = make_separated_blobs((150, 120, 100), 8)
    points = np.where(np.random.default_rng(0).random(points.shape) < 0.03, 9999, points.round())
    assert adjusted_rand_score(truth, fit_estimator(points).labels_) > 0.95


@pytest.mark.parametrize("family", NULL_GENERATORS)
def test_null_data_has_no_clusters_but_has_candidate_partitions(family):
    points = make_case(family, 1)[0][:400, :30]
    model = fit_estimator(points)
    assert (model.n_clusters_, model.structure_found_) == (1, False)
    assert model.verdict_.startswith("No significant evidence of clusters (p = ")
    assert [len(set(labels)) for labels in model.levels_.values()] == list(model.levels_) != []


@pytest.mark.slow
def test_the_false_positive_rate_on_null_data_is_at_most_4_percent():
    false_positives = [
        fit_estimator(make_case(family, seed)[0]).structure_found_
        for family in NULL_GENERATORS
        for seed in range(900, 920)
    ]
    assert np.mean(false_positives) <= 0.04


@pytest.mark.parametrize(
    "points",
    [
        np.random.default_rng(0).integers(0, 2, (400, 3)) * 1.0,
        np.random.default_rng(0).normal(size=(900, 2)).round(),
        np.random.default_rng(0).uniform(size=(6000, 1)),
        np.ones((30, 2)),
    ],
    ids=["binary", "rounded", "one column", "all equal"],
)
def test_repeated_values_and_random_spacings_are_not_clusters(points):
    assert fit_estimator(points).n_clusters_ == 1


def test_copying_every_row_does_not_change_the_p_value():
    points = np.random.default_rng(1).normal(size=(60, 3))
    assert fit_estimator(np.repeat(points, 10, axis=0)).p_value_ == fit_estimator(points).p_value_ > 0.05


def test_blank_rows_do_not_count_towards_the_rows_needed_to_select_k():
    points = np.random.default_rng(0).normal(size=(20, 3))
    points[4:] = np.nan
    with pytest.raises(InputError, match="at least 10 rows with a value, got 4"):
        fit_estimator(points)


def test_the_overlapping_classes_of_wine_are_clusterable():
    assert fit_estimator(load_wine().data).n_clusters_ == 3


def test_an_independent_categorical_feature_neither_creates_nor_splits_clusters():
    rng = np.random.default_rng(0)
    category = np.eye(3)[rng.integers(0, 3, 400)]
    assert fit_estimator(np.hstack([rng.normal(size=(400, 3)), category])).n_clusters_ == 1
    assert fit_estimator(np.hstack([make_separated_blobs((200, 200))[0], category])).n_clusters_ == 2


def test_nested_clusters_rank_finest_first_and_a_given_k_reproduces_each_candidate():
    points, truth = make_separated_blobs((50, 50), n_features=5)
    points, truth = np.vstack([points, points + 60]), np.r_[truth, truth + 2]
    partitions = fit_estimator(points).levels_
    assert next(iter(partitions)) == 4
    assert is_same_partition(partitions[4], truth)
    assert is_same_partition(partitions[2], truth // 2)
    wines = load_wine().data
    for k, labels in fit_estimator(wines).levels_.items():
        assert (fit_estimator(wines, n_clusters=k).labels_ == labels).all()


@pytest.mark.parametrize("scaling", ["auto", "zscore"])
def test_labels_are_invariant_to_row_order_column_order_and_a_constant_column(scaling):
    rng = np.random.default_rng(0)
    points = np.c_[rng.normal(size=(2300, 4)), rng.integers(0, 5, 2300)]  # no split is clearly best
    rows, columns = rng.permutation(2300), rng.permutation(5)
    shuffled = np.c_[np.full(2300, 7), points[rows][:, columns]]
    labels, shuffled_labels = (
        fit_estimator(table, n_clusters=5, scaling=scaling).labels_ for table in (points, shuffled)
    )
    assert is_same_partition(labels[rows], shuffled_labels)


@pytest.mark.parametrize("n_ones", [100, 150])
def test_labels_are_invariant_to_the_coding_of_a_binary_feature(n_ones):
    rng = np.random.default_rng(0)
    frame, indicator = pd.DataFrame(rng.normal(size=(300, 4))), np.arange(300) < n_ones
    frame[0] += indicator
    codings = indicator * 1, 1 - indicator, indicator * 5 + 1, np.where(indicator, "f", "m")
    first, *others = (
        fit_estimator(frame.add_prefix("v").assign(sex=coding), n_clusters=4).labels_ for coding in codings
    )
    assert all((first == labels).all() for labels in others)


def test_a_sparse_matrix_gives_the_labels_of_its_dense_equivalent():
    rng, truth = np.random.default_rng(0), np.arange(200) % 3
    counts = rng.poisson(np.where(np.arange(300) % 3 == truth[:, None], 0.4, 0.05))
    labels = fit_estimator(csr_array(counts)).labels_
    assert is_same_partition(labels, truth)
    assert (labels == fit_estimator(counts).labels_).all()


def test_an_explicit_scaling_replaces_the_selected_one():
    rng = np.random.default_rng(0)
    points = np.c_[rng.uniform(0, 1000, 300), np.arange(300) % 2 + 0.03 * rng.normal(size=300)]
    assert is_same_partition(fit_estimator(points, n_clusters=2).labels_, np.arange(300) % 2)
    unscaled = fit_estimator(points, n_clusters=2, scaling="none").labels_
    assert abs(points[unscaled == 0, 0].mean() - points[unscaled == 1, 0].mean()) > 400


def test_the_target_column_of_a_dataframe_is_excluded_as_in_a_file():
    iris = load_iris(as_frame=True).frame
    with pytest.warns(UserWarning, match="'target'"):
        labels = fit_estimator(iris, n_clusters=3).labels_
    assert (labels == fit_estimator(iris.drop(columns="target"), n_clusters=3).labels_).all()


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_the_selected_k_is_invariant_to_the_magnitude_of_the_values(unit):
    assert fit_estimator(make_separated_blobs()[0] * unit).n_clusters_ == 3


@pytest.mark.parametrize(
    ("k_range", "at_edge"), [((2, 4), True), ((2, 6), True), ((8, 9), True), ((2, 9), False)]
)
def test_a_best_k_at_or_beyond_the_edge_of_k_range_is_detected(k_range, at_edge):
    selection = cluster_table(
        convert_table(make_separated_blobs([40] * 6)[0]), Settings(k_range=k_range)
    ).k_selection
    assert (selection.is_at_range_edge, selection.unconstrained_best_k) == (at_edge, 6)
    assert k_range[0] <= selection.k <= k_range[1]
    assert list(selection.validity_by_k) == list(range(k_range[0], k_range[1] + 1))


@pytest.mark.parametrize(
    "options", [{"k_range": (1, 5)}, {"k_range": (5, 2)}, {"k_range": 5}, {"n_resamples": 1}, {"n_jobs": 0}]
)
def test_an_invalid_search_option_raises_input_error_with_its_keyword_and_value(options):
    [(keyword, value)] = options.items()
    with pytest.raises(InputError, match=f"`{keyword}` must be") as raised:
        fit_estimator(make_separated_blobs()[0], **options)
    assert (raised.value.parameter, raised.value.value) == (keyword, value)


def test_a_finer_separated_partition_needs_nearly_the_best_score(monkeypatch):
    """Many weak features carry the classes, and four strong ones a confounder, such as sex."""
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    points = rng.normal(size=(120, 1500))
    points[:, :150] += truth[:, None] * rng.normal(size=150)
    points[:, -4:] = 4 * (np.arange(120) % 4 < 2)[:, None] + 0.2 * rng.normal(size=(120, 4))
    assert is_same_partition(fit_estimator(points).labels_, truth)
    monkeypatch.setattr(k_selection, "_MIN_FINER_SCORE_RATIO", 0)  # the ablation
    assert fit_estimator(points).n_clusters_ > 2
