"""Selection of the number of clusters, and of a few alternative partitions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import combinations
from typing import Any

import numpy as np

from ensemble_cli.errors import InputError
from ensemble_cli.metrics.internal import compute_cut_quality
from ensemble_cli.metrics.stability import compute_ari
from ensemble_cli.multiview.base_clusterers import K_GRID, MIN_ROWS_PER_CLUSTER
from ensemble_cli.multiview.clusterability import DEFAULT_RESAMPLES, SIGNIFICANCE_LEVEL, compute_p_value
from ensemble_cli.multiview.ensemble import MultiViewEnsemble
from ensemble_cli.multiview.validity import (
    REDUNDANT_ARI,
    SEPARATION_THRESHOLD,
    ValidityIndices,
    compute_separation,
)
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.threads import map_in_threads
from ensemble_cli.progress import report_stage
from ensemble_cli.validation import validate_integer

# The search ends where the grid does.
MAX_K = K_GRID[-1]
# The partitions that are returned to the user, including the best.
MAX_CANDIDATES = 5
# With fewer rows, the user must give k.
_MIN_ROWS = 10
# A candidate needs this fraction of the best score.
_MIN_CANDIDATE_SCORE_RATIO = 0.2
# Every k of a narrower `k_range` is evaluated.
_EXHAUSTIVE_RANGE_WIDTH = 20
# Every k up to this is evaluated. Empirical.
_MAX_EXHAUSTIVE_K = 6
# The values of k with the best proxy scores that are evaluated too. Empirical.
_SHORTLIST_SIZE = 5
# Replaces SEPARATION_THRESHOLD for a partition about which the base clusterings are unanimous. Empirical.
_RELAXED_SEPARATION = 4.0
# Base clusterings are unanimous if both the agreement and every cluster's stability reach this. Empirical.
_UNANIMITY_THRESHOLD = 0.9
# A finer partition needs this fraction of the best score, even if it is well separated. Empirical.
_MIN_FINER_SCORE_RATIO = 0.7


class SelectionReason(StrEnum):
    """The rule that decided the best k."""

    SCORE = auto()  # the best score
    PERSISTENCE = auto()  # the number of density modes that stand out
    DOMINANCE = auto()  # finer than that, with a better score and unanimous base clusterings
    SEPARATION = auto()  # a finer partition is well separated, and scores nearly as well


@dataclass(frozen=True)
class KSelection:
    """The result of selecting k for a table."""

    candidate_ks: list[int]  # best first, within `k_range`
    unconstrained_best_k: int  # the best k regardless of `k_range`
    k_range: tuple[int, int]
    validity_by_k: dict[int, ValidityIndices]  # for each evaluated k within `k_range`, ascending
    reason: SelectionReason  # for `unconstrained_best_k`
    p_value: float  # of the clusterability test

    @property
    def structure_found(self) -> bool:
        """Whether the clusterability test is significant."""
        return self.p_value <= SIGNIFICANCE_LEVEL

    @property
    def k(self) -> int:
        """The selected number of clusters, which is 1 if the data is not clusterable."""
        return self.candidate_ks[0] if self.structure_found else 1

    @property
    def is_at_range_edge(self) -> bool:
        """Whether the best k is at or beyond an end of `k_range`, other than the natural end at 2."""
        min_k, max_k = self.k_range
        is_at_end = self.k == max_k or (self.k == min_k and min_k > 2)
        return self.structure_found and (is_at_end or self.k != self.unconstrained_best_k)

    def to_records(self) -> list[dict[str, Any]]:
        """Return one row of the public `evidence` table for each evaluated k."""
        return [
            {**validity.as_dict(), "supported": self.structure_found and k in self.candidate_ks}
            for k, validity in self.validity_by_k.items()
        ]


def validate_k_range(k_range: Any) -> tuple[int, int] | None:
    """Return `k_range` as None or two ints with 2 <= min_k <= max_k <= MAX_K, or raise an InputError."""
    if k_range is None:
        return None
    try:
        min_k, max_k = k_range
        min_k = validate_integer("k_range", min_k, 2, MAX_K)
        return min_k, validate_integer("k_range", max_k, min_k, MAX_K)
    except TypeError, ValueError:
        expected = f"two integers with 2 <= low <= high <= {MAX_K}"
        raise InputError.from_invalid_value("k_range", k_range, expected) from None


def get_min_rows_to_select_k(k_range: tuple[int, int] | None) -> int:
    """Return the number of rows that `select_k` needs."""
    min_k = 2 if k_range is None else k_range[0]
    return max(_MIN_ROWS, MIN_ROWS_PER_CLUSTER * min_k)


def select_k(
    multiview: MultiViewEnsemble, k_range: tuple[int, int] | None = None, n_resamples: int = DEFAULT_RESAMPLES
) -> KSelection:
    """Select k, rank the alternatives within `k_range`, and test for clusterability.

    The best k is the number of density modes if one stands out and no finer partition dominates it, and
    otherwise that with the best score. A finer, well-separated partition overrides either.
    `n_resamples=0` skips the test.
    """
    min_k, max_k = k_range or (2, MAX_K)
    subsample = multiview.subsample
    max_feasible_k = min(
        MAX_K,
        max(min_k, subsample.n_ensemble_samples // MIN_ROWS_PER_CLUSTER),
        max(2, subsample.n_distinct_rows),
    )
    min_k, max_k = min(min_k, max_feasible_k), min(max_k, max_feasible_k)

    report_stage("Selecting k")
    ks = shortlist_ks(multiview, 2, max_feasible_k)
    if k_range:
        ks |= shortlist_ks(multiview, min_k, max_k)
        if max_k - min_k < _EXHAUSTIVE_RANGE_WIDTH:
            ks.update(range(min_k, max_k + 1))
    if n_modes := multiview.select_k_by_persistence(max_feasible_k):
        ks |= {n_modes, min(max(n_modes, multiview.count_persistent_modes()), max_feasible_k)}
    validity_by_k = _evaluate_partitions(multiview, ks)
    if n_modes:
        initial_k = find_dominating_k(validity_by_k, n_modes)
        reason = SelectionReason.PERSISTENCE if initial_k == n_modes else SelectionReason.DOMINANCE
    else:
        initial_k = max(validity_by_k, key=lambda k: validity_by_k[k].score)
        reason = SelectionReason.SCORE
    best_k, validity_by_k = refine_to_separated_k(multiview, initial_k, validity_by_k, max_feasible_k)
    if best_k != initial_k:
        reason = SelectionReason.SEPARATION

    report_stage("Testing for clusters")
    p_value = compute_p_value(subsample, multiview.seed, n_resamples) if n_resamples else 0.0
    labels_by_k = {k: multiview.get_partition(k).labels for k in validity_by_k}
    in_range = {k: validity_by_k[k] for k in sorted(validity_by_k) if min_k <= k <= max_k}
    ranked_ks = sorted(in_range, key=lambda k: (k != best_k, -in_range[k].score))
    ranked_ks = [
        k for k in ranked_ks if in_range[k].score >= _MIN_CANDIDATE_SCORE_RATIO * in_range[ranked_ks[0]].score
    ]
    candidate_ks = select_distinct_partitions(ranked_ks, labels_by_k)
    return KSelection(candidate_ks, best_k, (min_k, max_k), in_range, reason, p_value)


def shortlist_ks(multiview: MultiViewEnsemble, min_k: int, max_k: int) -> set[int]:
    """Return the smallest values of k, and those with the best proxy scores.

    The proxy needs no consensus. It is the mean ARI between the views' communities, times the modularity
    and the cohesion of those in the first view.
    """
    clusterers = multiview.clusterers

    def compute_proxy_score(k: int) -> float:
        partitions = [view.communities.get_partition(k) for view in clusterers]
        modularity, cohesion = compute_cut_quality(clusterers[0].graph.aggregate_edge_weights(partitions[0]))
        agreement = float(np.mean([compute_ari(*pair) for pair in combinations(partitions, 2)]))
        return agreement * modularity * cohesion

    scores = search_k_grid(compute_proxy_score, min_k, max_k)
    best_ks = sorted(scores, key=scores.__getitem__)[-_SHORTLIST_SIZE:]
    return {*range(min_k, min(max_k, _MAX_EXHAUSTIVE_K) + 1), *best_ks}


def search_k_grid(compute_score: Callable[[int], float], min_k: int, max_k: int) -> dict[int, float]:
    """Search coarse to fine. Return the scores on the grid, and the best two off it next to its maximum."""
    grid = sorted({min_k, max_k, *(k for k in K_GRID if min_k <= k <= max_k)})
    scores = dict(zip(grid, map_in_threads(compute_score, grid), strict=True))
    best_index = grid.index(max(grid, key=scores.__getitem__))
    lower_k, upper_k = grid[max(0, best_index - 1)], grid[min(best_index + 1, len(grid) - 1)]
    fine_ks = [k for k in range(lower_k, upper_k) if k not in scores]
    best_two = sorted(zip(map_in_threads(compute_score, fine_ks), fine_ks, strict=True))[-2:]
    return scores | {k: score for score, k in best_two}


def find_dominating_k(validity_by_k: Mapping[int, ValidityIndices], k: int) -> int:
    """Return the best-scoring of k and the finer partitions about which the base clusterings are unanimous.

    Persistence understates clusters that touch. If the base clusterings are unanimous at k too, a finer
    partition must also be as separated, since a chance dip in the density can cut one cluster in two.
    """
    if validity_by_k[k].separation < 1:  # nested clusters, such as rings, whose centroids mean nothing
        return k
    unanimous_ks = [each for each, validity in validity_by_k.items() if _is_unanimous(validity)]
    min_separation = validity_by_k[k].separation if k in unanimous_ks else 0
    candidate_ks = [k] + [
        each for each in unanimous_ks if each > k and validity_by_k[each].separation >= min_separation
    ]
    return max(candidate_ks, key=lambda each: validity_by_k[each].score)


def refine_to_separated_k(
    multiview: MultiViewEnsemble, k: int, validity_by_k: Mapping[int, ValidityIndices], max_k: int
) -> tuple[int, dict[int, ValidityIndices]]:
    """Increase k to that of the finest well-separated partition with a comparable score.

    The score is insensitive to a small cluster, and so would often merge one. Return the new k, and
    `validity_by_k` with the partitions that were evaluated on the way.
    """
    evaluated = dict(validity_by_k)
    while finer_k := _find_finer_k(multiview, k, max_k):
        evaluated |= _evaluate_partitions(multiview, [finer_k])
        if not _is_separated_alternative(evaluated[finer_k], evaluated[k]):
            break
        k = finer_k
    separated_ks = [each for each in evaluated if _is_separated_alternative(evaluated[each], evaluated[k])]
    return max([k, *separated_ks]), evaluated


def select_distinct_partitions(ranked_ks: Iterable[int], labels_by_k: Mapping[int, Labels]) -> list[int]:
    """Return the first `MAX_CANDIDATES` of `ranked_ks` whose partitions differ from all those before."""
    selected_ks: list[int] = []
    for k in ranked_ks:
        if len(selected_ks) == MAX_CANDIDATES:
            break
        if all(compute_ari(labels_by_k[k], labels_by_k[other]) < REDUNDANT_ARI for other in selected_ks):
            selected_ks.append(k)
    return selected_ks


def _evaluate_partitions(multiview: MultiViewEnsemble, ks: Iterable[int]) -> dict[int, ValidityIndices]:
    sorted_ks = sorted(ks)
    multiview.get_partitions(sorted_ks)  # in one call, so that the threads below only read the cache
    return dict(zip(sorted_ks, map_in_threads(multiview.evaluate_partition, sorted_ks), strict=True))


def _is_unanimous(validity: ValidityIndices) -> bool:
    return min(validity.agreement, validity.stability) >= _UNANIMITY_THRESHOLD


def _is_separated_alternative(candidate: ValidityIndices, best: ValidityIndices) -> bool:
    """Return whether `candidate` is well separated and scores nearly as well as `best`."""
    min_separation = _RELAXED_SEPARATION if _is_unanimous(candidate) else SEPARATION_THRESHOLD
    return candidate.separation >= min_separation and candidate.score >= _MIN_FINER_SCORE_RATIO * best.score


def _find_finer_k(multiview: MultiViewEnsemble, k: int, max_k: int) -> int | None:
    """Among the next few values of k, return that with the most separated communities, if they qualify."""
    subsample = multiview.subsample

    def compute_best_separation(finer_k: int) -> float:
        # Not strict: the clusterers of reused views come last and are skipped.
        views = zip(multiview.clusterers, subsample.dequantized_embeddings, strict=False)
        return max(
            compute_separation(
                points[: subsample.n_ensemble_samples], view.communities.get_partition(finer_k)
            )
            for view, points in views
        )

    finer_ks = range(k + 1, min(max_k, k + 3 + k // 8) + 1)
    separations = map_in_threads(compute_best_separation, finer_ks)
    separation, finer_k = max(zip(separations, finer_ks, strict=True), default=(0, None))
    return finer_k if separation >= _RELAXED_SEPARATION else None
