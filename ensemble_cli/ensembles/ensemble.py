"""The `Ensemble`: base clusterings, and the cached matrices that consensus functions derive from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ensemble_cli.ensembles.cache import Cache, cached_intermediate
from ensemble_cli.ensembles.features import Features
from ensemble_cli.ensembles.microclusters import Microclusters, build_incidence, group_identical_rows
from ensemble_cli.errors import InputError
from ensemble_cli.numerics.arrays import Floats, Ints, make_read_only
from ensemble_cli.numerics.cooccurrence import compute_cooccurrence, compute_split_entropy
from ensemble_cli.numerics.labels import rank_nonempty_clusters
from ensemble_cli.numerics.memory import require_memory

# The label of an object that a base clustering did not cluster.
MISSING_LABEL = -1


class Ensemble(Cache):
    """An ensemble of m base clusterings (members) of n objects.

    A consensus function receives one as its first argument. The c base clusters of all members are indexed
    by member and then by label. Derived matrices are computed on first use and cached, and the cached NumPy
    arrays are read-only.

    Parameters
    ----------
    labels : array-like of int, shape (n_objects, n_members)
        One column per base clustering. A negative value is a missing label. For labels of other types, use
        `from_labelings`.
    features : Features, optional
        The data that was clustered, with one row per object.
    memberships : sequence of ndarray or None, optional
        For each fuzzy member, its membership matrix of shape (n_objects, k), whose row-wise argmax is its
        column of `labels`. None for a hard member.
    generator_names : sequence of str, optional
        The algorithm that produced each member. The default is ``"given"``.

    Attributes
    ----------
    labels : ndarray of int32, shape (n_objects, n_members)
        Each column is renumbered 0, 1, ... in order of value. A missing label is -1.
    n_objects : int
        The number of objects, n.
    n_members : int
        The number of base clusterings, m.
    n_clusters : int
        The total number of base clusters, c.
    offsets : ndarray of shape (n_members + 1,)
        Member j has the base clusters ``offsets[j]:offsets[j + 1]``.
    cluster_member : ndarray of shape (n_clusters,)
        The member of each base cluster.
    cluster_sizes : ndarray of shape (n_clusters,)
        The number of objects in each base cluster.
    has_missing_labels : bool
        Whether any label is missing.
    generator_names : tuple of str
        The algorithm that produced each member.
    fuzzy_memberships : tuple of ndarray or None
        The membership matrix of each fuzzy member, and None for each hard one.
    feature_cache : Features or None
        The features with their cached intermediates. `features` is the plain array.

    Examples
    --------
    Two base clusterings of four objects:

    >>> from ensemble_cli.ensembles.ensemble import Ensemble
    >>> ensemble = Ensemble([[0, 5], [0, 5], [1, 5], [1, 7]])
    >>> ensemble.labels.T.tolist()
    [[0, 0, 1, 1], [0, 0, 0, 1]]
    >>> ensemble.incidence.toarray()
    array([[1., 0., 1., 0.],
           [1., 0., 1., 0.],
           [0., 1., 1., 0.],
           [0., 1., 0., 1.]])

    A consensus function, here average linkage on the co-association matrix:

    >>> from scipy.cluster.hierarchy import cut_tree, linkage
    >>> from scipy.spatial.distance import squareform
    >>> def accumulate_evidence(ensemble, k):
    ...     distances = squareform(1 - ensemble.coassociation(), checks=False)
    ...     return cut_tree(linkage(distances, "average"), k).ravel()
    >>> accumulate_evidence(ensemble, 3).tolist()
    [0, 0, 1, 2]
    """

    def __init__(
        self,
        labels: ArrayLike,
        *,
        features: Features | None = None,
        memberships: Sequence[Floats | None] | None = None,
        generator_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        label_matrix = np.asarray(labels)
        self.n_objects, self.n_members = label_matrix.shape
        if features is not None and len(features) != self.n_objects:
            raise InputError(
                f"the base clusterings have {self.n_objects} rows and the data has {len(features)}. "
                "Both need one row per object, in the same order."
            )
        members = np.array(label_matrix.T, dtype=np.int32, order="C")
        sizes_by_member = [_renumber_inplace(member) for member in members]
        cluster_counts = [len(sizes) for sizes in sizes_by_member]
        self.labels: Ints = make_read_only(members.T)
        self.offsets: Ints = make_read_only(np.cumsum([0, *cluster_counts]))
        self.n_clusters = int(self.offsets[-1])
        self.cluster_member: Ints = make_read_only(np.repeat(np.arange(self.n_members), cluster_counts))
        self.cluster_sizes: Ints = make_read_only(np.concatenate([np.zeros(0, np.int64), *sizes_by_member]))
        self.has_missing_labels = bool(self.cluster_sizes.sum() < label_matrix.size)
        self.generator_names = tuple(generator_names or ["given"] * self.n_members)
        self.feature_cache = features
        self.fuzzy_memberships = tuple(
            None if matrix is None else make_read_only(matrix)
            for matrix in memberships or [None] * self.n_members
        )

    @classmethod
    def from_labelings(cls, labelings: Any, features: Features | None = None) -> Ensemble:
        """Build an ensemble from labels of any type.

        Labels are numbered by first occurrence, so renaming them changes nothing.

        Parameters
        ----------
        labelings : DataFrame or array-like of shape (n_objects, n_members)
            None and NaN are missing labels. Every other value is a label, including -1.
        features : Features, optional
            The data that was clustered.

        Returns
        -------
        ensemble : Ensemble

        Examples
        --------
        >>> Ensemble.from_labelings([["b", -1], ["a", -1], ["b", None]]).labels.tolist()
        [[0, 0], [1, 0], [0, -1]]
        """
        import pandas as pd

        if not isinstance(labelings, pd.DataFrame | np.ndarray):
            labelings = np.array(labelings, dtype=object)
        if labelings.ndim != 2 or 0 in labelings.shape:
            raise InputError(
                "labelings need a row per object and a column per base clustering, "
                f"got shape {labelings.shape}."
            )
        members = [pd.factorize(column)[0].astype(np.int32) for _, column in pd.DataFrame(labelings).items()]
        return cls(np.array(members).T, features=features)

    @classmethod
    def from_features(cls, features: Features) -> Ensemble:
        """Build an ensemble without members, for the methods that cluster the features directly.

        Parameters
        ----------
        features : Features
            The data to cluster.

        Returns
        -------
        ensemble : Ensemble
        """
        return cls(np.zeros((len(features), 0), np.int32), features=features)

    @property
    def features(self) -> Floats | None:
        """The scaled data, of shape (n_objects, n_features), or None if only base clusterings are known."""
        return None if self.feature_cache is None else self.feature_cache.values

    @property
    def is_fuzzy(self) -> bool:
        """Whether any member has fuzzy memberships."""
        return any(matrix is not None for matrix in self.fuzzy_memberships)

    def memberships(self, member: int) -> Floats:
        """Return the membership matrix of one base clustering.

        Parameters
        ----------
        member : int
            The index of the base clustering, from 0 to ``n_members - 1``.

        Returns
        -------
        memberships : ndarray of shape (n_objects, k)
            The degree to which each object belongs to each of the member's k clusters. For a hard member it
            is 0 or 1, and a missing label gives a row of zeros.

        Examples
        --------
        >>> Ensemble([[0], [1], [-1]]).memberships(0)
        array([[1., 0.],
               [0., 1.],
               [0., 0.]])
        """
        if (matrix := self.fuzzy_memberships[member]) is not None:
            return matrix
        k = self.offsets[member + 1] - self.offsets[member]
        return (self.labels[:, [member]] == np.arange(k)).astype(np.float64)

    def coassociation(self, cluster_weights: Floats | None = None) -> Floats:
        """Compute the co-association matrix H diag(cluster_weights) Hᵀ / m, where H is `incidence`.

        Parameters
        ----------
        cluster_weights : ndarray of shape (n_clusters,), optional
            A weight for each base cluster. The default is 1.

        Returns
        -------
        coassociation : ndarray of shape (n_objects, n_objects)
            A new array. Without weights, entry (i, j) is the fraction of all m members that put objects i
            and j in the same cluster.

        Raises
        ------
        InputError
            If the 8 n² bytes of the matrix exceed the available memory.

        References
        ----------
        Fred and Jain (2005), "Combining multiple clusterings using evidence accumulation".

        Examples
        --------
        >>> Ensemble([[0, 0], [0, 1], [1, 1]]).coassociation()
        array([[1. , 0.5, 0. ],
               [0.5, 1. , 0.5],
               [0. , 0.5, 1. ]])
        """
        require_memory(8.0 * self.n_objects**2, f"the co-association matrix of {self.n_objects:,} rows")
        assignment = self.microclusters.assignment
        return self.compute_microcluster_coassociation(cluster_weights)[np.ix_(assignment, assignment)]

    def compute_microcluster_coassociation(self, cluster_weights: Floats | None = None) -> Floats:
        """Compute the co-association matrix with one row and column per microcluster.

        Parameters
        ----------
        cluster_weights : ndarray of shape (n_clusters,), optional
            A weight for each base cluster. The default is 1.

        Returns
        -------
        coassociation : ndarray of shape (n_microclusters, n_microclusters)
            The total weight of the base clusters that contain both microclusters, divided by m.
        """
        size = len(self.microclusters.sizes)
        require_memory(8.0 * size**2, f"the co-association matrix of {size:,} microclusters")
        weights = np.ones(self.n_clusters) if cluster_weights is None else cluster_weights
        coassociation = compute_cooccurrence(self.microclusters.incidence.T.tocsr(), weights)
        coassociation /= self.n_members
        return coassociation

    def multiply_cooccurrence(self, cluster_weights: Floats, matrix: Floats) -> Floats:
        """Compute H diag(cluster_weights) Hᵀ `matrix`, without forming the n × n factor.

        Parameters
        ----------
        cluster_weights : ndarray of shape (n_clusters,)
            A weight for each base cluster.
        matrix : ndarray of shape (n_objects, n_columns)
            The right factor.

        Returns
        -------
        product : ndarray of shape (n_objects, n_columns)
            m times the product of `coassociation` and `matrix`.
        """
        return self.incidence @ (cluster_weights[:, None] * (self.incidence.T @ matrix))

    @cached_intermediate
    def cluster_ids(self) -> Ints:
        """The index among all base clusters of each label, (n_objects, n_members); -1 if it is missing."""
        return self._to_cluster_ids(self.labels)

    @cached_intermediate
    def incidence(self) -> csr_array:
        """The sparse binary matrix H, of shape (n_objects, n_clusters): 1 if the cluster has the object."""
        return build_incidence(self.cluster_ids, self.n_clusters)

    @cached_intermediate
    def microclusters(self) -> Microclusters:
        """The groups of objects that have the same label in every member."""
        assignment, sizes, representatives = group_identical_rows(self.labels, np.diff(self.offsets))
        cluster_ids = self._to_cluster_ids(self.labels.T.take(representatives, axis=1).T)
        incidence = build_incidence(cluster_ids, self.n_clusters)
        return Microclusters(assignment, sizes, representatives, cluster_ids, incidence)

    @cached_intermediate
    def overlaps(self) -> Floats:
        """HᵀH, of shape (n_clusters, n_clusters): the number of objects that two base clusters share."""
        require_memory(8.0 * self.n_clusters**2, f"the overlaps of {self.n_clusters:,} base clusters")
        microclusters = self.microclusters
        return compute_cooccurrence(microclusters.incidence, microclusters.sizes)

    @cached_intermediate
    def jaccard(self) -> Floats:
        """The Jaccard similarity |A ∩ B| / |A ∪ B| of base clusters, of shape (n_clusters, n_clusters)."""
        unions = np.add.outer(self.cluster_sizes.astype(np.float64), self.cluster_sizes)
        unions -= self.overlaps
        return np.divide(self.overlaps, unions, out=unions)

    @cached_intermediate
    def split_entropy(self) -> Floats:
        """The entropy in bits of each member's labels in each base cluster, (n_clusters, n_members).

        It is exactly 0 if the member does not split the cluster.
        """
        microclusters = self.microclusters
        return compute_split_entropy(microclusters.incidence, microclusters.sizes, self.cluster_member)

    @cached_intermediate
    def cluster_entropy(self) -> Floats:
        """The sum of `split_entropy` over the members, of shape (n_clusters,): a cluster's uncertainty."""
        return self.split_entropy.sum(axis=1)

    def _to_cluster_ids(self, labels: Ints) -> Ints:
        """Convert rows of `self.labels` to indices among all base clusters."""
        cluster_ids = np.add(labels, self.offsets[:-1].astype(np.int32), order="C")
        if self.has_missing_labels:
            cluster_ids[labels < 0] = MISSING_LABEL
        return make_read_only(cluster_ids)


def _renumber_inplace(labels: Ints) -> Ints:
    """Make one member's labels compact, with MISSING_LABEL for negative ones. Return the cluster sizes."""
    np.maximum(labels, MISSING_LABEL, out=labels)
    sizes = np.bincount(labels + 1)[1:]
    if not sizes.all():
        labels[:] = np.append(rank_nonempty_clusters(sizes), MISSING_LABEL)[labels]  # -1 is the last entry
    return sizes[sizes > 0]
