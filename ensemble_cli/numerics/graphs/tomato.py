"""ToMATo: mode-seeking clustering with merging by topological persistence. It finds clusters of any shape.

Chazal, Guibas, Oudot and Skraba (2013), "Persistence-based clustering in Riemannian manifolds".

Density is represented by a *radius*, the distance to measure: a point's root-mean-square distance to its
nearest neighbours. A mode is a local minimum of the radius.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ensemble_cli.numerics.arrays import Floats, Ints, Labels
from ensemble_cli.numerics.linkage import find_roots

# Empirical. Neighbours per point in the graph on which modes are sought.
N_GRAPH_NEIGHBOURS = 12
# Empirical. The radius averages over √n_samples / _SMOOTHING_DIVISOR neighbours.
_SMOOTHING_DIVISOR = 3.0
# Empirical. The distance to this neighbour caps the radius, so a distant group of more points has a mode.
_LOCAL_NEIGHBOUR_RANK = 6
# Empirical. The cap on radius / that distance, as a multiple of the median of this ratio.
_MAX_RADIUS_RATIO = 2.5
# Empirical. Persistence is discounted if n_samples / n_density_neighbours exceeds this.
_REFERENCE_MODE_COUNT = 40
# Empirical. Persistence up to this is attributed to sampling noise.
NOISE_PERSISTENCE = 1.0
# Empirical. In gap ratios, all persistences above this count as equal.
_MAX_PERSISTENCE = 5.0


def choose_neighbourhood_sizes(n_samples: int, n_features: int) -> tuple[int, int]:
    """Return `n_density_neighbours` and `n_graph_neighbours` for `Tomato`. One feature needs more of both."""
    base_size = np.clip(np.sqrt(n_samples) / _SMOOTHING_DIVISOR, 8, 40)
    if n_features > 1:
        return int(min(base_size, n_samples // 3)), N_GRAPH_NEIGHBOURS
    n_density_neighbours = int(min(max(2 * base_size, n_samples / 60), n_samples // 3))
    return n_density_neighbours, max(N_GRAPH_NEIGHBOURS * 3 // 2, n_density_neighbours // 4)


class Tomato:
    """The hierarchy of the density modes of `points`.

    Each point climbs the neighbour graph to a mode. The basins of two modes meet at a saddle, where the mode
    of lower density is absorbed with

        persistence = scale × log(radius at the saddle / radius at that mode)

    `_compute_persistence_scale` gives the scale.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    neighbours : tuple of ndarray
        The indices and distances of each point's nearest neighbours, starting with the point itself.
    n_density_neighbours : int
        Neighbours over which the radius is averaged.
    n_graph_neighbours : int
        Neighbours to which a point has edges.

    Attributes
    ----------
    persistences : ndarray of shape (n_modes - 1,)
        In descending order.
    """

    def __init__(
        self,
        points: Floats,
        neighbours: tuple[Ints, Floats],
        n_density_neighbours: int,
        n_graph_neighbours: int,
    ) -> None:
        indices, distances = neighbours
        n_features = points.shape[1]
        self._log_density_per_persistence = max(2, n_features) / n_density_neighbours**0.5
        radii = _estimate_radii(distances, n_density_neighbours, n_features)

        indices, distances = indices[:, : n_graph_neighbours + 1], distances[:, : n_graph_neighbours + 1]
        reachability = np.maximum(radii[indices], distances)
        modes, self._basins = _find_modes(indices, reachability, radii)
        basin_pairs, saddle_radii = _find_saddles(self._basins, len(modes), indices, reachability, radii)
        scale = _compute_persistence_scale(distances, n_density_neighbours)
        merges, persistences = _merge_modes(points[modes], radii[modes], basin_pairs, saddle_radii, scale)

        order = np.argsort(persistences, kind="stable")[::-1]
        self._merges = merges[order]
        self.persistences = persistences[order]

    def get_partition(self, k: int) -> Labels:
        """Return the labels after all merges but the k - 1 most persistent."""
        n_modes = len(self.persistences) + 1
        merges = self._merges[k - 1 :]
        forest = coo_array((np.ones(len(merges)), merges.T), shape=(n_modes, n_modes))
        return connected_components(forest, directed=False)[1][self._basins]

    def get_persistence(self, k: int) -> float:
        """Return the persistence of the merge from k clusters to k - 1, or 0 if there is none."""
        return float(self.persistences[k - 2]) if 2 <= k <= len(self.persistences) + 1 else 0.0

    def compute_density_drop(self, k: int) -> float:
        """Return the relative drop in density from mode to saddle in that merge, net of sampling noise."""
        excess_persistence = max(0.0, self.get_persistence(k) - NOISE_PERSISTENCE)
        return float(1 - np.exp(-self._log_density_per_persistence * excess_persistence))


def compute_persistence_gap_ratios(fits: list[Tomato], max_k: int) -> Floats:
    """Return persistence(k) / persistence(k + 1) for k from 2 to `max_k`.

    A spurious mode is persistent in only some of the `fits`, so their persistences are averaged.
    """
    persistences = [[fit.get_persistence(k) for k in range(2, max_k + 2)] for fit in fits]
    means = np.maximum(np.minimum(persistences, _MAX_PERSISTENCE).mean(axis=0), NOISE_PERSISTENCE)
    return means[:-1] / means[1:]


def _estimate_radii(distances: Floats, n_density_neighbours: int, n_features: int) -> Floats:
    """Return each point's distance to measure, capped in proportion to the distance of a near neighbour.

    Without the cap, a distant group of fewer than `n_density_neighbours` points would take its radius from
    the points outside it.
    """
    radii = np.sqrt(np.square(distances[:, 1 : n_density_neighbours + 1]).mean(axis=1)) + 1e-9
    local_distances = distances[:, min(_LOCAL_NEIGHBOUR_RANK, n_density_neighbours)] + 1e-9
    max_ratio = _MAX_RADIUS_RATIO**2 if n_features == 1 else _MAX_RADIUS_RATIO
    return np.minimum(radii, max_ratio * np.median(radii / local_distances) * local_distances)


def _find_modes(indices: Ints, reachability: Floats, radii: Floats) -> tuple[Ints, Labels]:
    """Return the points that are modes, and each point's basin as an index into them.

    A point climbs to its neighbour of least `reachability` if that has a smaller radius, or an equal radius
    and a smaller index.
    """
    point_indices = np.arange(len(indices))
    candidates = indices[point_indices, reachability.argmin(axis=1)]
    is_denser = (radii[candidates] < radii) | (radii[candidates] == radii) & (candidates < point_indices)
    parents = np.where(is_denser, candidates, point_indices)
    return np.unique(find_roots(parents), return_inverse=True)


def _find_saddles(
    basins: Labels, n_modes: int, indices: Ints, reachability: Floats, radii: Floats
) -> tuple[Ints, Floats]:
    """Return the pairs of adjacent basins, of shape (n_pairs, 2), and their saddle radii, ascending.

    A saddle radius is the least mutual reachability distance among the edges between the two basins.
    """
    source_basins, target_basins = np.broadcast_arrays(basins[:, None], basins[indices])
    is_crossing = source_basins != target_basins
    edge_radii = np.maximum(reachability, radii[:, None])[is_crossing]
    order = np.argsort(edge_radii, kind="stable")
    pairs = np.sort([source_basins[is_crossing], target_basins[is_crossing]], axis=0)[:, order]
    first_edges = np.sort(np.unique(pairs[0] * n_modes + pairs[1], return_index=True)[1])
    return pairs.T[first_edges], edge_radii[order][first_edges]


def _compute_persistence_scale(distances: Floats, n_density_neighbours: int) -> float:
    """Return the factor that converts a log ratio of radii to units of its sampling noise.

    It is √n_density_neighbours, halved for data of intrinsic dimension 1, whose radii vary twice as much.
    It is reduced further for many points, among which noise creates more persistent modes.
    """
    # In d dimensions, three times as many neighbours lie within 3^(1/d) times the distance.
    distance_ratios = (distances[:, -1] + 1e-9) / (distances[:, distances.shape[1] // 3] + 1e-9)
    intrinsic_dimension = np.log(3) / max(np.median(np.log(distance_ratios)), 1e-9)
    scale = n_density_neighbours**0.5 * np.clip(intrinsic_dimension / 2, 0.5, 1)
    n_neighbourhoods = len(distances) / n_density_neighbours
    return scale / np.sqrt(max(1, np.log(n_neighbourhoods) / np.log(_REFERENCE_MODE_COUNT)))


def _merge_modes(
    mode_points: Floats, mode_radii: Floats, basin_pairs: Ints, saddle_radii: Floats, scale: float
) -> tuple[Ints, Floats]:
    """Return the edges of a spanning tree of the basins, of shape (n_modes - 1, 2), and their persistence."""
    radii = mode_radii.tolist()
    roots = np.arange(len(radii))  # the densest mode of each basin's current cluster
    merges, persistences = [], []
    for (first, second), saddle_radius in zip(basin_pairs.tolist(), saddle_radii.tolist(), strict=True):
        absorbed, surviving = roots[first], roots[second]
        if absorbed == surviving:
            continue
        if radii[absorbed] < radii[surviving]:
            absorbed, surviving = surviving, absorbed
        roots[roots == absorbed] = surviving
        merges.append((first, second))
        persistences.append(np.log(saddle_radius / radii[absorbed]) * scale)

    # Connected components merge last, each with the nearest component whose root mode is denser. The offset
    # of 1000 stands for infinite persistence, and the distance orders these merges.
    component_roots = sorted(set(roots.tolist()), key=radii.__getitem__)
    for rank, root in enumerate(component_roots[1:], 1):
        distances = np.linalg.norm(mode_points[component_roots[:rank]] - mode_points[root], axis=1)
        merges.append((root, component_roots[distances.argmin()]))
        persistences.append(1000 + distances.min())
    return np.array(merges, int).reshape(-1, 2), np.array(persistences)
