"""Balanced k-way partitioning of graphs by METIS, and of hypergraphs by Mt-KaHyPar."""

from functools import cache
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Ints, Labels

# The fraction by which a part may exceed the mean weight. It equals the default of METIS for k-way cuts.
_MAX_IMBALANCE = 0.03

_library_lock = Lock()  # both libraries keep their random state in globals


def cut_graph(edge_weights: csr_array, vertex_weights: Ints, k: int, seed: int) -> Labels:
    """Partition into k balanced parts, minimizing the weight of the cut edges.

    `edge_weights` is a symmetric integer matrix with an empty diagonal.
    """
    import pymetis

    def to_metis_array(values: np.ndarray) -> Ints:
        return np.array(values, dtype=pymetis.zero_copy_dtype())

    if len(vertex_weights) <= k:
        return np.arange(len(vertex_weights))
    with _library_lock:
        _, parts = pymetis.part_graph(
            k,
            pymetis.CSRAdjacency(to_metis_array(edge_weights.indptr), to_metis_array(edge_weights.indices)),
            vweights=to_metis_array(clip_vertex_weights(vertex_weights, k)),
            eweights=to_metis_array(edge_weights.data) if edge_weights.nnz else None,
            options=pymetis.Options(seed=seed % 2**31),
        )
    return np.array(parts)


def cut_hypergraph(incidence: csr_array, vertex_weights: Ints, k: int, seed: int) -> Labels:
    """Partition into k balanced parts, minimizing connectivity: a hyperedge that spans p parts costs p − 1.

    `incidence` has shape (n_vertices, n_hyperedges).
    """
    import mtkahypar

    # Only the deterministic preset is reproducible, so the seed acts through the order of the vertices.
    order = np.random.default_rng(seed).permutation(len(vertex_weights))
    pins = incidence[order].tocsc()
    hyperedges = [vertices.tolist() for vertices in np.split(pins.indices, pins.indptr[1:-1])]
    weights = clip_vertex_weights(vertex_weights, k)[order].tolist()
    with _library_lock:
        library = _initialize_mtkahypar()
        context = library.context_from_preset(mtkahypar.PresetType.DETERMINISTIC)
        context.set_partitioning_parameters(k, _MAX_IMBALANCE, mtkahypar.Objective.KM1)
        context.logging = False
        hypergraph = library.create_hypergraph(
            context, len(order), len(hyperedges), hyperedges, weights, [1] * len(hyperedges)
        )
        parts = hypergraph.partition(context).get_partition()
    return np.array(parts)[np.argsort(order)]


def clip_vertex_weights(weights: Ints, k: int) -> Ints:
    """Cap each weight at that of one part. With a heavier vertex, no balanced partition would exist."""
    heaviest = np.sort(weights)[::-1][:k]
    remaining_weights = weights.sum() - np.cumsum(heaviest) + heaviest
    remaining_parts = np.arange(k, 0, -1)
    return np.minimum(weights, (remaining_weights // remaining_parts).min())


@cache
def _initialize_mtkahypar() -> Any:
    """Initialize the library with one thread: the count is fixed per process, and a worker has one core."""
    import mtkahypar

    return mtkahypar.initialize(1, False)
