"""The common refinement of several partitions, so that one pass over a table serves them all."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from ensemble_cli.numerics.arrays import Ints, Labels

# The mixed-radix keys of the cells must fit in an int64.
_MAX_KEY = 2**62
# The initial size of the hash table of the keys, which by default has an entry for each row.
_EXPECTED_CELLS = 1024


class JointPartition:
    """The cells of rows that share a cluster in every one of `partitions`, which are keyed by k.

    With `leaf_indices`, those of a cluster tree, the rows of a cell also share their leaf.

    Attributes
    ----------
    cell_indices : array of shape (n_rows,)
        -1 for a row with the label -1, which belongs to no cluster and so to no cell.
    cell_sizes : array of shape (n_cells,)
    representative_rows : array of shape (n_cells,)
        One row of each cell.
    row_labels, cell_labels : mapping of int to array
        For each k, the cluster of each row and of each cell.
    """

    def __init__(self, partitions: Mapping[int, Labels], leaf_indices: Ints | None = None) -> None:
        radix_digits = list(partitions.items())
        if leaf_indices is not None:
            radix_digits.append((int(leaf_indices.max()) + 1, leaf_indices))
        n_rows = len(radix_digits[0][1])
        keys, n_keys, is_assigned = np.zeros(n_rows, np.int64), 1, np.ones(n_rows, bool)
        for radix, digits in radix_digits:
            if n_keys * radix > _MAX_KEY:
                keys, n_keys = pd.factorize(keys)[0], n_rows
            keys *= radix
            keys += digits
            n_keys *= radix
            is_assigned &= digits >= 0
        assigned_rows = slice(None) if is_assigned.all() else is_assigned  # a slice copies nothing
        assigned_cells, _ = pd.factorize(keys[assigned_rows], size_hint=_EXPECTED_CELLS)
        del keys  # these arrays set the peak memory of a long table
        self.cell_indices = np.full(n_rows, -1, np.int32)
        self.cell_indices[assigned_rows] = assigned_cells
        self.cell_sizes = np.bincount(assigned_cells)
        self.representative_rows = np.empty(self.n_cells, np.intp)
        self.representative_rows[assigned_cells] = np.flatnonzero(is_assigned)
        self.row_labels = partitions
        self.cell_labels = {k: labels[self.representative_rows] for k, labels in partitions.items()}

    @property
    def n_cells(self) -> int:
        return len(self.cell_sizes)

    def count_cluster_sizes(self, k: int) -> Ints:
        """Count the rows in each cluster of the partition at k."""
        return np.bincount(self.cell_labels[k], self.cell_sizes, k).astype(int)

    def compute_overlap(self, first_k: int, second_k: int) -> coo_array:
        """Return the contingency table of two partitions, of shape (first_k, second_k)."""
        coordinates = self.cell_labels[first_k], self.cell_labels[second_k]
        return csr_array((self.cell_sizes, coordinates), (first_k, second_k)).tocoo()
