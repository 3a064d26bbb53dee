"""The alluvial diagram of the offered partitions: a bar per cluster, and ribbons for their shared rows."""

from itertools import pairwise
from typing import Any

import numpy as np

from ensemble_cli.clustering.joint_partition import JointPartition
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.reports.escaping import format_csv

# Only the widest ribbons between two partitions are drawn, which bounds the size of the page.
_MAX_RIBBONS = 300
# The space between a partition's bars, all together, in percent of the diagram's width.
_TOTAL_SPACING = 6.0


def build_alluvial_layout(joint_partition: JointPartition) -> list[dict[str, Any]]:
    """Lay out each partition, from the coarsest, in percent of the diagram's width.

    A tier has `k`, its `bars` as (start, width, size), and the `ribbons` that lead to it from the tier above,
    as (cluster, [top, bottom, width]).
    """
    width_per_row = (100 - _TOTAL_SPACING) / joint_partition.cell_sizes.sum()
    tiers: list[dict[str, Any]] = []
    parent_starts = np.zeros(1)
    for parent_k, k in pairwise([0, *_list_nontrivial_ks(joint_partition)]):
        sizes = joint_partition.count_cluster_sizes(k)
        if parent_k:
            overlap = joint_partition.compute_overlap(parent_k, k)
            # A bar goes below its main parent, and among its siblings at the barycentre of its parents.
            main_parent_starts = parent_starts[overlap.toarray().argmax(axis=0)]
            order = np.lexsort([overlap.T @ parent_starts / sizes, main_parent_starts])
        else:
            order = np.arange(k)
        starts = np.empty(k)
        starts[order] = (np.cumsum(sizes[order]) - sizes[order]) * width_per_row
        starts[order] += np.linspace(0, _TOTAL_SPACING, k)

        ribbons = []
        if parent_k:
            parents, children = overlap.coords
            widths = overlap.data * width_per_row
            tops = _stack_ribbons(parent_starts, parents, starts[children], widths)
            bottoms = _stack_ribbons(starts, children, parent_starts[parents], widths)
            widest = np.argsort(-widths, kind="stable")[:_MAX_RIBBONS]
            geometry = np.column_stack([tops, bottoms, widths])[widest].round(2).tolist()
            ribbons = list(zip(children[widest].tolist(), geometry, strict=True))
        bars = zip(
            starts.round(2).tolist(), (sizes * width_per_row).round(2).tolist(), sizes.tolist(), strict=True
        )
        tiers.append({"k": k, "bars": list(bars), "ribbons": ribbons})
        parent_starts = starts
    return tiers


def render_alluvial_csv(joint_partition: JointPartition) -> str:
    """Render `report_nesting.csv`: the contingency table of each partition with the next finer one."""
    lines: list[Any] = [["k", "cluster", "finer_k", "finer_cluster", "rows"]]
    for coarse_k, fine_k in pairwise(_list_nontrivial_ks(joint_partition)):
        overlap = joint_partition.compute_overlap(coarse_k, fine_k)
        cells = zip(*overlap.coords, overlap.data, strict=True)
        lines += [[coarse_k, parent, fine_k, child, n_rows] for parent, child, n_rows in cells]
    return format_csv(lines)


def _list_nontrivial_ks(joint_partition: JointPartition) -> list[int]:
    return sorted(k for k in joint_partition.cell_labels if k > 1)


def _stack_ribbons(bar_starts: Floats, bar_indices: Ints, opposite_ends: Floats, widths: Floats) -> Floats:
    """Return where each ribbon meets its bar. A bar's ribbons are sorted by their opposite ends."""
    order = np.lexsort([opposite_ends, bar_indices])
    sorted_bars = bar_indices[order]
    offsets = np.cumsum(widths[order]) - widths[order]
    positions = np.empty(len(bar_indices))
    positions[order] = bar_starts[sorted_bars] + offsets - offsets[np.searchsorted(sorted_bars, sorted_bars)]
    return positions
