"""The stability of a table's clusters when the whole analysis is repeated on many resamples of its rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import MISSING_LABEL
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Message, Parameter
from ensemble_cli.metrics.consensus_matrix import (
    compute_cluster_consensus,
    compute_consensus_cdf,
    compute_item_consensus,
)
from ensemble_cli.metrics.stability import (
    compute_consensus_matrix,
    compute_jaccard_indices,
    compute_retention,
)
from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.threads import use_serial_blas
from ensemble_cli.progress import report_stage, use_progress_listener
from ensemble_cli.seeds import derive_seed

# Bounds the run time, and the memory for the resamples' labels.
MAX_BOOTSTRAP_RESAMPLES = 1000
# As in ConsensusClusterPlus. Rows are drawn without replacement, as the copies of a row would form a cluster.
RESAMPLE_FRACTION = 0.8
# As in clusterboot, a cluster is dissolved in a resample if its Jaccard index is at most this...
DISSOLVED_JACCARD = 0.5
# ...and recovered if it exceeds this.
RECOVERED_JACCARD = 0.75
# The consensus matrix of this many rows is a CSV file of about 20 MB.
_MAX_MATRIX_ROWS = 2000


class ResampleLabels(NamedTuple):
    """The clusters of one resample."""

    labels: Labels  # of the whole analysis, which selects k anew unless it is given
    labels_by_k: Mapping[int, Labels]  # with k fixed at that of each offered partition


class PartitionStability(NamedTuple):
    """One offered partition, compared with the resamples."""

    jaccard: Floats  # (n_resamples, k), against the result of the whole analysis
    fixed_k_jaccard: Floats  # the same against `fixed_k_labels`, from which the other fields derive
    fixed_k_labels: Ints  # (len(Bootstrap.row_indices), n_resamples), with -1 for a row that was not drawn
    cluster_consensus: Floats  # (k,)
    cdf: Floats  # on `CDF_GRID`


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The statistics of the resamples. Those by row refer to the first offered partition.

    Attributes
    ----------
    row_indices : ndarray of shape (n_rows,)
        The rows of the table from which the resamples were drawn, in random order.
    k_counts : dict of int to int
        The number of resamples that gave each k, ascending.
    errors : list of Message
        Why each failed resample failed. No statistic includes these.
    partitions : dict of int to PartitionStability
    consensus_matrix : ndarray of shape (n_matrix_rows, n_matrix_rows)
        Of the leading `row_indices`. It is NaN for two rows that were never drawn together.
    item_consensus : ndarray of shape (n_rows, k)
        With the rows of the matrix.
    retention : ndarray of shape (n_rows,)
        The fraction of its resamples in which the whole analysis keeps a row in its matched cluster.
    """

    row_indices: Ints
    k_counts: dict[int, int]
    errors: list[Message]
    partitions: dict[int, PartitionStability]
    consensus_matrix: Floats
    item_consensus: Floats
    retention: Floats

    @property
    def n_resamples(self) -> int:
        """The number of resamples that did not fail."""
        return sum(self.k_counts.values())


def draw_resample(n_rows: int, fraction: float, seed: int) -> Ints:
    """Draw `fraction` of the indices below `n_rows`, without replacement."""
    return np.random.default_rng(seed).permutation(n_rows)[: round(fraction * n_rows)]


def run_bootstrap(
    cluster_rows: Callable[[Ints, int], ResampleLabels],
    row_indices: Ints,
    partitions: Mapping[int, Labels],
    n_resamples: int,
    seed: int,
) -> Bootstrap:
    """Call `cluster_rows(rows, seed)` on resamples of `row_indices`, and compare with `partitions`.

    The resamples run in sequence, so each can use all threads, and only one copy of the rows is in memory.
    """
    # The first layer is the whole analysis, and the others have a fixed k.
    labels = np.full((1 + len(partitions), n_resamples, len(row_indices)), MISSING_LABEL, np.int16)
    errors: list[Message] = []
    for index in range(n_resamples):
        report_stage(f"Resample {index + 1:,} of {n_resamples:,}")
        resample_seed = derive_seed(seed, "bootstrap", index)
        drawn = draw_resample(len(row_indices), RESAMPLE_FRACTION, resample_seed)
        try:
            with use_progress_listener():
                result = cluster_rows(row_indices[drawn], resample_seed)
        except InputError as error:
            errors.append(error.message)
        else:
            labels[:, index - len(errors), drawn] = [
                result.labels,
                *(result.labels_by_k[k] for k in partitions),
            ]
    if len(errors) == n_resamples:
        raise InputError(
            t"every resample of {RESAMPLE_FRACTION:.0%} of the rows failed, "
            t"so omit {Parameter('bootstrap')}: {errors[0]}"
        )
    report_stage("Comparing the resamples")
    selected, *fixed_k = (layer[: n_resamples - len(errors)].T for layer in labels)
    with use_serial_blas():
        return _summarize_resamples(
            row_indices, partitions, selected, dict(zip(partitions, fixed_k, strict=True)), errors
        )


def _summarize_resamples(
    row_indices: Ints,
    partitions: Mapping[int, Labels],
    selected_labels: Ints,
    fixed_k_labels: Mapping[int, Ints],
    errors: list[Message],
) -> Bootstrap:
    """Compute the statistics from the resamples' labels, each of shape (len(row_indices), n_resamples)."""
    stabilities: dict[int, PartitionStability] = {}
    first_matrix: Floats = np.zeros((0, 0))
    item_consensus: Floats = np.zeros((len(row_indices), 0))
    retention: Floats = np.full(len(row_indices), np.nan)
    for k, table_labels in partitions.items():
        labels, base_labels = table_labels[row_indices], fixed_k_labels[k]
        matrix = compute_consensus_matrix(base_labels[:_MAX_MATRIX_ROWS], fill_value=np.nan)
        if not stabilities:
            first_matrix = matrix
            item_consensus = compute_item_consensus(base_labels, labels[:_MAX_MATRIX_ROWS], k)
            retention = compute_retention(selected_labels, labels)
        stabilities[k] = PartitionStability(
            jaccard=compute_jaccard_indices(selected_labels, labels, k),
            fixed_k_jaccard=compute_jaccard_indices(base_labels, labels, k),
            fixed_k_labels=base_labels,
            cluster_consensus=compute_cluster_consensus(matrix, labels[:_MAX_MATRIX_ROWS], k),
            cdf=compute_consensus_cdf(matrix),
        )
    k_counts = dict(sorted(Counter((selected_labels.max(axis=0) + 1).tolist()).items()))
    return Bootstrap(row_indices, k_counts, errors, stabilities, first_matrix, item_consensus, retention)
