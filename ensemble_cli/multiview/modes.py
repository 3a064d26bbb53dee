"""The modes of a set of points, and a test of the antimodes between them that needs no null samples.

The null hypothesis is that the density f is -1-concave: 1 / f is convex along every line. That holds for
Gaussian, uniform, skewed and heavy-tailed clusters, and for any convex region that is cut out of one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ensemble_cli.numerics.arrays import Floats, Ints, Labels, compute_squared_norms
from ensemble_cli.numerics.groups import compute_group_means
from ensemble_cli.numerics.kmeans import run_kmeans
from ensemble_cli.numerics.labels import rank_nonempty_clusters

# The k-means cells from which components are merged. The next level of the tree finds any further modes.
_N_CELLS = 16
# The rows that each cell, and each dimension of the points, needs.
ROWS_PER_PARAMETER = 10
# A model stores each component's discriminant, which must not reveal a row.
_MIN_COMPONENT_SIZE = 5
# Less separated components are merged untested. The halves of a uniform distribution have this separation.
_MIN_SEPARATION = 3.5
# An antimode is this many standard errors below both modes. A peak on a plateau is not -1-concave either.
_MIN_ANTIMODE_Z_SCORE = 1.5
# The half-widths of the windows on the first mode, the antimode and the second, relative to their distance.
_WINDOW_HALF_WIDTHS = np.array([1 / 6, 1 / 8, 1 / 6])
# The fraction of a covariance's mean variance that is added to its diagonal.
_SHRINKAGE = 0.05


class Modes(NamedTuple):
    """A linear classifier into components, and the mode of each component, numbered by decreasing size."""

    slopes: Floats  # (n_dimensions, n_components)
    intercepts: Floats
    component_modes: Ints
    p_value: float  # of the null hypothesis of one mode

    def predict(self, points: Floats) -> Labels:
        """Return the mode of each point."""
        return self.component_modes[(points @ self.slopes + self.intercepts).argmax(axis=1)]


class _Moments(NamedTuple):
    """The sufficient statistics of each component, which add up when two are merged."""

    sizes: Floats
    sums: Floats
    scatters: Floats


def find_modes(points: Floats, significance_level: float, seed: int) -> Modes:
    """Find the modes of the centred `points`.

    As in ToMATo, a component joins a larger one nearby unless a significant antimode lies between them.
    """
    labels = _find_components(points, seed)
    moments = _compute_moments(points, labels)
    separations, order = _compute_separations(moments), np.argsort(-moments.sizes, kind="stable")
    component_modes, min_p_value = np.zeros(len(order), int), 1.0
    for rank, component in enumerate(order[1:], 1):
        p_value = 0.0
        for larger in order[:rank][np.argsort(separations[component, order[:rank]])][:2]:
            is_in_pair = (labels == component) | (labels == larger)
            pair_p_value = compute_antimode_p_value(points[is_in_pair], labels[is_in_pair] == larger)
            p_value = max(p_value, pair_p_value * (len(order) - 1))  # Bonferroni's correction
            if p_value > significance_level:
                component_modes[component] = component_modes[larger]
                break
        else:
            component_modes[component] = component_modes.max() + 1
        min_p_value = min(min_p_value, p_value)
    return Modes(*_fit_discriminant(points, labels), component_modes, min_p_value)


def compute_antimode_p_value(points: Floats, is_second: np.ndarray) -> float:
    """Test for an antimode between two groups of points, on their linear discriminant.

    Three windows count points: on each group's mean, and on the decision boundary. Under the null hypothesis
    the density in the middle is at least the weighted harmonic mean of the others.
    """
    scores = _compute_leave_one_out_scores(points, is_second)
    first_mean, second_mean = scores[~is_second].mean(), scores[is_second].mean()
    if second_mean <= first_mean:
        return 1.0
    positions = (scores - first_mean) / (second_mean - first_mean)
    log_odds = np.log((~is_second).sum() / is_second.sum())
    # Clipped, so that the windows do not overlap.
    boundary = np.clip(0.5 + np.square(positions - is_second).mean() * log_odds, 0.3, 0.7)
    counts = (np.abs(positions - [[0], [boundary], [1]]) < _WINDOW_HALF_WIDTHS[:, None]).sum(axis=1)
    # Anscombe's transform gives a Poisson count a variance of 1 / 4.
    first, middle, second = np.sqrt((counts + 3 / 8) / _WINDOW_HALF_WIDTHS)
    mode_variance, middle_variance, _ = 1 / 4 / _WINDOW_HALF_WIDTHS
    if min(first, second) - middle < _MIN_ANTIMODE_Z_SCORE * np.sqrt(mode_variance + middle_variance):
        return 1.0
    bound = ((1 - boundary) / first**2 + boundary / second**2) ** -0.5
    gradient = np.array([(1 - boundary) * (bound / first) ** 3, boundary * (bound / second) ** 3])
    return float(ndtr((middle - bound) / np.sqrt(middle_variance + mode_variance * gradient @ gradient)))


def _compute_leave_one_out_scores(points: Floats, is_second: np.ndarray) -> Floats:
    """Regress `is_second` on the points, each predicted without itself, so that overfitting opens no gap."""
    centred = points - points.mean(axis=0)
    solved = centred @ np.linalg.inv(_shrink_covariance(centred.T @ centred))
    leverages = np.einsum("ij,ij->i", solved, centred) + 1 / len(points)
    fitted = solved @ (is_second @ centred) + is_second.mean()
    return np.asarray((fitted - leverages * is_second) / (1 - leverages).clip(1e-9))


def _find_components(points: Floats, seed: int) -> Labels:
    """Overcluster by k-means, and alternate between merging overlapping cells and refining their borders."""
    n_cells = int(np.clip(len(points) // ROWS_PER_PARAMETER, 2, _N_CELLS))
    # The weights draw centres to small outlying groups, which lower the plain inertia too little.
    squared_norms = compute_squared_norms(points)
    weights = np.square(squared_norms / squared_norms.max()) + 1e-9
    labels = _drop_empty_labels(run_kmeans(points, n_cells, seed, sample_weight=weights, max_iter=10).labels)
    for _ in range(2):
        labels = _merge_overlapping_components(_compute_moments(points, labels))[labels]
        labels = _reassign_points(points, _reassign_points(points, labels))
    while np.bincount(labels).min() < _MIN_COMPONENT_SIZE:
        labels = _reassign_points(points, labels)
    return labels


def _reassign_points(points: Floats, labels: Labels) -> Labels:
    """Assign each point by the linear discriminants of the components that are large enough."""
    slopes, intercepts = _fit_discriminant(points, labels)
    intercepts[np.bincount(labels) < _MIN_COMPONENT_SIZE] = -np.inf
    return _drop_empty_labels((points @ slopes + intercepts).argmax(axis=1))


def _merge_overlapping_components(moments: _Moments) -> Ints:
    """Merge the least separated pair until all are separated or two remain. Return each one's new label."""
    labels = np.arange(len(moments.sizes))
    while len(moments.sizes) > 2:
        separations = _compute_separations(moments)
        kept, merged = sorted(divmod(separations.argmin(), len(separations)))
        if separations[kept, merged] >= _MIN_SEPARATION:
            break
        for statistic in moments:
            statistic[kept] += statistic[merged]
        is_kept = np.arange(len(separations)) != merged
        moments = _Moments(*(statistic[is_kept] for statistic in moments))
        labels[labels == merged] = kept
        labels -= labels > merged
    return labels


def _compute_moments(points: Floats, labels: Labels) -> _Moments:
    groups = [points.compress(labels == label, axis=0) for label in range(labels.max() + 1)]
    sizes = np.bincount(labels)
    sums = compute_group_means(points, labels) * sizes[:, None]
    return _Moments(sizes.astype(float), sums, np.array([group.T @ group for group in groups]))


def _compute_separations(moments: _Moments) -> Floats:
    """Return the distances between centroids, in the larger standard deviation along their line."""
    means = moments.sums / moments.sizes[:, None]
    differences = means[:, None] - means
    scatters = moments.scatters - moments.sums[:, :, None] * means[:, None]
    variances = ((differences @ scatters) * differences).sum(axis=2) / (moments.sizes - 1).clip(1)[:, None]
    separations = np.square(differences).sum(axis=2) / np.sqrt(np.maximum(variances, variances.T).clip(1e-18))
    np.fill_diagonal(separations, np.inf)
    return np.asarray(separations)


def _fit_discriminant(points: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """Return the slopes and intercepts of linear discriminant analysis."""
    sizes, means = np.bincount(labels), compute_group_means(points, labels)
    covariance = (points.T @ points - means.T * sizes @ means) / len(points)
    slopes = np.linalg.solve(_shrink_covariance(covariance), means.T)
    return slopes, np.log(sizes) - (means.T * slopes).sum(axis=0) / 2


def _shrink_covariance(covariance: Floats) -> Floats:
    return covariance + np.eye(len(covariance)) * (_SHRINKAGE * abs(covariance.diagonal().mean()) + 1e-12)


def _drop_empty_labels(labels: Labels) -> Labels:
    return rank_nonempty_clusters(np.bincount(labels))[labels]
