"""The Friedman test and its post-hoc tests, against Demšar (2006), SciPy and enumeration."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ensemble_cli.metrics.friedman import FriedmanTest
from ensemble_cli.metrics.paired_tests import adjust_holm
from ensemble_cli.resources import DATA_DIRECTORY

# Demšar (2006), JMLR 7, Section 3.2.2: four C4.5 variants on 14 datasets, with no correction for ties.
DEMSAR = FriedmanTest(np.array([3.143, 2.000, 2.893, 1.964]), n_datasets=14)


def test_friedman_reproduces_demsars_worked_example():
    assert DEMSAR.chi2 == pytest.approx(9.28, abs=0.005)
    assert DEMSAR.iman_davenport == pytest.approx(3.69, abs=0.005)
    assert DEMSAR.compute_critical_difference(0.05) == pytest.approx(1.25, abs=0.005)
    assert DEMSAR.compute_critical_difference(0.10) == pytest.approx(1.12, abs=0.005)
    assert DEMSAR.iman_davenport_p_value == pytest.approx(stats.f.sf(3.69, 3, 39), rel=0.01)


def test_holm_finds_two_of_demsars_variants_significantly_different_from_the_control():
    assert (adjust_holm(DEMSAR.compare_with_control(0)) < 0.05).tolist() == [False, True, False, True]
    assert DEMSAR.compare_with_control(0)[1] == pytest.approx(2 * stats.norm.sf(1.143 / 0.488), rel=1e-3)


@pytest.mark.parametrize(
    ("table", "scipy_p_value", "published_p_value"), [(12, 7.49e-7, 7.779e-7), (13, 3.21e-8, 3.705e-8)]
)
def test_fcesqp_tables_reproduce_the_published_p_values(table, scipy_p_value, published_p_value):
    cells = pd.read_csv(DATA_DIRECTORY / "published" / "fcesqp.csv")
    scores = cells[cells["table"] == table].pivot(index="dataset", columns="method", values="mean").dropna()
    friedman = FriedmanTest.from_scores(scores.to_numpy())
    assert friedman.p_value == pytest.approx(scipy_p_value, rel=0.002)
    # The authors had the unrounded scores.
    assert friedman.p_value == pytest.approx(published_p_value, rel=0.15)
    assert list(scores.columns[friedman.mean_ranks.argsort()[:2]]) == ["fcesqp", "weac"]


@given(st.integers(0, 10**6))
def test_friedman_with_ties_equals_scipys(seed):
    scores = np.random.default_rng(seed).integers(4, size=(15, 6)).astype(float)
    friedman = FriedmanTest.from_scores(scores)
    assert (friedman.chi2, friedman.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))


@pytest.mark.parametrize(("k", "alpha", "q"), [(2, 0.05, 1.960), (10, 0.05, 3.164), (7, 0.1, 2.693)])
def test_critical_difference_follows_demsars_table_5(k, alpha, q):
    expected = q * np.sqrt(k * (k + 1) / (6 * 10))
    assert FriedmanTest(np.arange(1.0, k + 1), 10).compute_critical_difference(alpha) == pytest.approx(
        expected, rel=3e-4
    )


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 0), (6, 0), (38, 22)])
def test_two_methods_get_the_exact_sign_test(wins, losses):
    friedman = FriedmanTest.from_scores(np.array([[1.0, 0]] * wins + [[0, 1]] * losses + [[1, 1]]))
    # 0.125 for four wins, where the chi-squared approximation gives 0.0455.
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert (friedman.p_value, friedman.compare_with_control(0)[1]) == pytest.approx((expected, expected))
    assert friedman.is_significant(0.05) == (expected < 0.05)


@given(st.integers(0, 10**6))
def test_small_sample_p_values_equal_a_full_enumeration_of_permutations(seed):
    scores = np.random.default_rng(seed).integers(5, size=(3, 4)).astype(float)
    ranks = stats.rankdata(scores, axis=1)
    friedman = FriedmanTest.from_scores(scores)
    rank_sums = np.array(list(product(*map(permutations, ranks)))).sum(axis=1)
    observed = ranks.sum(axis=0)
    assert friedman.p_value == pytest.approx((rank_sums.var(axis=1) > observed.var() - 1e-9).mean())
    differences = np.abs(rank_sums[:, 0] - rank_sums[:, 2])
    assert friedman.compare_with_control(0)[2] == pytest.approx(
        (differences >= abs(observed[0] - observed[2])).mean()
    )


def test_many_methods_on_few_datasets_get_a_permutation_test():
    # One method of twelve wins on both datasets: p = 1/12, where chi-squared gives 0.024.
    friedman = FriedmanTest.from_scores(np.eye(12)[[0, 0]])
    assert (friedman.p_value, friedman.p_value_method) == (pytest.approx(1 / 12, abs=0.004), "by permutation")
    assert not friedman.is_significant(0.05)


def test_two_methods_give_the_sign_tests_chi_squared():
    assert FriedmanTest.from_scores(np.array([[1.0, 0]] * 8 + [[0, 1]] * 2)).chi2 == pytest.approx(
        (8 - 2) ** 2 / 10
    )


def test_equal_scores_give_a_p_value_of_one():
    friedman = FriedmanTest.from_scores(np.ones((4, 3)))
    assert (friedman.chi2, friedman.p_value, friedman.iman_davenport_p_value) == (0, 1, 1)


def test_two_datasets_with_equal_ranks_are_not_significant():
    friedman = FriedmanTest.from_scores(np.array([[1.0, 0], [1, 0]]))
    assert friedman.iman_davenport is None
    assert not friedman.is_significant(0.05)


def test_nonsignificant_groups_are_maximal_and_may_overlap():
    friedman = FriedmanTest(np.array([5.9, 1.1, 2.0, 4.4, 3.6, 4.0]), n_datasets=60)
    assert 0.9 < friedman.compute_critical_difference(0.05) < 1.5
    assert friedman.find_nonsignificant_groups(0.05) == [[1, 2], [4, 5, 3]]
    # Only the mean rank 3.143 is more than the critical difference of 1.12 from the two best.
    assert DEMSAR.find_nonsignificant_groups(0.10) == [[3, 1, 2], [2, 0]]
