"""Microclusters: maximal groups of objects that have the same label in every base clustering."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Ints, make_read_only

# Keys stay below this, so that they fit int64.
_MAX_KEY = 2**62


class Microclusters(NamedTuple):
    """The microclusters of an ensemble, numbered in lexicographic order of their rows of labels.

    Attributes
    ----------
    assignment : ndarray of shape (n_objects,)
        The microcluster of each object.
    sizes : ndarray of shape (n_microclusters,)
        The number of objects in each microcluster.
    representatives : ndarray of shape (n_microclusters,)
        The first object of each microcluster.
    cluster_ids : ndarray of shape (n_microclusters, n_members)
        The representatives' rows of `Ensemble.cluster_ids`.
    incidence : csr_array of shape (n_microclusters, n_clusters)
        The representatives' rows of `Ensemble.incidence`.
    """

    assignment: Ints
    sizes: Ints
    representatives: Ints
    cluster_ids: Ints
    incidence: csr_array


def build_incidence(cluster_ids: Ints, n_clusters: int) -> csr_array:
    """Return the binary matrix with a 1 at (row, id) for each non-negative id in `cluster_ids[row]`."""
    is_labelled = cluster_ids >= 0
    indptr = np.zeros(len(cluster_ids) + 1, np.int32 if cluster_ids.size < 2**31 else np.int64)
    np.cumsum(is_labelled.sum(axis=1), out=indptr[1:])
    is_complete = indptr[-1] == cluster_ids.size
    indices = cluster_ids.reshape(-1).copy() if is_complete else cluster_ids[is_labelled]
    return csr_array((np.ones(len(indices)), indices, indptr), shape=(len(cluster_ids), n_clusters))


def group_identical_rows(labels: Ints, cluster_counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the `assignment`, `sizes` and `representatives` of `Microclusters`.

    Column j of `labels` has values from -1 to `cluster_counts[j] - 1`. Each row is encoded as one mixed-radix
    integer, which is faster to sort than the rows.
    """
    keys = np.zeros(len(labels), np.int64)
    key_range = 1
    for column, n_clusters in zip(labels.T, cluster_counts.tolist(), strict=True):
        radix = n_clusters + 1
        if key_range * radix >= _MAX_KEY:  # replacing the keys by their ranks preserves their order
            distinct_keys, keys = np.unique(keys, return_inverse=True)
            key_range = len(distinct_keys)
        keys *= radix
        keys += column
        keys += 1
        key_range *= radix
    _, representatives, assignment, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return make_read_only(assignment), make_read_only(sizes), make_read_only(representatives)
