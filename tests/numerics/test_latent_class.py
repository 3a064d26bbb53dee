"""EM for the latent class model."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from ensemble_cli.numerics.latent_class import LatentClassModel

N_VARIABLES = 12
N_CATEGORIES = 3
COLUMN_VARIABLES = np.repeat(np.arange(N_VARIABLES), N_CATEGORIES)


def make_noisy_indicators(n_samples=150):
    """Return indicators with 20% random and 20% missing values, their classes, and noisy initial labels."""
    rng = np.random.default_rng(0)
    classes = rng.integers(N_CATEGORIES, size=n_samples)
    shape = n_samples, N_VARIABLES
    codes = np.where(rng.random(shape) < 0.2, rng.integers(N_CATEGORIES, size=shape), classes[:, None])
    codes[rng.random(shape) < 0.2] = -1
    indicators = (codes[:, :, None] == np.arange(N_CATEGORIES)).reshape(n_samples, -1)
    initial_labels = np.where(rng.random(n_samples) < 0.5, classes, rng.integers(3, size=n_samples))
    return indicators, classes, initial_labels


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize("pseudocount", [0, 1])
def test_em_recovers_the_classes_despite_missing_values(convert, pseudocount):
    indicators, classes, initial_labels = make_noisy_indicators()
    fit = LatentClassModel(convert(indicators), COLUMN_VARIABLES, pseudocount=pseudocount).fit(initial_labels)
    assert np.array_equal(fit.responsibilities.argmax(axis=1), classes)
    assert np.allclose(fit.responsibilities.sum(axis=1), 1)
    assert 1 < len(fit.log_likelihoods) < 100
    assert fit.log_likelihoods[-1] > fit.log_likelihoods[0]


def test_sample_weights_are_equivalent_to_repeated_rows():
    indicators, _, initial_labels = make_noisy_indicators()
    weights = np.arange(len(indicators)) % 3 + 1
    rows = np.repeat(np.arange(len(indicators)), weights)
    weighted = LatentClassModel(indicators, COLUMN_VARIABLES, sample_weight=weights).fit(initial_labels)
    repeated = LatentClassModel(indicators[rows], COLUMN_VARIABLES).fit(initial_labels[rows])
    assert weighted.log_likelihoods == pytest.approx(repeated.log_likelihoods)
    assert np.allclose(weighted.responsibilities[rows], repeated.responsibilities)


def test_the_pseudocount_smooths_the_probabilities():
    # Each class has one row, so its category has the probability (1 + 1) / (1 + 2).
    fit = LatentClassModel(np.eye(2), np.array([0, 0]), pseudocount=1).fit(np.array([0, 1]), max_iter=1)
    assert fit.responsibilities == pytest.approx(np.array([[2, 1], [1, 2]]) / 3)
    assert fit.log_likelihoods == pytest.approx([2 * np.log(0.5)])


def test_a_row_without_observed_values_gets_the_priors():
    indicators = np.array([[1, 0], [1, 0], [1, 0], [0, 1], [0, 0]])
    fit = LatentClassModel(indicators, np.array([0, 0])).fit(np.array([0, 0, 0, 1, 1]), tolerance=1e-14)
    assert fit.responsibilities[-1] == pytest.approx([0.75, 0.25], abs=1e-5)
