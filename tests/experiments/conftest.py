"""Fixtures of the experiment tests."""

import pytest

from tests.experiments.fixtures import ExperimentFixture


@pytest.fixture
def experiment(tmp_path):
    """An experiment with `SMALL_CONFIG` in a temporary directory."""
    return ExperimentFixture(tmp_path).configure()
