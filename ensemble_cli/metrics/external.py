"""External validity indices, which compare a clustering with the ground truth by their contingency table."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Ints

# Empirical. A table with more cells per sample is counted by sorting, and never allocated.
_MAX_DENSE_CELLS_PER_SAMPLE = 16


class _Entropies(NamedTuple):
    """Entropies in nats, of the classes U and the clusters V."""

    classes: float  # H(U)
    clusters: float  # H(V)
    mutual_information: float  # I(U; V)


class _PairCounts(NamedTuple):
    """Counts of ordered pairs of samples.

    They are Python integers, because their products exceed 2⁶³ at about 80,000 samples.
    """

    same_class_and_cluster: int
    same_class: int
    same_cluster: int


class ContingencyTable:
    """The nonzero cells of the table of classes U against clusters V, and the indices derived from it.

    Both labelings and their sizes are as `compact_labels` returns them. Every index is 1 for identical
    partitions.
    """

    def __init__(self, classes: Ints, class_sizes: Ints, clusters: Ints, cluster_sizes: Ints) -> None:
        self.n_samples = len(classes)
        self.class_sizes = class_sizes
        self.cluster_sizes = cluster_sizes
        sample_cells = classes * len(cluster_sizes) + clusters
        if len(class_sizes) * len(cluster_sizes) <= _MAX_DENSE_CELLS_PER_SAMPLE * self.n_samples:
            dense_counts = np.bincount(sample_cells)
            self._cells = dense_counts.nonzero()[0]
            self.counts = dense_counts[self._cells]
        else:
            self._cells, self.counts = np.unique(sample_cells, return_counts=True)

    @property
    def _is_identical(self) -> bool:
        """Whether the two partitions are equal up to relabelling."""
        return len(self.counts) == len(self.class_sizes) == len(self.cluster_sizes)

    @cached_property
    def _entropies(self) -> _Entropies:
        """The entropies, with the mutual information clipped to its range against rounding error."""
        classes = _compute_entropy(self.class_sizes, self.n_samples)
        clusters = _compute_entropy(self.cluster_sizes, self.n_samples)
        mutual_information = classes - (_compute_entropy(self.counts, self.n_samples) - clusters)
        return _Entropies(classes, clusters, min(max(mutual_information, 0.0), classes, clusters))

    @property
    def _pair_counts(self) -> _PairCounts:
        """The pair counts, each Σ size (size - 1)."""
        all_sizes = self.counts, self.class_sizes, self.cluster_sizes
        return _PairCounts(*(int(sizes @ sizes) - self.n_samples for sizes in all_sizes))

    def _normalize_mutual_information(self, normalizer: float) -> float:
        """Return I(U; V) / normalizer: 1 for identical partitions, and otherwise 0 for 0 / 0."""
        if self._is_identical:
            return 1.0
        return self._entropies.mutual_information / normalizer if normalizer else 0.0

    def compute_homogeneity(self) -> float:
        """Return I(U; V) / H(U), or 1 for a single class."""
        class_entropy = self._entropies.classes
        return self._normalize_mutual_information(class_entropy) if class_entropy else 1.0

    def compute_nmi(self) -> float:
        """Return the normalized mutual information 2 I(U; V) / (H(U) + H(V))."""
        return self._normalize_mutual_information((self._entropies.classes + self._entropies.clusters) / 2)

    def compute_nmi_geometric(self) -> float:
        """Return I(U; V) / √(H(U) H(V))."""
        entropies = self._entropies
        return self._normalize_mutual_information(math.sqrt(entropies.classes * entropies.clusters))

    def compute_nmi_max(self) -> float:
        """Return I(U; V) / max(H(U), H(V))."""
        return self._normalize_mutual_information(max(self._entropies.classes, self._entropies.clusters))

    def compute_ami(self) -> float:
        """Return the adjusted mutual information (I - E[I]) / ((H(U) + H(V)) / 2 - E[I])."""
        if self._is_identical:
            return 1.0
        class_entropy, cluster_entropy, mutual_information = self._entropies
        if class_entropy == 0 or cluster_entropy == 0:
            return 0.0
        expected = _compute_expected_mutual_information(self.class_sizes, self.cluster_sizes, self.n_samples)
        return (mutual_information - expected) / ((class_entropy + cluster_entropy) / 2 - expected)

    def compute_fscore(self) -> float:
        """Return the pairwise F-score: the harmonic mean of precision and recall on pairs of samples."""
        if self._is_identical:
            return 1.0
        same_both, same_class, same_cluster = self._pair_counts
        return 2 * same_both / (same_class + same_cluster)

    def compute_ari(self) -> float:
        """Return the adjusted Rand index (Hubert and Arabie, 1985)."""
        return compute_ari_from_pair_counts(*self._pair_counts, self.n_samples * (self.n_samples - 1))

    def compute_accuracy(self) -> float:
        """Return the fraction of correct samples under the best one-to-one map from clusters to classes."""
        from scipy.optimize import linear_sum_assignment

        table = np.zeros((len(self.class_sizes), len(self.cluster_sizes)))
        table.flat[self._cells] = self.counts
        return float(table[linear_sum_assignment(table, maximize=True)].sum()) / self.n_samples

    def compute_purity(self) -> float:
        """Return the fraction of samples that are in the majority class of their cluster."""
        majority_counts = np.zeros_like(self.cluster_sizes)
        np.maximum.at(majority_counts, self._cells % len(majority_counts), self.counts)
        return int(majority_counts.sum()) / self.n_samples


def compute_ari_from_pair_counts(same_both: int, same_class: int, same_cluster: int, n_pairs: int) -> float:
    """Return the adjusted Rand index from the counts of `_PairCounts`, and the number of all pairs."""
    if same_both == same_class == same_cluster:  # identical partitions
        return 1.0
    expected = same_class * same_cluster  # n_pairs times the expectation of `same_both`
    return 2 * (same_both * n_pairs - expected) / ((same_class + same_cluster) * n_pairs - 2 * expected)


def _compute_entropy(counts: Ints, n_samples: int) -> float:
    """Return the entropy in nats of positive `counts`, which sum to `n_samples`."""
    probabilities = counts / n_samples
    # An exact sum does not depend on the order, so relabelling cannot change even the last bit.
    return math.fsum((-probabilities * np.log(probabilities)).tolist())


def _compute_expected_mutual_information(class_sizes: Ints, cluster_sizes: Ints, n: int) -> float:
    """Return E[I] over all labelings of n samples with these sizes (Vinh, Epps and Bailey, 2010)."""
    from scipy.special import gammaln

    log_factorial = gammaln(np.arange(1, n + 2))
    distinct_sizes, size_counts = np.unique(cluster_sizes, return_counts=True)
    total = 0.0
    for a, a_count in zip(*np.unique(class_sizes, return_counts=True), strict=True):
        # One term for each cluster size b and each overlap that it can have with a class of size a.
        min_overlaps = np.maximum(1, a + distinct_sizes - n)
        n_terms = np.minimum(a, distinct_sizes) - min_overlaps + 1
        b = distinct_sizes.repeat(n_terms)
        overlap = np.arange(n_terms.sum()) + (min_overlaps - n_terms.cumsum() + n_terms).repeat(n_terms)
        # The overlap has a hypergeometric distribution.
        log_numerator = sum(log_factorial[x] for x in (a, b, n - a, n - b))
        log_denominator = sum(
            log_factorial[x] for x in (n, overlap, a - overlap, b - overlap, n - a - b + overlap)
        )
        probability = np.exp(log_numerator - log_denominator)
        information = overlap / n * np.log(n * overlap / (a * b))
        total += a_count * (size_counts.repeat(n_terms) * information) @ probability
    return float(total)
