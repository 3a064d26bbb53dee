"""The vote of a row's nearest prototypes: a normalized RBF network, or kernel logistic regression.

The probabilities of the clusters are the softmax of a weighted mean of the prototypes' logits.
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints, Labels

# The prototypes that vote on a row's label. Empirical.
N_VOTING_PROTOTYPES = 5
# A prototype votes with its inverse distance to this power. Empirical.
_DISTANCE_EXPONENT = 4
# The initial log-odds of a prototype's cluster against all others, and the gradient step. Empirical.
_LOGIT_SCALE = 8.0
# Softens the fitted logits, which are overconfident on new rows. Empirical.
_TEMPERATURE = 1.5
# These two bound the cost of a fit.
_MAX_EPOCHS = 8
_STEPS_PER_EPOCH = 4
# A row whose own cluster has a higher probability adds too little gradient to be worth computing.
_CONVERGED_PROBABILITY = 0.95


def build_weight_matrix(neighbours: Ints, distances: Floats, n_prototypes: int) -> csr_array:
    """Return weights of shape (n_rows, n_prototypes), which sum to 1 in each row.

    `neighbours` and `distances` have shape (n_rows, n_neighbours), with the nearest prototype first.
    """
    distances = distances.clip(1e-9, 1e30).astype(np.float32)  # so that no ratio is NaN
    weights = (distances[:, :1] / distances) ** _DISTANCE_EXPONENT
    weights /= np.einsum("ij->i", weights)[:, None]
    row_starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
    return csr_array((weights.ravel(), neighbours.ravel(), row_starts), (len(weights), n_prototypes))


def compute_probabilities(weights: csr_array, logits: Floats) -> Floats:
    """Return the probabilities of shape (n_rows, n_clusters)."""
    # Transposed, because reductions along short rows, as in SciPy's softmax, are several times slower.
    exponentials = np.ascontiguousarray((weights @ logits).T)
    exponentials -= exponentials.max(axis=0)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(axis=0)
    return exponentials.T


def compute_softened_probabilities(weights: csr_array, logits: Floats) -> Floats:
    """Return the probabilities for new rows, of shape (n_rows, n_clusters)."""
    return compute_probabilities(weights, logits / _TEMPERATURE)


def compute_vote_strengths(weights: csr_array, logits: Floats, columns: Labels) -> Floats:
    """Return each row's softened probability of the cluster in `columns`, relative to a unanimous vote's."""
    n_clusters = logits.shape[1]
    probabilities = compute_softened_probabilities(weights, logits)[np.arange(len(columns)), columns]
    unanimous_odds = np.exp(_get_initial_logit(n_clusters) / _TEMPERATURE)
    return np.asarray(np.minimum(probabilities * (1 + (n_clusters - 1) / unanimous_odds), 1))


def predict_clusters(weights: csr_array, logits: Floats) -> Labels:
    """Return each row's most probable cluster, as a column of `logits`."""
    return np.asarray((weights @ logits).argmax(axis=1))


def fit_logits(weights: csr_array, members: csr_array, labels: Labels, copy_counts: Ints) -> Floats:
    """Fit logits of shape (n_prototypes, n_clusters) to `labels`, by gradient descent on the cross-entropy.

    `members`, of shape (n_prototypes, n_rows), holds each row's fraction of each prototype. It gives the
    initial logits, which suffice wherever neighbouring prototypes agree.
    """
    n_clusters = labels.max() + 1
    indicators = np.eye(n_clusters, dtype=np.float32)[labels]
    logits = (members @ indicators * _get_initial_logit(n_clusters)).astype(np.float32)
    for _ in range(_MAX_EPOCHS):
        probabilities = compute_probabilities(weights, logits)[np.arange(len(labels)), labels]
        if not len(rows := np.flatnonzero(probabilities < _CONVERGED_PROBABILITY)):
            break
        row_weights, counts = weights[rows], copy_counts[rows, None].astype(np.float32)
        transposed, targets = row_weights.T, indicators[rows]
        step_sizes = _LOGIT_SCALE / (1 + transposed @ counts)
        for _ in range(_STEPS_PER_EPOCH):
            residuals = targets - compute_probabilities(row_weights, logits)
            logits += step_sizes * (transposed @ (counts * residuals))
    return np.asarray(logits)


def _get_initial_logit(n_clusters: int) -> float:
    return float(_LOGIT_SCALE + np.log(n_clusters))
