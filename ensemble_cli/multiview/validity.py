"""Internal validity indices of one partition, and the score that combines them."""

import math
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.metrics.stability import compute_agreement_and_stability
from ensemble_cli.multiview.base_clusterers import MIN_ROWS_PER_CLUSTER
from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.numerics.groups import compute_group_means

# The separation at which hardly any row lies between two clusters. Empirical.
SEPARATION_THRESHOLD = 5.0
# Two partitions with this ARI are variants of one solution.
REDUNDANT_ARI = 0.75
# The weight of agreement in the score. Empirical.
_AGREEMENT_EXPONENT = 2.0
# The weight of separation in the score. Empirical.
_SEPARATION_EXPONENT = 0.25
# Separation is divided by 1 + this / sqrt(size), as a small cluster seems tighter than it is. Empirical.
_SMALL_SAMPLE_CORRECTION = 0.7
# "Well-separated" in a verdict requires this stability of every cluster...
_WELL_SEPARATED_STABILITY = 0.85
# ...and this relative drop in density between any two.
_WELL_SEPARATED_DENSITY_DROP = 0.9


class ClusterShape(StrEnum):
    """What defines the clusters of a partition. The values are public."""

    COMPACT = "compact"  # the consensus of the base clusterings
    CONNECTED = "connected"  # the basins of the density's modes


class ValidityIndices(NamedTuple):
    """The validity indices of a partition. Without features, those after `stability` are neutral."""

    k: int
    agreement: float  # the mean ARI with the base clusterings
    stability: float  # the minimum cluster-wise Jaccard stability (Hennig, 2007)
    modularity: float = 1.0  # averaged over the views' k-NN graphs
    cohesion: float = 1.0  # the mean normalized association: a cluster's internal fraction of edge weight
    separation: float = SEPARATION_THRESHOLD  # see `compute_separation`
    shape: ClusterShape = ClusterShape.COMPACT
    density_drop: float = 1.0  # the relative drop in density between the two closest clusters

    @classmethod
    def from_base_clusterings(cls, ensemble: Ensemble, labels: Labels) -> ValidityIndices:
        """Compute the indices that need no features."""
        agreement, stability = compute_agreement_and_stability(ensemble.labels, labels)
        return cls(k=int(labels.max()) + 1, agreement=agreement, stability=stability)

    @property
    def score(self) -> float:
        """agreement² × modularity × cohesion × (separation / 5)^¼, each base clipped to [0.001, 1]."""
        factors = self.agreement, self.modularity, self.cohesion, self.separation / SEPARATION_THRESHOLD
        exponents = _AGREEMENT_EXPONENT, 1, 1, _SEPARATION_EXPONENT
        return float(np.prod(np.clip(factors, 1e-3, 1) ** exponents))

    @property
    def is_well_separated(self) -> bool:
        """Whether every cluster is stable, and the density between any two is low."""
        return (
            self.stability >= _WELL_SEPARATED_STABILITY and self.density_drop >= _WELL_SEPARATED_DENSITY_DROP
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the row of `summary.json`, `report_evidence.csv` and `evidence_`, whose keys are public."""
        return {
            "k": self.k,
            "agreement": self.agreement,
            "stability": self.stability,
            "modularity": self.modularity,
            "cohesion": self.cohesion,
            "separation": self.separation,
            "shape": self.shape.value,
            "valley": self.density_drop,
            "score": self.score,
            "gapped": self.is_well_separated,
        }


def compute_gaussian_density_drop(separation: float) -> float:
    """Return 1 - p(midpoint) / p(mean) for two equal Gaussians `separation` standard deviations apart."""
    return max(0.0, 1 - 2 * math.exp(-(separation**2) / 8) / (1 + math.exp(-(separation**2) / 2)))


def compute_separation(points: Floats, labels: Labels) -> float:
    """Return the smallest standardized distance between two cluster centroids.

    The unit is the larger of the two clusters' standard deviations along the line through their centroids.
    The squared distance is corrected for the sampling variance of the centroids. The two halves of a
    Gaussian have a separation of 2.6, and those of a uniform distribution 3.5. It is 0 if a cluster is
    a single row, or a pair that is under a fifth of the rows.
    """
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_too_small = (sizes < 2) | ((sizes < MIN_ROWS_PER_CLUSTER) & (5 * sizes < len(labels)))
    if len(sizes) < 2 or is_too_small.any():
        return 0.0
    centres = compute_group_means(points, clusters)
    residuals = points - centres[clusters]
    # Each residual times the unnormalized vector from its own centroid to every other.
    projections = residuals @ centres.T
    projections -= projections[np.arange(len(clusters)), clusters][:, None]
    variances = compute_group_means(np.square(projections), clusters) * (sizes / (sizes - 1))[:, None]
    bias = np.bincount(clusters, np.einsum("ij,ij->i", residuals, residuals)) / (sizes * (sizes - 1))
    squared_norms = np.square(centres).sum(axis=1)
    squared_distances = (
        squared_norms[:, None] + squared_norms - 2 * centres @ centres.T - bias[:, None] - bias
    )
    separations = squared_distances / np.sqrt(np.maximum(variances, variances.T) + 1e-18)
    separations /= 1 + _SMALL_SAMPLE_CORRECTION / np.sqrt(np.minimum.outer(sizes, sizes))
    return float(np.clip(separations[np.triu_indices(len(sizes), 1)].min(), 0, 1000))
