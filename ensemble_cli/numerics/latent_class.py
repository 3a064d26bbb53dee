"""The latent class model (Lazarsfeld and Henry, 1968), fitted by expectation maximization (EM).

It is a mixture in which categorical variables are independent within each class. The data is a dense or CSR
0/1 matrix with one column per category. A missing value has no 1 among its variable's columns, and is
marginalized out. Internally, responsibilities have shape (k, n_samples).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.rows import Rows
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# A floor on every probability. It keeps logarithms finite, and avoids slow arithmetic on subnormal numbers.
_MIN_PROBABILITY = 1e-280


class LatentClassFit(NamedTuple):
    """The result of EM."""

    responsibilities: Floats  # (n_samples, k), from the last E-step
    log_likelihoods: Floats  # (n_iterations,), the weighted sum over the rows after each M-step


class LatentClassModel:
    """Latent class models of `indicators`, of shape (n_samples, n_categories).

    `column_variables` is the variable of each column, numbered from 0. `pseudocount` is added to the count of
    each category in each class.
    """

    def __init__(
        self,
        indicators: Rows,
        column_variables: Ints,
        *,
        sample_weight: np.ndarray | None = None,
        pseudocount: float = 0.0,
    ) -> None:
        matrix = indicators.astype(np.float64, copy=False)
        self._multiply = _bind_product(matrix)
        self._multiply_transposed = _bind_product(matrix.T)
        self._column_variables = column_variables
        self._weights = np.ones(indicators.shape[0]) if sample_weight is None else sample_weight
        self._pseudocount = pseudocount

    def fit(self, initial_labels: Labels, max_iter: int = 100, tolerance: float = 1e-4) -> LatentClassFit:
        """Run EM from a hard partition, with one class for each distinct value of `initial_labels`."""
        responsibilities = (np.unique(initial_labels)[:, None] == initial_labels).astype(np.float64)
        priors, probabilities = self._estimate_parameters(responsibilities)
        return self.fit_from_parameters(priors, probabilities, max_iter, tolerance)

    def fit_from_parameters(
        self, priors: Floats, probabilities: Floats, max_iter: int, tolerance: float
    ) -> LatentClassFit:
        """Run EM from the class `priors` (k,) and the category `probabilities` (n_categories, k).

        EM stops when its objective increases by at most `tolerance` per sample. The objective is the
        log-likelihood plus the log-density of the Dirichlet prior that `pseudocount` stands for.
        """
        min_increase = tolerance * self._weights.sum()
        log_likelihoods = []
        previous_objective = -np.inf
        next_responsibilities, _ = self._compute_responsibilities(priors, probabilities)
        for _ in range(max_iter):
            responsibilities = next_responsibilities
            priors, probabilities = self._estimate_parameters(responsibilities)
            next_responsibilities, log_likelihood = self._compute_responsibilities(priors, probabilities)
            log_likelihoods.append(log_likelihood)
            objective = log_likelihood + self._pseudocount * np.log(probabilities).sum()
            if objective - previous_objective <= min_increase:
                break
            previous_objective = objective
        return LatentClassFit(responsibilities.T, np.array(log_likelihoods))

    def _estimate_parameters(self, responsibilities: Floats) -> tuple[Floats, Floats]:
        """Return the priors and the category probabilities (the M-step)."""
        weighted = responsibilities * self._weights
        counts = self._multiply_transposed(weighted.T) + self._pseudocount
        priors = weighted.sum(axis=1) / self._weights.sum()
        return priors, normalize_category_counts(counts, self._column_variables)

    def _compute_responsibilities(self, priors: Floats, probabilities: Floats) -> tuple[Floats, float]:
        """Return the responsibilities and the log-likelihood (the E-step)."""
        log_joint = np.ascontiguousarray(self._multiply(np.log(probabilities)).T)
        log_joint += np.log(np.maximum(priors, _MIN_PROBABILITY))[:, None]
        maxima = log_joint.max(axis=0)
        joint = np.exp(np.maximum(log_joint - maxima, np.log(_MIN_PROBABILITY)))
        totals = joint.sum(axis=0)
        return joint / totals, float(self._weights @ (np.log(totals) + maxima))


def _bind_product(matrix: Rows) -> Callable[[Floats], Floats]:
    """Return the function that multiplies `matrix` by a dense block."""
    return matrix.dot if isinstance(matrix, np.ndarray) else partial(multiply_csr_dense, matrix.tocsr())


def normalize_category_counts(counts: Floats, column_variables: Ints) -> Floats:
    """Convert `counts` (n_categories, k) to positive probabilities that sum to 1 per variable and class.

    A variable without counts in a class gets the uniform distribution.
    """
    k = counts.shape[1]
    counts = np.maximum(counts, _MIN_PROBABILITY)
    blocks = column_variables[:, None] * k + np.arange(k)
    return counts / np.bincount(blocks.ravel(), counts.ravel())[blocks]
