"""Eigenproblems of the Laplacians of a graph with a dense, symmetric weight matrix W and degrees D.

The normalized Laplacian is I - D^(-1/2) W D^(-1/2), and the unnormalized one is L = D - W.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.numerics.arrays import Floats, Ints

# Empirical. LAPACK solves a smaller component, and ARPACK a larger one.
_MIN_ITERATIVE_SIZE = 500
# Empirical. ARPACK also needs this many vertices for each requested eigenpair.
_MIN_VERTICES_PER_EIGENPAIR = 20
# For shift-invert mode: just below the smallest eigenvalue, 0, at which L is singular.
_SPECTRAL_SHIFT = -1e-3


class _ComponentEigenpair(NamedTuple):
    """An eigenpair whose eigenvector is zero outside one connected component."""

    eigenvalue: float
    vertices: Ints
    eigenvector: Floats  # on `vertices`


def label_components(adjacency: np.ndarray) -> Ints:
    """Return the connected component of each vertex of a symmetric boolean matrix."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(csr_array(adjacency), directed=False)[1]


def compute_laplacian_eigenvalues(weights: Floats) -> Floats:
    """Return the eigenvalues of the normalized Laplacian of a small graph, ascending."""
    return 1 - np.linalg.eigvalsh(_normalize_adjacency(weights)[0])[::-1]


def compute_laplacian_eigenmap(weights: Floats, n_components: int) -> Floats:
    """Return the first `n_components` solutions of L v = λ D v as columns, starting with the constant one."""
    adjacency, scale = _normalize_adjacency(weights)
    return np.linalg.eigh(adjacency)[1][:, : -n_components - 1 : -1] * scale


def _normalize_adjacency(weights: Floats) -> tuple[Floats, Floats]:
    """Return D^(-1/2) W D^(-1/2), and the diagonal of D^(-1/2) as a column."""
    scale = weights.sum(axis=1, keepdims=True) ** -0.5
    return weights * scale * scale.T, scale


def compute_lowest_eigenpairs(weights: Floats, sizes: Ints, n_eigenpairs: int) -> tuple[Floats, Floats]:
    """Return the smallest eigenvalues of the unnormalized Laplacian, ascending, and their eigenvectors.

    Vertex i represents a group of `sizes[i]` identical objects. Only eigenvectors that are constant in each
    group are considered. They are returned with one row per group, and have unit norm over the objects.
    """
    # Each component has one zero eigenvalue, which an iterative solver could miss on the whole graph.
    components = label_components(weights > 0)
    n_per_component = max(1, n_eigenpairs - int(components.max()))
    eigenpairs = []
    for component in np.argsort(-np.bincount(components, sizes), kind="stable")[:n_eigenpairs]:
        vertices = np.flatnonzero(components == component)
        if n_per_component == 1:
            constant = np.full(len(vertices), sizes[vertices].sum() ** -0.5)
            eigenpairs.append(_ComponentEigenpair(0.0, vertices, constant))
            continue
        laplacian = _build_grouped_laplacian(weights[np.ix_(vertices, vertices)], sizes[vertices])
        eigenvalues, eigenvectors = _solve_lowest_eigenpairs(laplacian, n_per_component)
        eigenpairs += [
            _ComponentEigenpair(eigenvalue, vertices, eigenvector / np.sqrt(sizes[vertices]))
            for eigenvalue, eigenvector in zip(eigenvalues, eigenvectors.T, strict=True)
        ]
    lowest = sorted(eigenpairs, key=lambda pair: pair.eigenvalue)[:n_eigenpairs]
    embedding = np.zeros((len(sizes), len(lowest)))
    for column, pair in enumerate(lowest):
        embedding[pair.vertices, column] = pair.eigenvector
    return np.array([pair.eigenvalue for pair in lowest]), embedding


def _build_grouped_laplacian(weights: Floats, sizes: Ints) -> Floats:
    """Return L in the orthonormal basis of the groups' indicator vectors, in which it is symmetric."""
    sqrt_sizes = np.sqrt(sizes)
    laplacian = weights * -sqrt_sizes
    laplacian *= sqrt_sizes[:, None]
    laplacian[np.diag_indices_from(laplacian)] += weights @ sizes
    return laplacian


def _solve_lowest_eigenpairs(laplacian: Floats, n_eigenpairs: int) -> tuple[Floats, Floats]:
    """Return up to `n_eigenpairs` smallest eigenpairs of the Laplacian of a connected graph."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    size = len(laplacian)
    if size < max(_MIN_ITERATIVE_SIZE, _MIN_VERTICES_PER_EIGENPAIR * n_eigenpairs):
        return eigh(laplacian, subset_by_index=(0, min(n_eigenpairs, size) - 1))
    return eigsh(laplacian, n_eigenpairs, sigma=_SPECTRAL_SHIFT, v0=np.random.default_rng(0).random(size))
