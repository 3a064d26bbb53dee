"""The Fantope projection and tensor singular value thresholding, against their definitions."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks import diffusion_tensor_transcriptions as transcriptions
from ensemble_cli.numerics import tensor
from ensemble_cli.numerics.fantope import project_onto_fantope
from ensemble_cli.numerics.threads import limit_threads

SIZE = 120
SMALL_EIGENVALUES = np.linspace(0, 0.002, SIZE)


@cache
def make_orthogonal_matrix():
    return np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]


@pytest.mark.parametrize("offset", [0, -7])
@pytest.mark.parametrize(
    ("leading_eigenvalues", "needs_all_eigenpairs"),
    [
        pytest.param([0.9, 0.8], False, id="full rank, none above 1"),
        pytest.param([30, 1.5, 0.9], False, id="full rank, two above 1"),
        pytest.param([2, 2, 2, 0.5], False, id="full rank, a repeated one above 1"),
        pytest.param([5, 5, 5, 5], False, id="rank k"),
        pytest.param([9, 2.2, 2.1, 2, 1.9, 1.8], False, id="low rank"),
        pytest.param(np.linspace(1, 0.9, 40), True, id="medium rank"),
        pytest.param([0.9, -0.5], True, id="nearly full rank"),
    ],
)
def test_fantope_projection_matches_its_definition(leading_eigenvalues, needs_all_eigenpairs, offset):
    eigenvalues = np.r_[leading_eigenvalues, SMALL_EIGENVALUES][:SIZE] + offset
    matrix = make_orthogonal_matrix() * eigenvalues @ make_orthogonal_matrix().T
    with patch.object(np.linalg, "eigh", wraps=np.linalg.eigh) as eigh:
        projection = project_onto_fantope(matrix, 4, 10)
    np.testing.assert_allclose(projection, transcriptions.project_onto_fantope(matrix, 4), atol=1e-11)
    assert eigh.called == needs_all_eigenpairs


@pytest.mark.parametrize("scale", [0, 3])
def test_fantope_projection_of_a_multiple_of_the_identity_is_uniform(scale):
    projection = project_onto_fantope(scale * np.eye(SIZE), 4, 10)
    np.testing.assert_allclose(projection, np.eye(SIZE) * 4 / SIZE, atol=1e-12)


@pytest.mark.parametrize(("n_slices", "size"), [(1, 8), (2, 9), (3, 10), (7, 5)])
def test_tensor_thresholding_matches_its_definition(n_slices, size, monkeypatch):
    monkeypatch.setattr(tensor, "_ENTRIES_PER_TASK", 40)
    slices = np.random.default_rng(0).normal(size=(n_slices, size, size))
    expected, expected_norm = transcriptions.threshold_tensor(slices, 0.8 * size)
    with limit_threads(2):
        nuclear_norm = tensor.TensorThresholder(n_slices, size).apply(slices, 0.8 * size, out=slices)
    np.testing.assert_allclose(slices, expected, atol=1e-12)
    assert nuclear_norm == pytest.approx(expected_norm)
    assert nuclear_norm > 0


@pytest.mark.parametrize(("size", "threshold"), [(8, 6.0), (9, 7.0), (9, 40.0)])
def test_slice_pair_thresholding_matches_its_definition_on_the_transposes(size, threshold):
    # Only frequency 0, which holds the mean of 3, exceeds the largest threshold.
    slices = np.random.default_rng(0).normal(3, size=(2, size, size))
    expected, expected_norm = transcriptions.threshold_tensor(slices.mT, threshold)
    nuclear_norm = tensor.SlicePairThresholder(size).apply(slices, threshold, out=slices)
    np.testing.assert_allclose(slices, expected.mT, atol=1e-12)
    assert nuclear_norm == pytest.approx(expected_norm)
    assert nuclear_norm > 0
