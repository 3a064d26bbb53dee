"""FCESQP against the worked example of its paper, a direct implementation of its equations, and SLSQP."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.fuzzy import fcesqp
from ensemble_cli.methods.registry import get_method
from tests.partitions import make_blobs, make_ensemble

# The paper's worked example: six objects in three fuzzy base clusterings.
TABLE_2 = np.array(
    [
        [0.1, 0.7, 0.2, 0.6, 0.3, 0.1, 0.7, 0.2, 0.1],
        [0.0, 0.8, 0.2, 0.8, 0.2, 0.0, 0.9, 0.1, 0.0],
        [0.1, 0.4, 0.5, 0.5, 0.5, 0.0, 0.9, 0.0, 0.1],
        [0.1, 0.2, 0.7, 0.2, 0.7, 0.1, 0.2, 0.6, 0.2],
        [0.0, 0.1, 0.9, 0.1, 0.2, 0.7, 0.1, 0.9, 0.0],
        [0.8, 0.1, 0.1, 0.1, 0.3, 0.6, 0.0, 0.2, 0.8],
    ]
)
MEMBERSHIPS = np.hsplit(TABLE_2, 3)
EXAMPLE = Ensemble(np.array([matrix.argmax(axis=1) for matrix in MEMBERSHIPS]).T, memberships=MEMBERSHIPS)
# The dependabilities that the paper prints for it.
TABLE_7 = np.array([0.4232, 0.4042, 0.4256, 0.4172, 0.4271, 0.4272, 0.4221, 0.4152, 0.4387])


def parse_numbers(text):
    return np.array(text.split(), dtype=float)


def test_acceptability_reproduces_table_3():
    upper_triangle = parse_numbers("""
        .3953 .3483 .3953 .4815 .7143 .2903 .4458 .9672
        .4118 .9355 .5190 .3333 .7910 .3483 .4118
        .4458 .7143 .4815 .3333 .7647 .3636
        .5584 .3333 .7910 .3483 .4118
        .4458 .4286 .5789 .5000
        .2371 .6438 .6901
        .2500 .3043
        .4634""")
    assert fcesqp.compute_acceptability(EXAMPLE)[np.triu_indices(9, 1)] == pytest.approx(
        upper_triangle, abs=5.1e-5
    )


def test_normalized_acceptability_reproduces_table_4():
    table = parse_numbers("""
        0 0 0 .2485 .3026 .4489 .1704 .2617 .5678
        0 0 0 .5233 .2903 .1864 .5100 .2246 .2655
        0 0 0 .2716 .4351 .2933 .2280 .5232 .2488
        .2225 .5266 .2509 0 0 0 .5100 .2246 .2655
        .2808 .3027 .4166 0 0 0 .2843 .3840 .3317
        .4671 .2180 .3149 0 0 0 .1509 .4098 .4393
        .2052 .5592 .2356 .5430 .2942 .1628 0 0 0
        .2860 .2234 .4906 .2217 .3685 .4098 0 0 0
        .5550 .2363 .2087 .2570 .3121 .4308 0 0 0""")
    assert fcesqp.compute_normalized_acceptability(EXAMPLE).ravel() == pytest.approx(table, abs=1e-4)


def test_wfco_reproduces_table_8_from_the_weights_of_table_7():
    upper_triangle = parse_numbers(
        ".2478 .2115 .1274 .0966 .0700 .2481 .1184 .0788 .0364 .1520 .1020 .0626 .1997 .1027 .1076"
    )
    wfco = fcesqp.build_product_wfco(EXAMPLE, TABLE_7)(np.eye(6))
    assert wfco[0, 1] == pytest.approx(0.2478, abs=5e-5)
    assert wfco[np.triu_indices(6, 1)] == pytest.approx(upper_triangle, abs=0.008)


def test_minmax_composition_takes_the_maximum_over_the_clusters_of_each_member():
    expected = (0.4042 * 0.7 + 0.4172 * 0.6 + 0.4221 * 0.7) / 3
    assert fcesqp.build_minmax_wfco(EXAMPLE, TABLE_7)(np.eye(6))[0, 1] == pytest.approx(expected)


def compute_reference_wfco(ensemble, phi=0.4, composition="product"):
    """Compute Eq. 10 to 17 cluster by cluster, as a dense n × n matrix."""
    members = [ensemble.memberships(member) for member in range(ensemble.n_members)]
    wfco = 0
    for index, member in enumerate(members):
        terms = []
        for x in member.T:
            undependability = 0
            for other in members[:index] + members[index + 1 :]:
                acceptability = np.array(
                    [
                        np.minimum(1 - x + y, 1 + x - y).sum() / np.maximum(1 - x + y, 1 + x - y).sum()
                        for y in other.T
                    ]
                )
                normalized = acceptability[acceptability > 0] / acceptability.sum()
                undependability -= (normalized * np.log(normalized)).sum() / len(acceptability)
            coassociation = np.outer(x, x) if composition == "product" else np.minimum.outer(x, x)
            terms.append(np.exp(-undependability / (len(members) * phi)) * coassociation)
        wfco = wfco + (sum(terms) if composition == "product" else np.max(terms, axis=0)) / len(members)
    return wfco


def compute_objective_and_gradient(flat_memberships, wfco):
    p = flat_memberships.reshape(len(wfco), -1)
    residual = p @ p.T - wfco
    return (residual**2).sum(), (4 * residual @ p).ravel()


def solve_with_slsqp(wfco, k, **options):
    """Minimize Eq. 18 with SciPy's dense solver, from a random initial point."""
    row_sum_matrix = np.kron(np.eye(len(wfco)), np.ones(k))
    return minimize(
        compute_objective_and_gradient,
        np.random.default_rng(0).dirichlet(np.ones(k), len(wfco)).ravel(),
        args=(wfco,),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * row_sum_matrix.shape[1],
        constraints={"type": "eq", "fun": lambda x: row_sum_matrix @ x - 1, "jac": lambda x: row_sum_matrix},
        options=options,
    )


ENSEMBLES = st.builds(
    lambda seed, generators: make_ensemble(
        make_blobs([9, 7, 5], 2, seed=seed)[0], 5, (2, 5), generators, seed
    ),
    st.integers(0, 10**6),
    st.sampled_from([["kmeans"], ["fcm"], ["fcm", "kmeans"]]),
)


@given(ENSEMBLES)
def test_wfco_matches_the_reference(ensemble):
    multiply_wfco = fcesqp.build_product_wfco(ensemble, fcesqp.compute_dependability(ensemble, 0.4))
    wfco = multiply_wfco(np.eye(ensemble.n_objects))
    np.testing.assert_allclose(wfco, compute_reference_wfco(ensemble), atol=1e-12)


@settings(max_examples=15)
@given(ENSEMBLES, st.integers(2, 4))
@pytest.mark.slow
def test_the_solver_reaches_the_objective_of_slsqp_at_a_kkt_point(ensemble, k):
    wfco = compute_reference_wfco(ensemble)
    p = fcesqp.fcesqp(ensemble, k, seed=0).memberships
    objective, gradient = compute_objective_and_gradient(p.ravel(), wfco)
    assert objective <= solve_with_slsqp(wfco, k).fun + 1e-6
    assert p.min() >= 0
    assert p.sum(axis=1) == pytest.approx(1)
    # Complementary slackness: a membership is positive only where its row of the gradient is minimal.
    gradient = gradient.reshape(p.shape)
    assert (p * (gradient - gradient.min(axis=1, keepdims=True))).max() < 1e-4


def test_labels_are_the_argmax_of_the_memberships():
    ensemble = make_ensemble(make_blobs([40, 30, 20])[0], generators=["fcm", "kmeans"])
    result = get_method("fcesqp").run(ensemble, 3)
    assert np.array_equal(result.memberships.argmax(axis=1), result.labels)
    assert not result.flags
