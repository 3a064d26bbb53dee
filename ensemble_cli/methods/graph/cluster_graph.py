"""Similarity matrices of the base clusters.

A large ensemble contains many clusters more than once, so these matrices store each distinct cluster once.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.cooccurrence import compute_cooccurrence
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.simd.sparse import compress_to_csr

# Empirical. The peak memory per pair of distinct clusters, including the matrices that methods derive.
_BYTES_PER_PAIR = 40.0


class DistinctClusters(NamedTuple):
    """The base clusters without duplicates."""

    distinct_indices: Ints  # (c,): the index of each base cluster among the distinct ones
    jaccard: csr_array  # (n_distinct, n_distinct)


def find_distinct_clusters(ensemble: Ensemble) -> DistinctClusters:
    """Deduplicate the base clusters and compute the Jaccard indices of the distinct ones. It is cached."""
    return ensemble.get_or_compute("distinct clusters", lambda: _deduplicate_clusters(ensemble))


def _deduplicate_clusters(ensemble: Ensemble) -> DistinctClusters:
    """Compute the result of `find_distinct_clusters`, numbering the clusters by first occurrence."""
    microclusters = ensemble.microclusters
    incidence = microclusters.incidence.tocsc()
    contents = (
        incidence.indices[start:stop].tobytes() for start, stop in pairwise(incidence.indptr.tolist())
    )
    index_by_content: dict[bytes, int] = {}
    distinct_indices = np.array([index_by_content.setdefault(key, len(index_by_content)) for key in contents])
    n_distinct = len(index_by_content)
    require_memory(
        _BYTES_PER_PAIR * n_distinct**2, f"the similarity of {n_distinct:,} distinct base clusters"
    )

    representatives = np.unique(distinct_indices, return_index=True)[1]
    sizes = ensemble.cluster_sizes[representatives]
    # The entries are the sizes of the intersections until they are divided by those of the unions.
    jaccard = compress_to_csr(
        compute_cooccurrence(incidence[:, representatives].tocsr(), microclusters.sizes)
    )
    jaccard.data /= np.repeat(sizes, np.diff(jaccard.indptr)) + sizes[jaccard.indices] - jaccard.data
    return DistinctClusters(distinct_indices, jaccard)


class ClusterSimilarity(LinearOperator):
    """A symmetric (c, c) similarity of the base clusters with a unit diagonal, stored without duplicates.

    Parameters
    ----------
    distinct_similarity : ndarray of shape (n_distinct, n_distinct)
        The similarity of the distinct clusters. Entry (u, u) is the similarity of two different copies of u.
    distinct_indices : ndarray of shape (c,)
        The index of each base cluster among the distinct ones.
    """

    def __init__(self, distinct_similarity: Floats, distinct_indices: Ints) -> None:
        n_clusters = len(distinct_indices)
        super().__init__(np.float64, (n_clusters, n_clusters))
        self.distinct_similarity = distinct_similarity
        self.distinct_indices = distinct_indices
        self._copy_indicators = csr_array((np.ones(n_clusters), (distinct_indices, np.arange(n_clusters))))
        self._diagonal_correction = 1 - distinct_similarity.diagonal()[distinct_indices, None]

    def _matmat(self, block: Floats) -> Floats:
        product = self.distinct_similarity @ (self._copy_indicators @ block)
        return product[self.distinct_indices] + self._diagonal_correction * block

    def _transpose(self) -> ClusterSimilarity:
        return self

    _adjoint = _transpose
