"""The sensitivity benchmark covers the constants that docs/default-method.md says it does."""

import pytest

from benchmarks import constants
from ensemble_cli.multiview import base_clusterers, k_selection, noise_features, subsample


def test_the_benchmark_checks_the_documented_number_of_constants():
    names = constants.collect_fitted_constants()
    assert (len(names), sum(map(constants.is_density_constant, names))) == (64, 11)


def test_a_stale_exclusion_raises_lookup_error(monkeypatch):
    monkeypatch.setitem(constants.EXCLUDED_CONSTANTS, "views", ["RENAMED"])
    with pytest.raises(LookupError, match=r"views\.RENAMED"):
        constants.collect_fitted_constants()


def test_an_override_reaches_importers_but_not_a_constant_of_the_same_name():
    with constants.patch_constants({"base_clusterers.N_NEIGHBOURS": 8, "k_selection._MIN_ROWS": 3}):
        assert (base_clusterers.N_NEIGHBOURS, subsample.N_NEIGHBOURS) == (8, 8)
        assert (k_selection._MIN_ROWS, noise_features._MIN_ROWS) == (3, 50)
    assert subsample.N_NEIGHBOURS == 12
