"""The Monte Carlo test for clusters, and its null distributions."""

import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import rankdata

from ensemble_cli.multiview import Subsample
from ensemble_cli.multiview.clusterability import SIGNIFICANCE_LEVEL, compute_p_value
from ensemble_cli.multiview.copula import GaussianCopula, compute_normal_scores
from ensemble_cli.multiview.ensemble import MultiViewEnsemble
from ensemble_cli.multiview.null_model import fit_null_model
from ensemble_cli.preprocessing.feature_types import FeatureSchema, FeatureType


def compute_table_p_value(table, n_resamples=19):
    return compute_p_value(Subsample(np.asarray(table, float), 0), 0, n_resamples)


def make_responses(rng, n_rows, n_items, loading=0.8):
    """Make standard normal columns that share one factor."""
    noise = rng.normal(size=(n_rows, n_items))
    return loading * rng.normal(size=(n_rows, 1)) + np.sqrt(1 - loading**2) * noise


def make_answers(rng, n_rows, n_items, n_levels):
    thresholds = rng.uniform(-1.5, 1.5, (n_levels - 1, 1, n_items))
    return (make_responses(rng, n_rows, n_items) > thresholds).sum(axis=0)


def mask_cells(rng, table):
    return np.where(rng.random(table.shape) < 0.2, np.nan, table)


def make_two_groups(rng, n_rows, offsets):
    return rng.normal(size=(n_rows, len(offsets))) + np.outer(np.arange(n_rows) % 2, offsets)


NULL_TABLES = {
    "yes or no": lambda rng: make_answers(rng, 200, 10, 2),
    "ordinal": lambda rng: make_answers(rng, 200, 10, 5),
    "skipped answers": lambda rng: mask_cells(rng, make_answers(rng, 150, 20, 5)),
    "wide with missing cells": lambda rng: mask_cells(rng, make_responses(rng, 80, 60)),
    "wide and skewed": lambda rng: np.exp(make_responses(rng, 150, 60, 0.95)),
    "mixed uniform": lambda rng: rng.random((300, 4)) * [8, 4, 2, 1] @ rng.normal(size=(4, 4)),
    "repeated rows": lambda rng: make_responses(rng, 80, 5).repeat(rng.integers(1, 5, 80), axis=0),
}
CLUSTERED_TABLES = {
    "overlapping, rotated": lambda rng: make_two_groups(rng, 600, np.full(5, 3 / 5**0.5)),
    "one bimodal column": lambda rng: make_two_groups(rng, 300, [4.5, 0, 0]),
    "few rows, many columns": lambda rng: make_two_groups(rng, 20, np.full(200, 1.5)),
    "latent classes": lambda rng: (rng.random((3, 12)) < 0.5).repeat(100, 0) ^ (rng.random((300, 12)) < 0.1),
    "two repeated points": lambda _: np.repeat([[0.5, 1.5], [3.5, 7.5]], 50, axis=0),
    "a small distant group": lambda rng: rng.normal(size=(1000, 1)) + 12 * (np.arange(1000) < 12)[:, None],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NULL_TABLES)
def test_tables_without_clusters_are_rarely_significant(name):
    # A test of exact size fails this with a probability of 0.014.
    p_values = [compute_table_p_value(NULL_TABLES[name](np.random.default_rng(seed))) for seed in range(4)]
    assert sum(p_value <= SIGNIFICANCE_LEVEL for p_value in p_values) <= 1


def test_answers_from_one_trait_with_uneven_thresholds_are_not_significant():
    assert compute_table_p_value(make_answers(np.random.default_rng(0), 500, 10, 5)) > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("name", CLUSTERED_TABLES)
def test_tables_with_clusters_are_significant(name):
    assert compute_table_p_value(CLUSTERED_TABLES[name](np.random.default_rng(0))) <= SIGNIFICANCE_LEVEL


@pytest.mark.parametrize(("n_resamples", "expected"), [(10, 1 / 20), (19, 1 / 20), (33, 1 / 34)])
def test_the_smallest_p_value_follows_n_resamples_and_reaches_the_level(n_resamples, expected):
    table = make_two_groups(np.random.default_rng(0), 40, [9, 9])
    assert compute_table_p_value(table, n_resamples) == expected


@pytest.mark.parametrize("table", [np.ones((30, 2)), [[0], [1], [9]], np.arange(40)[:, None] % 2])
def test_a_table_that_cannot_show_clusters_is_not_significant(table):
    assert compute_table_p_value(table) > 0.5


def test_the_p_value_is_invariant_to_the_order_of_rows_and_columns():
    table = make_responses(np.random.default_rng(0), 60, 4)
    assert compute_table_p_value(table) == compute_table_p_value(table[::-1, ::-1])


def test_normal_scores_are_the_gaussian_quantiles_of_the_mid_ranks():
    values = np.random.default_rng(0).integers(0, 9, (25, 3)).astype(float)
    np.testing.assert_allclose(compute_normal_scores(values), ndtri((rankdata(values, axis=0) - 0.5) / 25))


def test_the_copula_recovers_the_latent_correlation_of_binary_variables():
    rng = np.random.default_rng(0)
    answers = (make_responses(rng, 10_000, 3) > [-0.8, 0, 0.8]).astype(float)
    correlations = GaussianCopula(answers, np.ones(3, bool), rng).correlations
    np.testing.assert_allclose(correlations[np.triu_indices(3, 1)], 0.8**2, atol=0.04)


def test_a_null_sample_has_one_category_in_each_nominal_variable():
    rng = np.random.default_rng(0)
    indicators = np.eye(3)[make_answers(rng, 300, 2, 3)].reshape(300, 6)
    schema = FeatureSchema(np.full(6, FeatureType.NOMINAL), np.arange(6) // 3, np.zeros(6, int))
    model = fit_null_model(MultiViewEnsemble(indicators, 0, schema=schema).subsample, rng)
    assert len(np.unique(model.draw_points(rng).round(6), axis=0)) <= 3 * 3
