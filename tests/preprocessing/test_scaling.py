"""Scalers and the rank transform."""

import numpy as np
import pytest
from scipy.stats import rankdata

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.scaling import fit_scaler, scale_features, transform_to_ranks


@pytest.mark.parametrize("magnitude", [1, 1e300, 1e-300])
def test_scaling_is_exact_at_any_magnitude_and_maps_a_constant_to_zero(magnitude):
    features = np.array([[1, 0.1], [2, 0.1], [3, 0.1]]) * magnitude
    assert scale_features(features, "zscore") == pytest.approx(np.array([[-1, 0], [0, 0], [1, 0]]) * 1.5**0.5)
    assert scale_features(features, "minmax") == pytest.approx(np.array([[0, 0], [0.5, 0], [1, 0]]))
    assert fit_scaler(features, "minmax").transform(np.array([[5, 9]]) * magnitude)[0] == pytest.approx(
        [2, 0]
    )


def test_unknown_scaling_raises_with_its_parameter_and_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'zscore'") as caught:
        fit_scaler(np.eye(2), "z-score")
    assert (caught.value.parameter, caught.value.value) == ("scaling", "z-score")


def test_rank_transform_equals_centred_average_ranks():
    values = np.random.default_rng(0).integers(0, 5, (30, 3)).astype(float)
    assert transform_to_ranks(values) == pytest.approx((rankdata(values, axis=0) - 0.5) / 30)
