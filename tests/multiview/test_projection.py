"""The folded projection against the concatenation of its views."""

import numpy as np

from ensemble_cli.multiview.canonical_order import ColumnNormalizer
from ensemble_cli.multiview.projection import Projection
from ensemble_cli.multiview.scalers import TfidfScaler, fit_isotropic_scaler
from ensemble_cli.multiview.views import View, ViewSet


def test_transform_equals_the_concatenated_views_times_the_axes():
    rng = np.random.default_rng(0)
    rows = rng.poisson(2, (30, 6)).astype(float)
    scalers = [fit_isotropic_scaler(np.sort(rows, axis=0)), TfidfScaler(1, rng.random(6))]
    specs = [(0, 6, False), (1, 2, False), (0, 3, True), (0, 4, False), (1, 5, True)]
    views = ViewSet(
        scalers,
        [
            View(index, rng.normal(size=(6, n)), rng.normal(size=n), l2_normalize)
            for index, n, l2_normalize in specs
        ],
    )
    axes = rng.normal(size=(20, 7))
    normalizer = ColumnNormalizer(np.arange(6), np.zeros(6), np.ones(6), np.zeros((2, 0)))
    expected = np.hstack(views.transform(rows)) @ axes
    np.testing.assert_allclose(Projection(normalizer, views, axes).transform(rows), expected, atol=1e-12)
