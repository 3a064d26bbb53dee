"""Least-squares consensus as in the R package clue (Hornik, 2005): DWH, SE and HE.

They seek the membership matrix M, of shape (n, k), that is nearest to the members' membership matrices U once
their columns are optimally permuted. All matrices count as padded with zero columns to a common width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.diagnostics import Diagnostics
from ensemble_cli.methods.median_partition.kcc import require_table_memory
from ensemble_cli.methods.parameters import PositiveInt
from ensemble_cli.methods.registry import register_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.methods.ties import build_tie_flags
from ensemble_cli.numerics.arrays import Floats, Ints, Labels, compute_squared_norms
from ensemble_cli.numerics.groups import encode_one_hot
from ensemble_cli.numerics.labels import match_clusters
from ensemble_cli.numerics.memory import require_memory
from ensemble_cli.numerics.rows import to_sparse
from ensemble_cli.numerics.simd.sparse import multiply_csr_dense

# The iteration limit of clue.
_MAX_ITERATIONS = 100
# The relative change of the objective below which clue stops.
_TOLERANCE = 2.0**-26
# Memberships and overlaps are compared to this many decimals, so that rounding error does not break ties.
_DECIMALS = 9
# The same for objectives, which are sums over all rows.
_OBJECTIVE_DECIMALS = 6
# Empirical. The peak memory per stored membership of a base clustering.
_BYTES_PER_MEMBERSHIP = 64
# Empirical. The peak memory per entry of an assignment problem.
_BYTES_PER_OVERLAP = 40


class LeastSquaresRun(NamedTuple):
    """A consensus with its objective."""

    memberships: Floats  # (n_rows, k), with the rows of `MembershipMatrices`
    objectives: Floats  # after each iteration


class MembershipMatrices:
    """The members' sparse membership matrices, with a row per microcluster or, if one is fuzzy, per object.

    Attributes
    ----------
    assignment : ndarray of shape (n_objects,)
        The row of each object.
    sizes : ndarray of shape (n_rows, 1)
        The number of objects that each row represents.
    members : list of csr_array
        The matrix of each member.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        n_fuzzy_columns = sum(each.shape[1] for each in ensemble.fuzzy_memberships if each is not None)
        n_memberships = ensemble.n_objects * (ensemble.n_members + n_fuzzy_columns)
        require_memory(_BYTES_PER_MEMBERSHIP * n_memberships, f"{n_memberships:,} memberships")
        self.assignment: Ints = ensemble.microclusters.assignment
        representatives = ensemble.microclusters.representatives
        if ensemble.is_fuzzy:
            self.assignment = representatives = np.arange(ensemble.n_objects)
        self.sizes = np.bincount(self.assignment)[:, None].astype(np.float64)
        self.members = [
            encode_one_hot(labels[representatives], labels.max() + 1) if fuzzy is None else to_sparse(fuzzy)
            for labels, fuzzy in zip(ensemble.labels.T, ensemble.fuzzy_memberships, strict=True)
        ]
        self._offsets = np.cumsum([0, *(member.shape[1] for member in self.members)])
        self._stacked = hstack(self.members, format="csr")
        self._transposed = self._stacked.T.tocsr()
        self._mean_squared_norm = (self._transposed.power(2) @ self.sizes).sum() / len(self.members)

    def match_all(self, consensus: Floats) -> tuple[Floats, float]:
        """Match every member to `consensus`. Return the stacked selection matrices, and the objective."""
        overlaps = multiply_csr_dense(self._transposed, self.sizes * consensus)
        selection = np.concatenate([_match_columns(each) for each in np.split(overlaps, self._offsets[1:-1])])
        mean_overlap = np.vdot(selection, overlaps) / len(self.members)
        consensus_norm = compute_squared_norms(consensus) @ self.sizes[:, 0]
        return selection, float(self._mean_squared_norm - 2 * mean_overlap + consensus_norm)

    def compute_mean(self, selection: Floats) -> Floats:
        """Compute the mean of the matched members for a `selection` from `match_all`. Shape (n_rows, k)."""
        return multiply_csr_dense(self._stacked, selection) / len(self.members)


@register_method("dwh", fuzzy=True)
def dwh(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 10) -> ConsensusResult:
    """Greedy least-squares consensus (DWH): a running mean of the optimally relabelled base clusterings.

    One pass over the base clusterings, in random order, approximates the soft memberships M that minimize::

        mean over the base clusterings p of min over the permutations Π of ‖U(p) Π - M‖²

    A base clustering contributes only k of its clusters, and the membership of the others is divided
    equally, so the method suits base clusterings with k clusters. For m hard base clusterings, a run takes
    O(n m k) time, and memory is O(n (m + k)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the orders of the base clusterings.
    starts : int, default=10
        Number of orders, of which the best is kept. clue's default is 1.

    Returns
    -------
    result : ConsensusResult
        The labels and the memberships. The flag ``tied_votes`` counts the objects on which all clusters tie.

    References
    ----------
    Dimitriadou, Weingessel and Hornik (2002), "A combination scheme for fuzzy clustering", IJPRAI 16,
    doi:10.1142/S0218001402002052.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="dwh").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    require_table_memory(ensemble, k)
    max_clusters = int(np.diff(ensemble.offsets).max())
    require_memory(_BYTES_PER_OVERLAP * max_clusters**2, f"matching {max_clusters:,} base clusters")
    matrices = MembershipMatrices(ensemble)
    rng = np.random.default_rng(seed)

    def run_random_order() -> LeastSquaresRun:
        first, *others = (matrices.members[index] for index in rng.permutation(ensemble.n_members))
        # clue keeps the k lowest labels of the first member, which would depend on their names.
        largest_first = np.argsort(-(first.T @ matrices.sizes[:, 0]), kind="stable")
        return run_dwh(matrices, [first[:, largest_first], *others], k)

    best_run = min((run_random_order() for _ in range(starts)), key=_get_final_objective)
    return _build_soft_result(best_run.memberships[matrices.assignment])


@register_method("se", fuzzy=True)
def se(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 10) -> ConsensusResult:
    """Soft Euclidean consensus (SE): alternates between relabelling the base clusterings and averaging them.

    From a random initialization, this fixed-point iteration finds soft memberships M that locally minimize::

        mean over the base clusterings p of min over the permutations Π of ‖U(p) Π - M‖²

    A base clustering contributes only k of its clusters, and the membership of the others is divided
    equally, so the method suits base clusterings with k clusters. For m hard base clusterings, an iteration
    takes O(n m k) time, and memory is O(n (m + k)).

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    starts : int, default=10
        Number of initializations, of which the best is kept. clue's default is 1.

    Returns
    -------
    result : ConsensusResult
        The labels and the memberships. The flag ``tied_votes`` counts the objects on which all clusters tie.

    References
    ----------
    Hornik (2005), "A CLUE for CLUster Ensembles", Journal of Statistical Software 14(12),
    doi:10.18637/jss.v014.i12.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="se").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    return _build_soft_result(*_run_random_fixed_points(ensemble, k, seed, starts, is_hard=False))


@register_method("he")
def he(ensemble: Ensemble, k: int, *, seed: int, starts: PositiveInt = 10) -> ConsensusResult:
    """Hard Euclidean consensus (HE): alternates between relabelling the base clusterings and plurality votes.

    The objective, the iteration and the cost are those of `se`, with the memberships restricted to 0 and 1.
    A tied vote goes to the first cluster, where clue draws one at random.

    Parameters
    ----------
    ensemble : Ensemble
        The base clusterings, hard or fuzzy.
    k : int
        Number of consensus clusters.
    seed : int
        Seed of the initializations.
    starts : int, default=10
        Number of initializations, of which the best is kept. clue's default is 1.

    Returns
    -------
    result : ConsensusResult
        The labels.

    References
    ----------
    Hornik (2005), "A CLUE for CLUster Ensembles", Journal of Statistical Software 14(12),
    doi:10.18637/jss.v014.i12.

    Examples
    --------
    >>> from ensemble_cli import consensus
    >>> labelings = [[0, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 1], [0, 0, 1]]
    >>> consensus(labelings, k=2, method="he").tolist()
    [0, 0, 0, 1, 1, 1]
    """
    memberships, diagnostics = _run_random_fixed_points(ensemble, k, seed, starts, is_hard=True)
    return ConsensusResult(memberships.argmax(axis=1), diagnostics=diagnostics)


def run_dwh(matrices: MembershipMatrices, members: Sequence[csr_array], k: int) -> LeastSquaresRun:
    """Average `members` in this order. The first k clusters of the first become the consensus clusters."""
    first = members[0]
    consensus = first @ np.eye(first.shape[1], k)
    for n_merged, member in enumerate(members[1:], start=1):
        if n_merged == 1 and first.shape[1] > k:  # the first member's other clusters compete for matches
            overlaps = (member.T @ (first * matrices.sizes)).toarray()
        else:
            overlaps = member.T @ (matrices.sizes * consensus)
        consensus *= n_merged / (n_merged + 1)
        consensus += member @ (_match_columns(overlaps)[:, :k] / (n_merged + 1))
        consensus = _project_memberships(consensus)
    consensus = _project_memberships(consensus)
    return LeastSquaresRun(consensus, np.array([matrices.match_all(consensus)[1]]))


def run_fixed_point(matrices: MembershipMatrices, consensus: Floats, *, is_hard: bool) -> LeastSquaresRun:
    """Run SE or, if `is_hard`, HE from the memberships `consensus`, of shape (n_rows, k)."""
    selection, objective = matrices.match_all(consensus)
    objectives = []
    for _ in range(_MAX_ITERATIONS):
        mean = matrices.compute_mean(selection)
        consensus = np.eye(mean.shape[1])[_find_labels(mean)] if is_hard else _project_memberships(mean)
        previous_objective = objective
        selection, objective = matrices.match_all(consensus)
        objectives.append(objective)
        if abs(previous_objective - objective) < _TOLERANCE * (previous_objective + _TOLERANCE):
            break
    return LeastSquaresRun(consensus, np.array(objectives))


def _run_random_fixed_points(
    ensemble: Ensemble, k: int, seed: int, starts: int, *, is_hard: bool
) -> tuple[Floats, Diagnostics]:
    """Return the objects' memberships and the diagnostics of the best of `starts` random initializations."""
    require_table_memory(ensemble, k)
    matrices = MembershipMatrices(ensemble)
    rng = np.random.default_rng(seed)
    draws = (rng.random((len(matrices.sizes), k)) for _ in range(starts))
    runs = (run_fixed_point(matrices, draw / draw.sum(axis=1)[:, None], is_hard=is_hard) for draw in draws)
    best_run = min(runs, key=_get_final_objective)
    return best_run.memberships[matrices.assignment], Diagnostics(lambda: best_run.objectives)


def _get_final_objective(run: LeastSquaresRun) -> float:
    """Return the rounded objective, so that every platform keeps the first of several equivalent runs."""
    return round(run.objectives[-1], _OBJECTIVE_DECIMALS)


def _match_columns(overlaps: Floats) -> Floats:
    """Return the 0/1 matrix that matches a member's clusters (rows) to the consensus clusters (columns)."""
    n_member_clusters, k = overlaps.shape
    padded = np.zeros((k, max(k, n_member_clusters)))
    padded[:, :n_member_clusters] = overlaps.T.round(_DECIMALS)
    matches: Ints = match_clusters(padded)
    return (np.arange(n_member_clusters)[:, None] == matches).astype(np.float64)


def _project_memberships(memberships: Floats) -> Floats:
    """Divide what each row lacks to a sum of 1 equally, in place. This is its projection onto the simplex."""
    k = memberships.shape[1]
    memberships += np.maximum(1 / k - memberships @ np.full((k, 1), 1 / k), 0)
    return memberships


def _find_labels(memberships: Floats) -> Labels:
    """Return the first of each row's largest memberships."""
    return memberships.round(_DECIMALS).argmax(axis=1)


def _build_soft_result(memberships: Floats, diagnostics: Diagnostics | None = None) -> ConsensusResult:
    """Label the objects by `memberships`, and flag those on which all clusters tie."""
    flags = build_tie_flags(memberships.round(_DECIMALS))
    return ConsensusResult(_find_labels(memberships), memberships, flags, diagnostics=diagnostics)
