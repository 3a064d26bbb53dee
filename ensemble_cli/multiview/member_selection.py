"""Cluster ensemble selection (Fern and Lin, 2008): keep the base clusterings of highest modularity."""

import numpy as np
from scipy.sparse import csr_array, triu

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph


class MemberSelector:
    """Rank partitions by their modularity on the sum of `graphs`, so that no view judges only its own."""

    def __init__(self, graphs: list[KnnGraph]) -> None:
        adjacency: csr_array = sum(graph.adjacency / graph.degrees.sum() for graph in graphs) / len(graphs)
        self._edges = triu(adjacency, format="coo")
        self._degrees = adjacency.sum(axis=1)

    def compute_modularities(self, base_labels: Ints) -> Floats:
        """Return the modularity of each column of `base_labels`."""
        edges, labels = self._edges, np.ascontiguousarray(base_labels, np.int16)
        is_internal = labels.take(edges.row, axis=0) == labels.take(edges.col, axis=0)
        expected = [np.square(np.bincount(column, self._degrees)).sum() for column in labels.T]
        return np.asarray(2 * np.einsum("e,em->m", edges.data, is_internal) - expected)

    def select_better_half(self, base_labels: Ints) -> Ints:
        """Return the columns of `base_labels` that have at least the median modularity."""
        modularities = self.compute_modularities(base_labels)
        return base_labels[:, modularities >= np.median(modularities)]
