"""The types that are inferred from numbers, and the column statistics behind them."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from ensemble_cli.preprocessing.column_summary import summarize_columns
from ensemble_cli.preprocessing.feature_types import FeatureType, infer_feature_types


def infer_type_names(values):
    return [FeatureType(each).name.lower() for each in infer_feature_types(values)]


def test_each_column_of_a_narrow_table_gets_its_own_type():
    index = np.arange(200.0)
    values = np.c_[index / 7, index % 2 * 5 + 1, index % 5 + 1, index % 11, index % 12, index % 5 / 2]
    values[3] = np.nan
    expected = ["continuous", "binary", "ordinal", "ordinal", "continuous", "continuous"]
    assert infer_type_names(values) == infer_type_names(csr_array(values)) == expected


def test_a_fraction_in_the_last_row_makes_a_column_continuous():
    assert infer_type_names(np.r_[np.arange(500) % 5, 2.5][:, None]) == ["continuous"]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng, shape: rng.poisson(rng.lognormal(5, 2, shape[1]), shape), "count"),
        (lambda rng, shape: rng.poisson(0.3, shape) * 0.7, "count"),
        (lambda rng, shape: rng.integers(0, 256, shape), "continuous"),
        (lambda rng, shape: rng.integers(1, 6, shape), "ordinal"),
        (lambda rng, shape: rng.random(shape) < 0.2, "binary"),
    ],
    ids=["dense counts", "mostly zeros", "pixels", "ratings", "indicators"],
)
def test_a_wide_table_holds_counts_only_if_they_are_unbounded_or_mostly_zero(draw, expected):
    values = draw(np.random.default_rng(0), (100, 80)).astype(float)
    assert set(infer_type_names(values)) == {expected}


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_the_column_summary_matches_numpy(convert):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((1037, 7)) < 0.1, np.nan, rng.integers(-1, 3, (1037, 7)) + np.arange(7) % 3)
    summary = summarize_columns(convert(values))
    minima, maxima = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    masks = ~np.isnan(values), values == minima, values == maxima, values == 0
    np.testing.assert_array_equal(summary[:6], [minima, maxima, *(mask.sum(axis=0) for mask in masks)])
