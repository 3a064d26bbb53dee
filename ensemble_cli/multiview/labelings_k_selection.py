"""Selection of the number of clusters for given labelings, by their agreement with a consensus."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.wide import MIN_WIDE_MEMBERS, WideEnsemble
from ensemble_cli.multiview.consensus import compute_consensus
from ensemble_cli.multiview.k_selection import MAX_K, search_k_grid, select_distinct_partitions
from ensemble_cli.multiview.subsample import SUBSAMPLE_SIZE
from ensemble_cli.multiview.validity import ValidityIndices
from ensemble_cli.numerics.arrays import Ints, Labels
from ensemble_cli.numerics.threads import limit_threads
from ensemble_cli.progress import report_stage

# The search ends here even if a labeling has more clusters: the subsample has two rows for each cluster.
_MAX_SEARCHED_K = 1000
# A best k above this fraction of that limit may be a fluctuation of a score that still rises.
_NEAR_LIMIT_FRACTION = 0.9
# The ratio of neighbouring values in the grid above `MAX_K`.
_GRID_RATIO = 1.5
# Empirical. Scores within this fraction of the best are tied: splitting off a few stray rows changes no more.
_TIE_TOLERANCE = 0.001


class KRanking(NamedTuple):
    """The result of selecting k for labelings without features."""

    candidate_ks: list[int]  # best first
    validity_by_k: dict[int, ValidityIndices]  # for each evaluated k, ascending
    subsample_size: int = 0
    is_at_limit: bool = False  # whether the search ended near its best k, though a labeling has more clusters


def select_k_for_labelings(ensemble: Ensemble, seed: int) -> KRanking:
    """Rank values of k by the mean ARI between the default consensus and the labelings, on a subsample.

    Of the values that tie for the best, that with the highest cluster stability comes first.
    Every row of `ensemble` must have a label. The ranking is empty if no labeling has two clusters.
    """
    report_stage("Selecting k")
    k = int(np.diff(ensemble.offsets).min())
    if k > MAX_K and k == len(ensemble.microclusters.sizes):  # unanimous, which needs no search or limit
        return KRanking([k], {k: ValidityIndices(k, agreement=1.0, stability=1.0)}, ensemble.n_objects)
    with limit_threads(1):
        ensemble_type = WideEnsemble if ensemble.n_members >= MIN_WIDE_MEMBERS else Ensemble
        return _rank_ks(ensemble_type(ensemble.labels[_draw_subsample(ensemble, seed)]))


def _draw_subsample(ensemble: Ensemble, seed: int) -> Ints:
    """Draw `SUBSAMPLE_SIZE` rows, and up to as many more: one from each base cluster that they miss.

    A small cluster on which the labelings agree would otherwise not count towards k.
    """
    row_indices = np.random.default_rng(seed).permutation(ensemble.n_objects)[:SUBSAMPLE_SIZE]
    for member, n_clusters in zip(ensemble.labels.T, np.diff(ensemble.offsets), strict=True):
        is_missed = np.append(np.ones(n_clusters, bool), False)  # the last entry is for missing labels
        is_missed[member[row_indices]] = False
        if is_missed.any():
            candidates = np.flatnonzero(is_missed[member])
            _, first_indices = np.unique(member[candidates], return_index=True)
            row_indices = np.append(row_indices, candidates[first_indices])[: 2 * SUBSAMPLE_SIZE]
    return np.sort(row_indices)


def _rank_ks(subsampled: Ensemble) -> KRanking:
    finest_k = min(int(np.diff(subsampled.offsets).max(initial=0)), len(subsampled.microclusters.sizes))
    if finest_k < 2:
        return KRanking([], {}, subsampled.n_objects)
    labels_by_k: dict[int, Labels] = {}
    validity_by_k: dict[int, ValidityIndices] = {}

    def compute_score(k: int) -> float:
        labels_by_k[k] = compute_consensus(subsampled, k)
        validity_by_k[k] = ValidityIndices.from_base_clusterings(subsampled, labels_by_k[k])
        return validity_by_k[k].score

    scores = search_k_grid(compute_score, 2, min(finest_k, MAX_K))
    if finest_k > MAX_K:
        scores = _search_large_ks(compute_score, scores, min(finest_k, _MAX_SEARCHED_K))
    ranked_ks = sorted(scores, key=lambda k: -scores[k])
    tied_ks = [k for k in ranked_ks if scores[k] >= (1 - _TIE_TOLERANCE) * scores[ranked_ks[0]]]
    best_k = max(tied_ks, key=lambda k: validity_by_k[k].stability)
    ranked_ks.sort(key=lambda k: k != best_k)
    return KRanking(
        select_distinct_partitions(ranked_ks, labels_by_k),
        dict(sorted(validity_by_k.items())),
        subsampled.n_objects,
        is_at_limit=finest_k > _MAX_SEARCHED_K and best_k >= _NEAR_LIMIT_FRACTION * _MAX_SEARCHED_K,
    )


def _search_large_ks(
    compute_score: Callable[[int], float], small_k_scores: dict[int, float], max_k: int
) -> dict[int, float]:
    """Add the scores on a geometric grid up to `max_k`, and bisect around a maximum from `MAX_K` on."""
    scores = dict(small_k_scores)
    n_steps = math.ceil(math.log(max_k / MAX_K, _GRID_RATIO))
    pending_ks = np.geomspace(MAX_K, max_k, n_steps + 1)[1:].round().astype(int).tolist()
    while pending_ks:
        scores |= {k: compute_score(k) for k in pending_ks}
        best_k = max(sorted(scores), key=scores.__getitem__)
        if best_k < MAX_K:
            break
        lower_k = max(k for k in scores if k < best_k)
        upper_k = min((k for k in scores if k > best_k), default=best_k)
        pending_ks = sorted({(lower_k + best_k) // 2, (best_k + upper_k) // 2} - scores.keys())
    return scores
