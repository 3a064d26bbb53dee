"""The flag for an eigensolver that did not converge."""

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from ensemble_cli.numerics import eigen
from ensemble_cli.numerics.threads import limit_threads, map_in_threads
from tests.partitions import make_blobs, make_ensemble

UNCONVERGED_FLAG = "eigensolver_unconverged"


@pytest.mark.parametrize("name", ["frec", "spectral", "lwgp", "gpmgla", "ptgp", "ecpcs-mc"])
def test_result_is_flagged_when_the_eigensolver_reaches_its_iteration_limit(name, monkeypatch):
    ensemble = make_ensemble(make_blobs([100] * 3, centre_scale=1)[0], 20, (8, 16))
    assert UNCONVERGED_FLAG not in get_method(name).run(ensemble, 3).flags
    monkeypatch.setattr(eigen, "_MAX_ITERATIONS", 1)
    assert "did not converge" in get_method(name).run(ensemble, 3).flags[UNCONVERGED_FLAG]


@pytest.mark.parametrize("must_converge", [True, False])
def test_clustered_eigenvalues_are_flagged_from_any_thread_unless_the_caller_opts_out(must_converge):
    spectrum = np.r_[1 - 1e-6 * np.arange(150), np.linspace(0.9, 0, 50)][:, None]

    def solve_eigenproblem(k):
        return eigen.compute_leading_eigenpairs(
            lambda block: spectrum * block, 200, k, must_converge=must_converge
        )

    def solve_in_threads(ensemble, k):
        with limit_threads(2):
            map_in_threads(solve_eigenproblem, [k, k])
        return [0, 1]

    result = Method.from_function("custom", solve_in_threads).run(Ensemble([[0], [1]]), 2)
    assert (UNCONVERGED_FLAG in result.flags) == must_converge
