"""The consensus heat map (Monti et al., 2003): the co-association matrix as an image and as CSV."""

import io
from base64 import b64encode
from typing import Any

import numpy as np
from PIL import Image

from ensemble_cli.clustering.partition_statistics import MAX_PROPORTIONAL_CLUSTERS, OrderedConsensusMatrix
from ensemble_cli.numerics.arrays import Ints
from ensemble_cli.reports.pages.html import encode_png_data_url

# RGB stops from "never together" to "always together", evenly spaced.
COLORMAP = np.array([[255, 255, 255], [158, 196, 226], [47, 111, 181], [12, 35, 78]])
# The side of the image in the template's SVG coordinates.
_SVG_SIZE = 1000
_PERCENTAGES = range(101)
# The mean within a cluster of one row. `heat_map.js` recognizes it as above 100.
_NO_PAIRS = 255


def render_heat_map(matrix: OrderedConsensusMatrix) -> dict[str, Any]:
    """Return the template's values, with each cluster's (label, start, length) along the image's side."""
    clusters, first_indices, sizes = np.unique(matrix.labels, return_index=True, return_counts=True)
    percentages, widths = matrix.percentages, sizes
    if has_equal_widths := len(clusters) > MAX_PROPORTIONAL_CLUSTERS:
        widths = np.full(len(clusters), sizes.max())
        repeated_rows = (first_indices[:, None] + np.outer(sizes, range(widths[0])) // widths[0]).ravel()
        percentages = percentages[np.ix_(repeated_rows, repeated_rows)]
    lengths = _SVG_SIZE * widths / widths.sum()
    starts = np.cumsum(lengths) - lengths
    return {
        "n_rows": len(matrix.row_indices),
        "image": encode_png_data_url(_encode_png(percentages)),
        "spans": list(
            zip(clusters.tolist(), starts.round(1).tolist(), lengths.round(1).tolist(), strict=True)
        ),
        "has_equal_widths": has_equal_widths,
        "block_means": b64encode(
            _average_blocks(matrix.percentages, first_indices, sizes).tobytes()
        ).decode(),
    }


def _encode_png(percentages: Ints) -> bytes:
    image = Image.fromarray(percentages)
    stops = np.linspace(0, 100, len(COLORMAP))
    palette = np.column_stack([np.interp(_PERCENTAGES, stops, channel) for channel in COLORMAP.T])
    image.putpalette(palette.astype(np.uint8).tobytes())
    png = io.BytesIO()
    image.save(png, "png")
    return png.getvalue()


def _average_blocks(percentages: Ints, first_indices: Ints, sizes: Ints) -> Ints:
    """Return the mean over the pairs of different rows for each pair of clusters, as uint8."""
    off_diagonal = percentages * (1 - np.eye(len(percentages)))
    sums = np.add.reduceat(np.add.reduceat(off_diagonal, first_indices), first_indices, axis=1)
    n_pairs = np.outer(sizes, sizes) - np.diag(sizes)
    return np.where(n_pairs, sums / n_pairs.clip(min=1), _NO_PAIRS).round().astype(np.uint8)


def render_heat_map_csv(matrices_by_k: dict[int, OrderedConsensusMatrix]) -> str:
    """Render `report_heat_map.csv`. The column `p7` refers to the seventh line with the same k."""
    n_columns = max((len(matrix.row_indices) for matrix in matrices_by_k.values()), default=0)
    lines = [",".join(["k", "row", "cluster", *(f"p{index + 1}" for index in range(n_columns))])]
    percentage_texts = np.array([str(percentage) for percentage in _PERCENTAGES], object)
    for k, (row_indices, labels, percentages) in matrices_by_k.items():
        padding = "," * (n_columns - len(row_indices))
        rows = zip(row_indices.tolist(), labels.tolist(), percentage_texts[percentages].tolist(), strict=True)
        lines += [f"{k},{index + 1},{label},{','.join(cells)}{padding}" for index, label, cells in rows]
    return "\n".join(lines) + "\n"
