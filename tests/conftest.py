import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

os.environ["ENSEMBLE_OFFLINE"] = "1"
os.environ.pop("ENSEMBLE_DATA_DIR", None)


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """A local Dask scheduler's address and process, and a function that starts a worker."""
    from tests.dask_cluster import start_cluster

    with start_cluster(tmp_path_factory.mktemp("cluster"), monkeypatch) as started:
        yield started


@pytest.fixture(scope="session")
def shared():
    """The directory of material that may not be committed. Tests that need it are skipped without it."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs ../shared")
    return directory
