"""A blocked (array of structures of arrays) layout of points, for SIMD distance computations."""

import numpy as np

from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.simd.vector import SINGLE_WIDTH, allocate_padded, broadcast, load

# The origin only has to lie among the points, so the median of about this many rows suffices.
_MEDIAN_SAMPLE_SIZE = 512
# The variance only scales a stopping tolerance, so about this many rows suffice.
_VARIANCE_SAMPLE_SIZE = 8192


def pack_blocks(rows: np.ndarray) -> Floats:
    """Return `rows` as float32 of shape (n_blocks, n_features, SINGLE_WIDTH): one row per lane.

    The last block is padded with zeros.
    """
    n_rows, n_features = rows.shape
    blocks = allocate_padded((-(-n_rows // SINGLE_WIDTH), n_features, SINGLE_WIDTH), np.float32)
    n_full_blocks, n_remaining = divmod(n_rows, SINGLE_WIDTH)
    full_blocks = rows[: n_full_blocks * SINGLE_WIDTH].reshape(n_full_blocks, SINGLE_WIDTH, n_features)
    blocks[:n_full_blocks] = full_blocks.transpose(0, 2, 1)
    blocks[n_full_blocks:, :, :n_remaining] = rows[n_full_blocks * SINGLE_WIDTH :].T
    return blocks


class BlockedPoints:
    """Points in float32, centred at their approximate median and scaled into [-1, 1] against overflow.

    Attributes
    ----------
    n_samples : int
    scale : float
        The length, in the input's unit, of a unit of the normalized coordinates.
    rows : ndarray of shape (n_samples, n_features)
        The normalized points.
    blocks : ndarray of shape (n_blocks, n_features, SINGLE_WIDTH)
        The same in the layout of `pack_blocks`.
    mean_variance : float
        The mean variance of the normalized features, from a subsample.
    """

    def __init__(self, points: Floats) -> None:
        self.n_samples = len(points)
        sorted_sample = np.sort(points[:: max(1, self.n_samples // _MEDIAN_SAMPLE_SIZE)], axis=0)
        self._origin = sorted_sample[len(sorted_sample) // 2].astype(np.float64)
        normalized = points - self._origin
        self.scale = float(max(normalized.max(), -normalized.min())) or 1.0
        normalized /= self.scale
        self.rows = normalized.astype(np.float32, order="C")
        self.blocks = pack_blocks(self.rows)
        variance_sample = normalized[:: max(1, self.n_samples // _VARIANCE_SAMPLE_SIZE)]
        self.mean_variance = float(variance_sample.var(axis=0).mean())

    def transform(self, points: Floats) -> Floats:
        """Convert `points` to the normalized float32 coordinates."""
        return np.ascontiguousarray((points - self._origin) / self.scale, dtype=np.float32)

    def inverse_transform(self, points: Floats) -> Floats:
        """Convert normalized `points` to the coordinates of the input."""
        return points.astype(np.float64) * self.scale + self._origin


@jit
def compute_squared_distances(block: Floats, centres: Floats, centre: int) -> Floats:
    """Return the SIMD vector of squared distances from the points of one block to `centres[centre]`."""
    total = broadcast(block, 0)
    for feature in range(block.shape[0]):
        difference = load(block, feature, 0) - centres[centre, feature]
        total += difference * difference
    return total
