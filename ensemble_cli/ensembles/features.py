"""The feature matrix from which base clusterings are generated."""

import numpy as np
from numpy.typing import ArrayLike

from ensemble_cli.ensembles.cache import Cache, cached_intermediate
from ensemble_cli.errors import InputError
from ensemble_cli.numerics.arrays import make_read_only
from ensemble_cli.numerics.simd.points import BlockedPoints


class Features(Cache):
    """A validated feature matrix, with the cached intermediates that all its ensembles share.

    Parameters
    ----------
    values : array-like of shape (n_samples, n_features)
        Finite numbers. The attribute `values` holds them as read-only float64.
    """

    def __init__(self, values: ArrayLike) -> None:
        super().__init__()
        self.values = make_read_only(np.ascontiguousarray(values, dtype=np.float64))
        if self.values.ndim != 2 or self.values.size == 0:
            raise InputError(f"features need at least one row and one column, got shape {self.values.shape}.")
        if not np.isfinite(self.values).all():
            row, column = np.argwhere(~np.isfinite(self.values))[0]
            raise InputError(
                f"row {row + 1}, column {column + 1} of the features is not a finite number: "
                f"got {self.values[row, column]}."
            )

    def __len__(self) -> int:
        return len(self.values)

    @cached_intermediate
    def points(self) -> BlockedPoints:
        """The values in the layout that the k-means kernels read."""
        return BlockedPoints(self.values)
