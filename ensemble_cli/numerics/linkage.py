"""Agglomerative clustering of a similarity matrix by the nearest-neighbour chain algorithm (Murtagh, 1983).

Unlike SciPy's, it takes item weights, and gives exactly k clusters when merge heights tie.
"""

import numpy as np

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.jit import jit
from ensemble_cli.numerics.labels import relabel_by_first_occurrence

# Plain integers for the compiled code.
_AVERAGE = 0
_SINGLE = 1
_COMPLETE = 2
_LINKAGE_CODES = {"average": _AVERAGE, "single": _SINGLE, "complete": _COMPLETE}
# Empirical. Entries of a row that one vectorized comparison can exclude from the search.
_SCAN_CHUNK_SIZE = 128


def agglomerate(
    similarity: Floats,
    k: int,
    linkage: str = "average",
    sizes: np.ndarray | None = None,
    *,
    overwrite: bool = False,
) -> Labels:
    """Partition the items into exactly min(k, n_items) clusters.

    Parameters
    ----------
    similarity : ndarray of shape (n_items, n_items)
        Symmetric. The diagonal is ignored.
    k : int
    linkage : {"average", "single", "complete"}
    sizes : ndarray of shape (n_items,), optional
        The number of objects that each item represents in an average.
    overwrite : bool
        Whether a writable, C-contiguous `similarity` may serve as the work array.
    """
    return cut_tree(*compute_linkage(similarity, linkage, sizes, overwrite=overwrite), k)


def compute_linkage(
    similarity: Floats, linkage: str = "average", sizes: np.ndarray | None = None, *, overwrite: bool = False
) -> tuple[Ints, Floats]:
    """Return the merged pairs, of shape (n_items - 1, 2), and the similarity of each. See `agglomerate`.

    In merge j, the cluster of item `pairs[j, 1]` absorbs that of `pairs[j, 0]`. The merges are not sorted.
    """
    if overwrite and similarity.flags.writeable and similarity.flags.c_contiguous:
        matrix = similarity
    else:
        matrix = np.array(similarity, np.result_type(similarity, np.float32), order="C")
    n_items = len(matrix)
    weights = np.ones(n_items) if sizes is None else np.array(sizes, dtype=np.float64)
    pairs = np.empty((n_items - 1, 2), np.int64)
    similarities = np.empty(n_items - 1)
    int_work = np.zeros((3, n_items), np.int64)
    float_work = np.full((2, n_items), np.inf)
    mask = np.zeros(n_items, matrix.dtype)
    _run_nearest_neighbour_chain(
        matrix, weights, _LINKAGE_CODES[linkage], pairs, similarities, int_work, float_work, mask
    )
    return pairs, similarities


def cut_tree(pairs: Ints, similarities: Floats, k: int) -> Labels:
    """Return the labels after all merges of `compute_linkage` but the k - 1 of lowest similarity."""
    n_items = len(pairs) + 1
    applied = pairs[np.argsort(-similarities, kind="stable")[: max(0, n_items - k)]]
    parents = np.arange(n_items)
    parents[applied[:, 0]] = applied[:, 1]
    return relabel_by_first_occurrence(find_roots(parents))


def find_roots(parents: Ints) -> Ints:
    """Return the root of each node of a forest, by pointer jumping. A root is its own parent."""
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    return parents


@jit
def _run_nearest_neighbour_chain(
    matrix: Floats,
    sizes: Floats,
    linkage_code: int,
    pairs: Ints,
    similarities: Floats,
    int_work: Ints,
    float_work: Floats,
    mask: Floats,
) -> None:
    """Fill `pairs` and `similarities`, overwriting `matrix` and `sizes`.

    Writing columns would miss the cache, so a row is updated lazily: when it is next read, it applies the
    merges that it has missed. `mask` is -inf for a cluster that is absorbed or in the chain, and else 0.
    """
    n_items = len(matrix)
    n_applied_merges, chain, is_absorbed = int_work[0], int_work[1], int_work[2]
    merge_weights, last_merge_similarity = float_work[0], float_work[1]
    chain_length = n_merges = first_active = 0
    while n_merges < n_items - 1:
        if chain_length == 0:
            while is_absorbed[first_active]:
                first_active += 1
            chain[0] = first_active
            chain_length = 1
            mask[first_active] = -np.inf
        for position in range(max(0, chain_length - 2), chain_length):
            row = matrix[chain[position]]
            for merge in range(n_applied_merges[chain[position]], n_merges):
                row[pairs[merge, 1]] = _combine_similarities(
                    row[pairs[merge, 0]], row[pairs[merge, 1]], merge_weights[merge], linkage_code
                )
            n_applied_merges[chain[position]] = n_merges

        tip = chain[chain_length - 1]
        row = matrix[tip]
        nearest = chain[chain_length - 2] if chain_length > 1 else -1
        best = row[nearest] if chain_length > 1 else -np.inf
        for start in range(0, n_items, _SCAN_CHUNK_SIZE):
            chunk = range(np.uint64(start), np.uint64(min(start + _SCAN_CHUNK_SIZE, n_items)))
            has_better = False
            for other in chunk:  # unlike the search itself, this test vectorizes
                has_better |= row[other] + mask[other] > best
            if has_better:
                for other in chunk:
                    if row[other] + mask[other] > best:
                        best, nearest = row[other], np.int64(other)
        if chain_length == 1 or nearest != chain[chain_length - 2]:
            chain[chain_length] = nearest
            mask[nearest] = -np.inf
            chain_length += 1
            continue

        # The last two clusters of the chain are reciprocal nearest neighbours: `nearest` absorbs `tip`.
        chain_length -= 2
        tip_weight = sizes[tip] / (sizes[tip] + sizes[nearest])
        merged_row = matrix[nearest]
        for other in range(n_items):
            merged_row[other] = _combine_similarities(row[other], merged_row[other], tip_weight, linkage_code)
        # Rounding must not rank a merge ahead of those that formed its parts.
        last_merge_similarity[nearest] = min(best, last_merge_similarity[tip], last_merge_similarity[nearest])
        pairs[n_merges, 0], pairs[n_merges, 1] = tip, nearest
        similarities[n_merges] = last_merge_similarity[nearest]
        merge_weights[n_merges] = tip_weight
        sizes[nearest] += sizes[tip]
        is_absorbed[tip] = 1
        mask[nearest] = 0
        n_merges += 1
        n_applied_merges[nearest] = n_merges


@jit
def _combine_similarities(absorbed: float, surviving: float, weight: float, linkage_code: int) -> float:
    """Return the Lance-Williams update. `weight` is the absorbed cluster's fraction of the merged size."""
    if linkage_code == _AVERAGE:
        return surviving + weight * (absorbed - surviving)
    return max(absorbed, surviving) if linkage_code == _SINGLE else min(absorbed, surviving)
