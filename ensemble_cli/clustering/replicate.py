"""The repetition of the analysis on a subsample with another seed, in which a stable result recurs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from ensemble_cli.errors import InputError
from ensemble_cli.metrics.stability import compute_ari
from ensemble_cli.multiview import KSelection, ValidityIndices
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.threads import get_thread_count, limit_threads
from ensemble_cli.progress import report_stage, use_progress_listener

# The fraction of the rows that the replicate clusters.
REPLICATE_FRACTION = 0.9
# With this ARI with the replicate, nine in ten further repetitions reach an ARI of 0.8. Empirical.
MIN_REPLICATE_ARI = 0.85
# A partition can be stable only if every cluster has this Jaccard index with the base clusterings. Empirical.
MIN_STABILITY = 0.7
# A candidate with this fraction of the best score is a close second. Empirical.
_CLOSE_SECOND_SCORE_RATIO = 0.85


class ReplicateResult(NamedTuple):
    """The replicate's number of clusters, and its ARI with the result."""

    k: int
    ari: float


class Replicate:
    """A repetition that runs when its `result` is first read, because only the verdict needs it.

    Parameters
    ----------
    cluster_rows : callable
        Returns the labels of the replicate's rows, with -1 for any that it does not label.
    labels : ndarray
        The result's labels of the same rows.
    """

    def __init__(self, cluster_rows: Callable[[], Labels], labels: Labels) -> None:
        self._pending = cluster_rows, labels, get_thread_count()

    @cached_property
    def result(self) -> ReplicateResult | None:
        """The outcome, or None if the method fails on the subsample."""
        cluster_rows, labels, n_threads = self._pending
        report_stage("Repeating on a subsample")
        try:
            with limit_threads(n_threads), use_progress_listener():
                replicate_labels = cluster_rows()
            result = ReplicateResult(int(replicate_labels.max()) + 1, compute_ari(labels, replicate_labels))
        except InputError:
            result = None
        del self._pending
        return result

    def __getstate__(self) -> dict[str, Any]:
        """Run the replicate, so that a pickle holds none of the table's rows."""
        return {"result": self.result}


def can_be_stable(validity: ValidityIndices, k_selection: KSelection, *, is_k_given: bool) -> bool:
    """Return whether the evidence at hand leaves "stable" possible, so that a replicate is worth its time."""
    if not k_selection.structure_found or validity.stability < MIN_STABILITY:
        return False
    return is_k_given or validity.is_well_separated or find_close_second_k(k_selection) is None


def find_close_second_k(k_selection: KSelection) -> int | None:
    """Return the first other candidate that scores nearly as well as the selected k, if there is one."""
    best = k_selection.validity_by_k[k_selection.k]
    for k in k_selection.candidate_ks[1:]:
        validity = k_selection.validity_by_k[k]
        # The scores of density-based and of consensus partitions are not comparable.
        if validity.shape == best.shape and validity.score >= _CLOSE_SECOND_SCORE_RATIO * best.score:
            return k
    return None
