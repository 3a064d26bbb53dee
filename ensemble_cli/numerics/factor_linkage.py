"""Exact average linkage on the factored similarity H W Hᵀ, without forming it.

H is the incidence matrix: each item lies in one base cluster of each ensemble member. W is a similarity
of the base clusters. A group of items is represented by h, the mean of its rows of H, so two groups have the
mean similarity hᵀ W h'.

Nearest neighbours are found by branch and bound. With q = W h for the query group, the *loss* of a base
cluster is the largest q in its member minus its own q. Then

    similarity(h, h') = Σ over members of max(q) - lossᵀ h'

The search reads only base clusters whose loss could still beat the best candidate, and abandons a candidate
once its partial loss is too large.

The nearest-neighbour chain is that of `linkage`, repeated because its state is part of the search. A shared
loop would have to take compiled functions as arguments, which numba cannot cache.
"""

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.jit import jit

# Losses that differ by less than this are tied, so rounding error cannot extend the chain.
_TIE_TOLERANCE = 1e-12
# Terms summed between two comparisons with the bound, a branch that the CPU cannot predict.
_TERMS_PER_BOUND_CHECK = 10


def compute_factored_linkage(
    cluster_ids: Ints, offsets: Ints, weights: csr_array, sizes: np.ndarray
) -> tuple[Ints, Floats]:
    """Return the merges of average linkage on H W Hᵀ, in the format of `linkage.compute_linkage`.

    Parameters
    ----------
    cluster_ids : ndarray of shape (n_items, n_members)
        The columns of H that hold each item's ones.
    offsets : ndarray of shape (n_members + 1,)
        Member p has the base clusters ``offsets[p]:offsets[p + 1]``.
    weights : csr_array of shape (n_base_clusters, n_base_clusters)
        W: symmetric and non-negative. The search is fastest if it links only clusters of the same member.
    sizes : ndarray of shape (n_items,)
        The number of objects that each item represents.
    """
    n_items, n_members = cluster_ids.shape
    cluster_counts = np.diff(offsets)
    # Members with many clusters come first, because they reject a candidate soonest.
    member_order = np.argsort(-cluster_counts, kind="stable")
    cluster_order = np.concatenate([np.arange(offsets[p], offsets[p + 1]) for p in member_order])
    flat_ids = np.argsort(cluster_order).astype(np.uint32)[cluster_ids[:, member_order]].ravel()
    reordered = weights[cluster_order][:, cluster_order]
    inverted_index = (np.argsort(flat_ids, kind="stable") // n_members).astype(np.uint32)
    pairs, similarities = _run_nearest_neighbour_chain(
        flat_ids,
        np.cumsum([0, *cluster_counts[member_order]]),
        (reordered.indptr.astype(np.int64), reordered.indices.astype(np.uint32), reordered.data),
        inverted_index,
        np.cumsum([0, *np.bincount(flat_ids, minlength=len(cluster_order))]),
        np.array(sizes, dtype=np.float64),
    )
    return pairs[: n_items - 1], similarities[: n_items - 1]


@jit
def _run_nearest_neighbour_chain(
    flat_ids: Ints,
    offsets: Ints,
    weights: tuple[Ints, Ints, Floats],
    inverted_index: Ints,
    index_starts: Ints,
    sizes: Floats,
) -> tuple[Ints, Floats]:
    """Return the merged pairs and their similarities, in the first n_items - 1 rows of two arrays.

    `inverted_index`, from `index_starts[c]` on, lists the groups that intersect base cluster c. It and
    `sizes` are overwritten.
    """
    n_items, n_members, n_clusters = len(sizes), len(offsets) - 1, offsets[-1]
    # The sparse vector h of group g is the entries begin[g]:end[g] of these two, sorted by cluster.
    capacity = 2 * n_items * n_members + 2 * n_clusters
    clusters = np.empty(capacity, np.uint32)
    fractions = np.ones(capacity)
    begin, end = np.empty(n_items, np.int64), np.empty(n_items, np.int64)
    parent = np.empty(n_items, np.uint32)  # a union-find forest, whose roots are the active groups
    for entry in range(n_items * n_members):
        clusters[entry] = flat_ids[entry]
    for group in range(n_items):
        begin[group], end[group] = group * n_members, (group + 1) * n_members
        parent[group] = group
    n_entries = n_items * n_members
    index_stops = index_starts[1:].copy()
    pairs = np.empty((n_items, 2), np.int64)
    similarities = np.empty(n_items)
    last_merge_similarity = np.full(n_items, np.inf)
    chain = np.empty(n_items, np.int64)
    in_chain = np.zeros(n_items, np.bool_)
    last_visit = np.zeros(n_items, np.int64)  # a visit is one scan of one base cluster's groups
    losses = np.empty(n_clusters)
    max_losses = np.empty(n_members)
    chain_length = n_merges = first_active = visit = 0

    while n_merges < n_items - 1:
        while parent[first_active] != first_active:
            first_active += 1
        if chain_length == 0:
            chain[0] = first_active
            chain_length = 1
            in_chain[first_active] = True
        tip = chain[chain_length - 1]
        tip_clusters, tip_fractions = clusters[begin[tip] : end[tip]], fractions[begin[tip] : end[tip]]
        max_similarity = _fill_losses(tip_clusters, tip_fractions, weights, offsets, losses, max_losses)
        nearest = chain[chain_length - 2] if chain_length > 1 else first_active + 1
        while parent[nearest] != nearest or nearest == tip:
            nearest = (nearest + 1) % n_items
        best_loss = _sum_losses(clusters, fractions, begin[nearest], end[nearest], losses, np.inf)

        visit_before_search = visit
        lower_bound = 0.0  # on the loss of every group that this search has not visited
        for member in range(n_members):
            if lower_bound >= best_loss - _TIE_TOLERANCE:
                break
            for is_lossless_pass in (True, False):  # clusters without loss tighten the bound most
                for cluster in range(offsets[member], offsets[member + 1]):
                    if (losses[cluster] == 0) != is_lossless_pass:
                        continue
                    if losses[cluster] >= min(max_losses[member], best_loss - lower_bound):
                        continue
                    visit += 1
                    write_position = index_starts[cluster]
                    for position in range(index_starts[cluster], index_stops[cluster]):
                        root = inverted_index[position]
                        while parent[root] != root:
                            parent[root] = parent[parent[root]]
                            root = parent[root]
                        if last_visit[root] == visit:
                            continue  # merged with an earlier entry, so the list shrinks
                        inverted_index[write_position] = root
                        write_position += 1
                        if last_visit[root] <= visit_before_search and not in_chain[root]:
                            loss = _sum_losses(clusters, fractions, begin[root], end[root], losses, best_loss)
                            if loss < best_loss - _TIE_TOLERANCE:
                                best_loss, nearest = loss, np.int64(root)
                        last_visit[root] = visit
                    index_stops[cluster] = write_position
            lower_bound += max_losses[member]

        if chain_length == 1 or nearest != chain[chain_length - 2]:
            chain[chain_length] = nearest
            in_chain[nearest] = True
            chain_length += 1
            continue

        # The last two groups of the chain are reciprocal nearest neighbours: `nearest` absorbs `tip`.
        chain_length -= 2
        in_chain[tip] = in_chain[nearest] = False
        if n_entries + n_clusters > len(clusters):
            n_entries = _compress_storage(clusters, fractions, begin, end, parent)
        tip_weight = sizes[tip] / (sizes[tip] + sizes[nearest])
        merged_begin = n_entries
        n_entries = _write_weighted_mean(
            clusters, fractions, begin[tip], end[tip], begin[nearest], end[nearest], tip_weight, n_entries
        )
        begin[nearest], end[nearest] = merged_begin, n_entries
        parent[tip] = nearest
        sizes[nearest] += sizes[tip]
        last_merge_similarity[nearest] = min(
            max_similarity - best_loss, last_merge_similarity[tip], last_merge_similarity[nearest]
        )
        pairs[n_merges, 0], pairs[n_merges, 1] = tip, nearest
        similarities[n_merges] = last_merge_similarity[nearest]
        n_merges += 1
    return pairs, similarities


@jit
def _fill_losses(
    clusters: Ints,
    fractions: Floats,
    weights: tuple[Ints, Ints, Floats],
    offsets: Ints,
    losses: Floats,
    max_losses: Floats,
) -> float:
    """Write each base cluster's loss and each member's largest loss. Return the similarity at zero loss."""
    indptr, indices, data = weights
    for cluster in range(len(losses)):
        losses[cluster] = 0.0
    for i in range(len(clusters)):
        for entry in range(indptr[clusters[i]], indptr[clusters[i] + 1]):
            losses[indices[entry]] += fractions[i] * data[entry]
    max_similarity = 0.0
    for member in range(len(max_losses)):
        q = losses[offsets[member] : offsets[member + 1]]
        bits = q.view(np.int64)  # non-negative floats order as their bits, and integer min and max vectorize
        min_bits = max_bits = bits[0]
        for cluster in range(len(bits)):
            min_bits, max_bits = min(min_bits, bits[cluster]), max(max_bits, bits[cluster])
        max_q = np.int64(max_bits).view(np.float64)
        max_losses[member] = max_q - np.int64(min_bits).view(np.float64)
        max_similarity += max_q
        for cluster in range(len(q)):
            q[cluster] = max_q - q[cluster]
    return max_similarity


@jit
def _sum_losses(
    clusters: Ints, fractions: Floats, begin: int, end: int, losses: Floats, bound: float
) -> float:
    """Return a group's loss, or a partial sum of it that has reached `bound`."""
    total = 0.0
    while begin + _TERMS_PER_BOUND_CHECK <= end and total < bound:
        for step in range(_TERMS_PER_BOUND_CHECK):
            total += fractions[np.uint64(begin + step)] * losses[clusters[np.uint64(begin + step)]]
        begin += _TERMS_PER_BOUND_CHECK
    if total < bound:
        for entry in range(np.uint64(begin), np.uint64(end)):
            total += fractions[entry] * losses[clusters[entry]]
    return total


@jit
def _write_weighted_mean(
    clusters: Ints, fractions: Floats, i: int, i_end: int, j: int, j_end: int, weight: float, position: int
) -> int:
    """Write weight × h[i:i_end] + (1 - weight) × h[j:j_end] from `position` on, and return its end."""
    while i < i_end or j < j_end:
        cluster = clusters[i] if j == j_end or (i < i_end and clusters[i] < clusters[j]) else clusters[j]
        mean = 0.0
        if i < i_end and clusters[i] == cluster:
            mean += weight * fractions[i]
            i += 1
        if j < j_end and clusters[j] == cluster:
            mean += (1 - weight) * fractions[j]
            j += 1
        clusters[position], fractions[position] = cluster, mean
        position += 1
    return position


@jit
def _compress_storage(clusters: Ints, fractions: Floats, begin: Ints, end: Ints, parent: Ints) -> int:
    """Move the entries of the active groups to the front, and return their number."""
    old_clusters, old_fractions = clusters.copy(), fractions.copy()
    n_entries = 0
    for group in range(len(parent)):
        if parent[group] == group:
            new_begin = n_entries
            for entry in range(begin[group], end[group]):
                clusters[n_entries], fractions[n_entries] = old_clusters[entry], old_fractions[entry]
                n_entries += 1
            begin[group], end[group] = new_begin, n_entries
    return n_entries
