"""Paired tests and Holm's correction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ensemble_cli.metrics.paired_tests import adjust_holm, run_paired_test


@given(st.integers(0, 10**6), st.integers(2, 100))
def test_paired_tests_equal_scipys(seed, n_pairs):
    first, second = np.random.default_rng(seed).normal([[0.3], [0]], size=(2, n_pairs))
    assert run_paired_test(first, second, "t") == (
        pytest.approx(stats.ttest_rel(first, second).pvalue),
        np.sign(sum(first - second)),
    )
    assert run_paired_test(first, second, "wilcoxon")[0] == pytest.approx(
        stats.wilcoxon(first, second).pvalue
    )


@pytest.mark.parametrize("n_pairs", [8, 90])
def test_wilcoxon_with_ties_and_zeros_equals_scipys(n_pairs):
    # SciPy enumerates all sign flips for the short sample, and approximates for the long one.
    differences = np.random.default_rng(1).integers(-2, 4, n_pairs).astype(float)
    assert run_paired_test(differences, np.zeros(n_pairs), "wilcoxon")[0] == pytest.approx(
        stats.wilcoxon(differences).pvalue
    )


def test_wilcoxon_sign_follows_the_ranks_not_the_mean():
    assert run_paired_test(np.array([1.0] * 11 + [-100]), np.zeros(12), "wilcoxon")[1] == 1


@pytest.mark.parametrize("test", ["t", "wilcoxon"])
def test_samples_that_differ_by_rounding_error_give_a_p_value_of_one(test):
    assert run_paired_test(np.full(20, 0.1 + 0.2), np.full(20, 0.3), test) == (1.0, 0)


def test_constant_difference_gives_a_t_test_p_value_of_zero():
    assert run_paired_test(np.full(4, 0.25), np.full(4, 0.5), "t") == (0.0, -1)


def test_one_complete_pair_gives_a_nan_p_value():
    assert np.isnan(run_paired_test(np.array([1, np.nan, 3]), np.array([0, 2, np.nan]), "t")[0])


def test_holm_adjusted_p_values_are_monotonic_and_skip_nan():
    # Sorted: 0.005 × 4, 0.01 × 3, 0.03 × 2, then 0.04 × 1 raised to the one before it.
    adjusted = adjust_holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    assert adjusted == pytest.approx([0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True)
    assert adjust_holm(np.array([0.6, 0.9])).tolist() == [1, 1]
