"""An ensemble of few objects and hundreds of members, on which LWEA runs for many values of k."""

from typing import override

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.ensembles.cache import cached_intermediate
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.numerics.arrays import Floats, Ints
from ensemble_cli.numerics.cooccurrence import compute_split_entropy

# Empirical. With fewer members, the exact entropies of 2,000 objects take less than half a second.
MIN_WIDE_MEMBERS = 200
# Empirical. The entropies are averaged over as many members as this many increments of a count allow,
_MAX_INCREMENTS = 80_000_000
# and over at least this many.
_MIN_SPLITTING_MEMBERS = 40


class WideEnsemble(Ensemble):
    """An `Ensemble` that keeps its co-association matrix, and estimates `cluster_entropy`.

    The exact entropies take time quadratic in the number of members. They only weight the base clusters:
    the co-association matrix still counts every member.
    """

    @cached_intermediate
    def cluster_entropy(self) -> Floats:
        """The sum of `split_entropy` over the members, estimated from a systematic sample of them."""
        members = self._sort_members_by_granularity()
        n_affordable = _MAX_INCREMENTS // self.microclusters.incidence.nnz
        n_sampled = min(max(n_affordable, _MIN_SPLITTING_MEMBERS), len(members))
        sampled_members = members[(2 * np.arange(n_sampled) + 1) * len(members) // (2 * n_sampled)]
        clusters = np.flatnonzero(np.isin(self.cluster_member, sampled_members))
        _, groups = np.unique(self.cluster_member[clusters], return_inverse=True)
        entropy = compute_split_entropy(
            self.microclusters.incidence, self.microclusters.sizes, groups, clusters
        )
        return entropy.mean(axis=1) * len(members)

    @override
    def compute_microcluster_coassociation(self, cluster_weights: Floats | None = None) -> Floats:
        """Return a copy of the cached matrix."""
        return self._get_coassociation(cluster_weights).copy()

    @override
    def multiply_cooccurrence(self, cluster_weights: Floats, matrix: Floats) -> Floats:
        """Multiply by the cached matrix, which is much faster than by its sparse factors."""
        assignment = self.microclusters.assignment
        grouping = csr_array((np.ones(self.n_objects), (assignment, np.arange(self.n_objects))))
        return self.n_members * (self._get_coassociation(cluster_weights) @ (grouping @ matrix))[assignment]

    def _get_coassociation(self, cluster_weights: Floats | None) -> Floats:
        """Return the read-only co-association matrix of the microclusters."""
        key = "coassociation", None if cluster_weights is None else cluster_weights.tobytes()
        compute_matrix = super().compute_microcluster_coassociation
        return self.get_or_compute(key, lambda: compute_matrix(cluster_weights))

    def _sort_members_by_granularity(self) -> Ints:
        """Sort the members that have a label by the pairs that they join, which stratifies the sample."""
        members, member_indices = np.unique(self.cluster_member, return_inverse=True)
        return members[np.bincount(member_indices, self.cluster_sizes**2.0).argsort(kind="stable")]
