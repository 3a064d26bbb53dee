"""Summaries of the contingency tables of one partition against many labelings, without storing the tables."""

from typing import NamedTuple

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, Labels, make_read_only
from ensemble_cli.numerics.jit import jit


class ContingencySummaries(NamedTuple):
    """One row for each labeling, computed on the samples that it labels."""

    max_jaccard: Floats  # (n_labelings, k): each cluster's Jaccard index with its best match
    # (n_labelings, 4): the ordered pairs that share a cluster in both, in the partition, in the labeling,
    # and all ordered pairs.
    pair_counts: Ints


def summarize_contingency_tables(labelings: Ints, labels: Labels, k: int = 0) -> ContingencySummaries:
    """Compare `labels`, which have at least k clusters, with each column of `labelings`.

    -1 in `labelings` is a missing label. The time is O(n_samples) per labeling for any number of clusters.
    """
    cluster_starts = np.cumsum([0, *np.bincount(labels, minlength=k)])
    # NumPy sorts integers of up to 16 bits in linear time.
    sorted_rows = np.argsort(labels.astype(np.min_scalar_type(len(cluster_starts))), kind="stable")
    columns = make_read_only(np.ascontiguousarray(labelings.T, np.int32))
    summaries = ContingencySummaries(
        np.zeros((len(columns), len(cluster_starts) - 1)), np.zeros((len(columns), 4), np.int64)
    )
    label_work = np.zeros((2, int(columns.max(initial=0)) + 2), np.int64)
    cell_work = np.zeros((3, max(len(labels), len(cluster_starts)) + 1), np.int64)
    _fill_summaries(columns, sorted_rows.view(np.uintp), cluster_starts, label_work, cell_work, *summaries)
    return summaries


@jit
def _fill_summaries(
    columns: Ints,
    sorted_rows: Ints,
    cluster_starts: Ints,
    label_work: Ints,
    cell_work: Ints,
    max_jaccard: Floats,
    pair_counts: Ints,
) -> None:
    """Accumulate both summaries from the nonzero cells of each table. Slot 0 counts the missing labels."""
    slot_sizes, slot_counts = label_work[0], label_work[1]
    cell_slots, cell_sizes, cell_stops = cell_work[0], cell_work[1], cell_work[2]
    for index in range(len(columns)):
        column, pairs = columns[index], pair_counts[index]
        n_cells = 0
        for cluster in range(len(cluster_starts) - 1):
            first_cell = n_cells
            for position in range(np.uint64(cluster_starts[cluster]), np.uint64(cluster_starts[cluster + 1])):
                slot = np.uint32(column[sorted_rows[position]] + 1)
                cell_slots[np.uint64(n_cells)] = slot  # kept only if new, as a branch would be mispredicted
                n_cells += slot_counts[slot] == 0
                slot_counts[slot] += 1
            for cell in range(first_cell, n_cells):
                cell_sizes[cell] = slot_counts[cell_slots[cell]] if cell_slots[cell] else 0
                slot_sizes[cell_slots[cell]] += cell_sizes[cell]
                slot_counts[cell_slots[cell]] = 0
            cell_stops[cluster + 1] = n_cells

        n_labelled = 0
        for cluster in range(len(cluster_starts) - 1):
            cluster_size = 0
            for cell in range(cell_stops[cluster], cell_stops[cluster + 1]):
                cluster_size += cell_sizes[cell]
            for cell in range(cell_stops[cluster], cell_stops[cluster + 1]):
                size, slot_size = cell_sizes[cell], slot_sizes[cell_slots[cell]]
                jaccard = size / max(cluster_size + slot_size - size, 1)
                max_jaccard[index, cluster] = max(max_jaccard[index, cluster], jaccard)
                pairs[0] += size * (size - 1)
                pairs[2] += size * (slot_size - 1)
            pairs[1] += cluster_size * (cluster_size - 1)
            n_labelled += cluster_size
        pairs[3] = n_labelled * (n_labelled - 1)
        for cell in range(n_cells):
            slot_sizes[cell_slots[cell]] = 0
