"""Consistency of the catalogue with the bundled files and the stored layouts."""

import json

import numpy as np
import pytest
import yaml

from ensemble_cli.datasets.canonical_order import compute_layout
from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.datasets.lookup import load_dataset
from ensemble_cli.resources import DATA_DIRECTORY

NOT_BUNDLED = ["cardio", "spf", "galaxy", "halfring", "knowledge"]


def test_bundled_datasets_are_loaded_unchanged():
    assert [name for name, entry in CATALOGUE.items() if not entry.bundled_file] == NOT_BUNDLED
    for name in CATALOGUE.keys() - NOT_BUNDLED:
        entry = CATALOGUE[name]
        expected = np.loadtxt(entry.bundled_file, delimiter=",", skiprows=1, usecols=range(entry.n_features))
        assert np.array_equal(load_dataset(name).features, expected), name


@pytest.mark.parametrize("name", NOT_BUNDLED)
def test_reference_copies_match_the_catalogue(shared, name):
    dataset, entry = load_dataset(name, data_dir=shared / "datasets"), CATALOGUE[name]
    assert dataset.features.shape == (entry.n_rows, entry.n_features)
    assert compute_layout(dataset) == json.loads((DATA_DIRECTORY / "layouts" / f"{name}.json").read_bytes())


def test_leaderboard_split_partitions_the_extra_datasets():
    split = yaml.safe_load((DATA_DIRECTORY / "leaderboard_split.yaml").read_text())
    extra = [name for name, entry in CATALOGUE.items() if entry.group == "extra"]
    assert sorted(split["development"] + split["evaluation"]) == sorted(extra)
