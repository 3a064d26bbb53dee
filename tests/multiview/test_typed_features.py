"""The treatment of each feature type, of missing values, of duplicates and of several tables."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from ensemble_cli.multiview import MultiViewEnsemble, Subsample, impute_table, select_k
from ensemble_cli.multiview.discretization import build_latent_class_model
from ensemble_cli.multiview.imputation import HotDeckImputer
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType, infer_feature_types
from tests.clustering.tables import make_separated_blobs


def assert_truth_is_selected(values, truth, schema=None, min_ari=0.95):
    multiview = MultiViewEnsemble(values, 0, schema=schema)
    with multiview.limit_threads():
        k = select_k(multiview, n_resamples=0).k
    assert k == truth.max() + 1
    subsample_truth = truth[multiview.subsample.row_indices]
    assert adjusted_rand_score(subsample_truth, multiview.get_partition(k).labels) >= min_ari


def join_tables(*tables):
    types = np.concatenate([infer_feature_types(table) for table in tables])
    table_indices = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    return np.hstack(tables), FeatureSchema(types, np.arange(len(types)), table_indices)


def make_counts(mean_count):
    """Three profiles that differ little, at two sequencing depths that differ tenfold."""
    rng, truth = np.random.default_rng(0), np.arange(90) % 3
    rates = mean_count * rng.lognormal(0, 1.5, 400) * rng.lognormal(0, 0.5, (3, 400))
    return rng.poisson(rates[truth] * np.where(np.arange(90) % 2, 10, 1)[:, None]).astype(float), truth


def test_dense_counts_are_not_clustered_by_their_totals():
    assert_truth_is_selected(*make_counts(20))


def test_sparse_and_dense_storage_of_counts_give_the_same_embedding():
    counts, _ = make_counts(0.1)
    dense, sparse = (Subsample(each, 0).embeddings[0] for each in (counts, csr_array(counts)))
    np.testing.assert_allclose(dense, sparse, atol=1e-6)


def test_rows_that_lack_a_block_of_features_do_not_form_their_own_clusters():
    rng, truth = np.random.default_rng(0), np.arange(150) % 3
    values = rng.normal(size=(3, 120))[truth] + rng.normal(size=(150, 120))
    values[::2, 40:] = np.nan
    assert_truth_is_selected(values, truth)


def test_an_imputed_value_is_an_observed_one_from_the_same_cluster():
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    complete = 20.0 * truth[:, None] + rng.normal(size=(200, 3))
    values = complete.copy()
    values[:50, 0] = np.nan
    imputed = impute_table(values, FeatureSchema.from_values(values), seed=0)
    np.testing.assert_array_equal(imputed[50:], complete[50:])
    assert np.isin(imputed[:50, 0], complete[50:, 0]).all()
    assert np.abs(imputed - complete).max() < 8
    assert len(np.unique(imputed[:50, 0])) > 25


def test_a_missing_category_is_imputed_as_exactly_one_category():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=100), np.eye(3)[rng.integers(0, 3, 100)]]
    values[:40, 1:] = np.nan
    types = np.array([FeatureType.CONTINUOUS, *[FeatureType.NOMINAL] * 3])
    schema = FeatureSchema(types, np.array([0, 1, 1, 1]), np.zeros(4, int))
    imputed = HotDeckImputer.from_rows(values, schema).transform(csr_array(values), rng)
    assert (imputed[:, 1:].sum(axis=1) == 1).all()


def test_a_row_without_observed_values_is_not_subsampled():
    values = np.random.default_rng(0).normal(size=(50, 3))
    values[[4, 9]] = np.nan
    assert set(range(50)) - set(Subsample(values, 0).row_indices) == {4, 9}


def test_the_embedding_of_incomplete_rows_is_invariant_to_row_and_column_order():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=(120, 3)), rng.integers(0, 2, 120), rng.integers(1, 6, 120)]
    values[rng.random(values.shape) < 0.15] = np.nan
    shuffled = values[rng.permutation(120)][:, rng.permutation(5)]
    np.testing.assert_array_equal(Subsample(values, 0).embeddings[0], Subsample(shuffled, 0).embeddings[0])


def test_the_origin_and_direction_of_an_ordinal_scale_do_not_matter():
    answers = np.random.default_rng(0).choice(5, (150, 6), p=[0.35, 0.3, 0.2, 0.1, 0.05]).astype(float)
    first, *others = (Subsample(each, 0).embeddings[0] for each in (answers, answers + 1, 5 - answers))
    assert all(np.array_equal(first, other) for other in others)


def test_the_latent_class_model_marginalizes_missing_answers():
    values = np.array([[0, 0], [0, 0], [1, 1], [1, 1], [np.nan, np.nan], [1, np.nan]])
    model = build_latent_class_model(values, FeatureSchema.from_values(values))
    responsibilities = model.fit(np.array([0, 0, 1, 1, 0, 1]), tolerance=1e-12).responsibilities
    np.testing.assert_allclose(responsibilities[4], responsibilities.mean(axis=0), atol=1e-4)  # the prior
    assert responsibilities[4, 1] < responsibilities[5, 1] < responsibilities[3, 1]


def test_many_copies_of_a_record_inside_a_cluster_do_not_split_it():
    rng, truth = np.random.default_rng(0), np.arange(240) % 4
    values = rng.normal(size=(4, 64))[truth] + rng.normal(size=(240, 64))
    rows = np.r_[np.arange(240), np.repeat([0, 1], 30)]
    assert_truth_is_selected(values[rows], truth[rows])


def test_unevenly_repeated_coordinates_are_clustered_as_distinct_points():
    points, truth = make_separated_blobs((5, 5, 5), 2, min_distance=40)
    rows = np.repeat(np.arange(15), np.random.default_rng(0).integers(20, 60, 15))
    assert_truth_is_selected(points[rows], truth[rows])


def test_equal_answers_in_a_survey_stay_separate_rows():
    answers = np.random.default_rng(0).integers(0, 2, (300, 6)).astype(float)
    assert len(Subsample(answers, 0).row_indices) == 300


def test_coordinates_share_a_scale_although_their_ranges_differ():
    rng, truth = np.random.default_rng(0), np.arange(200) % 4
    centres = np.array([[0, 0], [0.03, 2], [0.01, 4.5], [-0.04, 7]])
    assert_truth_is_selected(centres[truth] + rng.normal(0, 0.02, (200, 2)), truth)


@pytest.mark.parametrize("step", [1, -1])
def test_a_narrow_table_is_not_outweighed_by_a_wide_one(step):
    rng, first, second = np.random.default_rng(0), np.arange(200) % 2, np.arange(200) // 2 % 2
    narrow = 5.0 * first[:, None] + rng.normal(size=(200, 3))
    wide = 1.5 * second[:, None] + rng.normal(size=(200, 1200))
    values, schema = join_tables(*[narrow, wide][::step])
    assert_truth_is_selected(values, 2 * first + second, schema)


def test_a_far_value_in_one_column_is_data():
    rng, truth = np.random.default_rng(0), (np.arange(400) % 8 == 0).astype(int)
    fees = np.where(truth, 99.0, rng.integers(9, 15, 400))
    assert_truth_is_selected(np.c_[fees, rng.normal(size=(400, 2))], truth)
