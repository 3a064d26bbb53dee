"""Principal components and row hashes, for dense and sparse rows."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from ensemble_cli.numerics.pca import compute_principal_axes
from ensemble_cli.numerics.rows import hash_rows


@pytest.mark.parametrize("to_format", [np.array, csr_array])
@pytest.mark.parametrize("shape", [(60, 8), (20, 90), (450, 420)], ids=["tall", "wide", "randomized"])
def test_principal_axes_equal_those_of_the_svd(shape, to_format):
    rng = np.random.default_rng(0)
    rows = (
        5
        + rng.normal(size=shape)
        + rng.normal(size=(shape[0], 3)) * [9, 6, 3] @ rng.normal(size=(3, shape[1]))
    )
    _, singular_values, vt = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    axes, standard_deviations = compute_principal_axes(to_format(rows), 3)
    np.testing.assert_allclose(standard_deviations, singular_values[:3] / np.sqrt(len(rows)), rtol=1e-6)
    np.testing.assert_allclose(np.abs(vt[:3] @ axes), np.eye(3), atol=1e-5)


def test_row_hashes_are_independent_of_format_dtype_and_sign_of_zero():
    rows = np.array([[0.0, 1.5], [1.5, 0.0], [-0.0, 1.5]])
    hashes = hash_rows(rows)
    assert hashes[0] == hashes[2] != hashes[1]
    assert (hash_rows(csr_array(rows)) == hashes).all()
    assert (hash_rows(rows.astype(np.float32)) == hashes).all()
