"""Density-based partitions of a low-dimensional subsample, by ToMATo (Chazal et al., 2013)."""

from functools import cached_property

import numpy as np

from ensemble_cli.multiview.base_clusterers import K_GRID
from ensemble_cli.multiview.subsample import Subsample
from ensemble_cli.numerics.arrays import Labels
from ensemble_cli.numerics.graphs.knn_graph import KnnGraph
from ensemble_cli.numerics.graphs.tomato import (
    N_GRAPH_NEIGHBOURS,
    NOISE_PERSISTENCE,
    Tomato,
    choose_neighbourhood_sizes,
    compute_persistence_gap_ratios,
)
from ensemble_cli.numerics.neighbours import find_nearest_neighbours
from ensemble_cli.numerics.threads import map_in_threads

# A less persistent mode counts towards k, but noise decides its boundary, so LWEA is used. Empirical.
_MIN_BOUNDARY_PERSISTENCE = 2.2
# The persistence gap ratio from which the number of modes decides k. Empirical.
_MIN_GAP_RATIO = 1.2
# Added to each conductance, so that all smaller ones count alike. Empirical.
_CONDUCTANCE_FLOOR = 0.005
# The weight of the conductance ratio, against the persistence gap ratio. Empirical.
_CONDUCTANCE_EXPONENT = 0.25
# The perturbed fits' sizes of the density and graph neighbourhoods, in sixths of the default ones.
_PERTURBED_SIXTHS = [(4, 5), (4, 8), (9, 5), (9, 8)]


class DensityModes:
    """The modes of the subsample's density in one view."""

    def __init__(self, subsample: Subsample, view_index: int) -> None:
        self.view_index = view_index
        self._n_dimensions = subsample.plan.n_dimensions
        self._n_ensemble_samples = subsample.n_ensemble_samples
        self._points = subsample.jittered_embeddings[view_index][:, : self._n_dimensions]
        self._neighbourhood_sizes = choose_neighbourhood_sizes(len(self._points), self._n_dimensions)
        n_neighbours = max(self._neighbourhood_sizes) * 3 // 2 + 1  # enough for the perturbed fits too
        self._neighbours = find_nearest_neighbours(self._points, self._points, n_neighbours)
        self.tomato = Tomato(self._points, self._neighbours, *self._neighbourhood_sizes)

    @cached_property
    def _perturbed_fits(self) -> list[Tomato]:
        """ToMATo at other neighbourhood sizes."""
        density_size, graph_size = self._neighbourhood_sizes
        return [
            Tomato(self._points, self._neighbours, density_size * a // 6, graph_size * b // 6)
            for a, b in _PERTURBED_SIXTHS
        ]

    def has_persistent_partition(self, k: int) -> bool:
        """Return whether k modes are persistent enough for their basins to serve as the clusters."""
        # In one dimension a boundary is a single point, so there is no course for noise to decide.
        threshold = NOISE_PERSISTENCE if self._n_dimensions == 1 else _MIN_BOUNDARY_PERSISTENCE
        return self.tomato.get_persistence(k) >= threshold

    def generate_base_clusterings(self, k: int) -> list[Labels]:
        """Return the perturbed fits' partitions, against which the stability of the main one is measured."""
        return [fit.get_partition(k) for fit in self._perturbed_fits]

    def select_k(self, max_k: int, graph: KnnGraph) -> int | None:
        """Return the k at the largest gap in persistence, or None if no gap stands out.

        `graph` is this view's k-NN graph of the rows that the base clusterers see.
        """
        max_k = min(max_k, 1 + int((self.tomato.persistences >= NOISE_PERSISTENCE).sum()))
        if max_k < 2:
            return None
        # Persistence depends only on the highest saddle, which understates a long boundary, as around a ring.
        conductances = np.array([self._compute_max_conductance(graph, k) for k in range(2, max_k + 2)])
        conductances += _CONDUCTANCE_FLOOR
        gap_ratios = compute_persistence_gap_ratios([self.tomato, *self._perturbed_fits], max_k)
        gap_ratios *= (conductances[1:] / conductances[:-1]) ** _CONDUCTANCE_EXPONENT
        return int(gap_ratios.argmax()) + 2 if gap_ratios.max() >= _MIN_GAP_RATIO else None

    def _compute_max_conductance(self, graph: KnnGraph, k: int) -> float:
        """Return the largest cut-to-volume ratio among the k clusters."""
        weights = graph.aggregate_edge_weights(self.tomato.get_partition(k)[: self._n_ensemble_samples])
        return float(1 - (weights.diagonal() / (weights.sum(axis=1) + 1e-12)).min())


def fit_density_modes(subsample: Subsample) -> DensityModes | None:
    """Fit the first and the last view, and keep the one with the larger persistence gap; on a tie, the last.

    Return None if there are too many dimensions or too few rows to estimate a density.
    """
    if not subsample.is_low_dimensional or len(subsample.row_indices) <= 2 * N_GRAPH_NEIGHBOURS:
        return None
    view_indices = sorted({0, subsample.n_views - 1}, reverse=True)
    fits = map_in_threads(lambda view_index: DensityModes(subsample, view_index), view_indices)
    return max(fits, key=lambda fit: compute_persistence_gap_ratios([fit.tomato], K_GRID[-1]).max())
