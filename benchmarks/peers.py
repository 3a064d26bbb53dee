"""The workloads of the peer libraries."""

import numpy as np
from threadpoolctl import threadpool_limits


def prepare_scipy_eac(case):
    """Return a workload of evidence accumulation in SciPy on one thread, the baseline of relative times."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    labels = np.load(case.labels_path)
    threadpool_limits(1)
    return lambda: linkage(pdist(labels, "hamming"), "average")


def prepare_cchbgf(case):
    """Return a workload of HBGF in the package ccHBGF."""
    from ccHBGF import find_consensus

    labels = np.load(case.labels_path)
    find_consensus(labels[:2000], case.k, random_state=0)  # triggers JIT compilation
    return lambda: find_consensus(labels, case.k, random_state=0)


def solve_with_slsqp(wfco, k):
    """Solve FCESQP's problem for the n × n `wfco` with SciPy's dense SLSQP and the exact gradient."""
    from scipy.optimize import minimize

    n = len(wfco)

    def compute_objective_and_gradient(flat_memberships):
        memberships = flat_memberships.reshape(n, k)
        residual = memberships @ memberships.T - wfco
        return np.vdot(residual, residual), (4 * residual @ memberships).ravel()

    row_sum_matrix = np.kron(np.eye(n), np.ones(k))
    return minimize(
        compute_objective_and_gradient,
        np.random.default_rng(0).dirichlet(np.ones(k), n).ravel(),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * (n * k),
        constraints={"type": "eq", "fun": lambda x: row_sum_matrix @ x - 1, "jac": lambda _: row_sum_matrix},
    )
