"""Variants of FCESQP for fcesqp_readings.yaml, whose cluster weights differ from those of Eq. 14."""

import numpy as np

from ensemble_cli.methods.fuzzy.fcesqp import build_product_wfco, compute_dependability, get_ensemble_matrix
from ensemble_cli.methods.fuzzy.fcesqp.initialization import fit_memberships


def coarse(ensemble, k, seed, power):
    """Run FCESQP with the weights of a base clustering of c clusters multiplied by c ** -power.

    The factors are normalized to a mean of 1 over the base clusterings.
    """
    column_member = get_ensemble_matrix(ensemble).column_member
    dependability = compute_dependability(ensemble, phi=0.4)
    factors = np.bincount(column_member) ** -float(power)
    return _compute_labels(ensemble, dependability * (factors / factors.mean())[column_member], k, seed)


def unweighted(ensemble, k, seed):
    """Run FCESQP with weight 1 for every base cluster."""
    n_base_clusters = len(get_ensemble_matrix(ensemble).column_member)
    return _compute_labels(ensemble, np.ones(n_base_clusters), k, seed)


def _compute_labels(ensemble, cluster_weights, k, seed):
    """Solve FCESQP's problem for `cluster_weights`, and harden the memberships."""
    solution = fit_memberships(build_product_wfco(ensemble, cluster_weights), ensemble.n_objects, k, seed)
    return solution.memberships.argmax(axis=1)
