"""Stored strings that must survive any renaming. The expected files are our own output, written by 0.2.0."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ensemble_cli import load_results, run_experiment
from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.model_file import load_model, serialize_model
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.preprocessing.table import convert_table
from ensemble_cli.seeds import Stream

RESULTS_FORMAT_2 = Path(__file__).parent / "experiments" / "format_2"


def read_manifest_without_provenance(results_directory):
    manifest = json.loads((results_directory / "experiment.json").read_bytes())
    del manifest["provenance"]
    return manifest


def test_results_of_format_2_load_every_stored_run():
    records = (RESULTS_FORMAT_2 / "run" / "runs.jsonl").read_text().splitlines()
    expected_scores = sorted(json.loads(record)["scores"]["nmi"] for record in records)
    assert sorted(load_results(RESULTS_FORMAT_2 / "run")["nmi"]) == expected_scores


def test_resuming_results_of_format_2_reuses_every_run_and_writes_the_same_manifest(tmp_path):
    shutil.copytree(RESULTS_FORMAT_2, tmp_path, dirs_exist_ok=True)
    run_experiment(tmp_path / "study.yaml", out=tmp_path / "run", jobs=1)
    stored, resumed = RESULTS_FORMAT_2 / "run", tmp_path / "run"
    assert (resumed / "runs.jsonl").read_bytes() == (stored / "runs.jsonl").read_bytes()
    expected, actual = map(read_manifest_without_provenance, (stored, resumed))
    for manifest in expected, actual:
        for dataset in manifest["datasets"]:
            dataset["notes"] = len(dataset["notes"])  # their wording is not part of the format
    assert actual == expected


@pytest.mark.parametrize("method", ["auto", "lwea"])
def test_a_model_has_format_2_and_is_written_back_with_the_same_keys_and_arrays(method, tmp_path):
    table = convert_table(np.random.default_rng(0).normal(size=(200, 5)))
    stored_path, written_path = tmp_path / "stored.npz", tmp_path / "written.npz"
    stored_path.write_bytes(serialize_model(cluster_table(table, Settings(k=6, method=method)).model))
    written_path.write_bytes(serialize_model(load_model(stored_path)))
    with np.load(stored_path) as stored, np.load(written_path) as written:
        assert json.loads(stored["header"].tobytes())["version"] == 2
        assert set(written) == set(stored)
        for key in stored:
            np.testing.assert_array_equal(written[key], stored[key])


def test_random_streams_keep_the_names_that_are_hashed_into_seeds():
    names = {"cloud", "clusters", "member", "method", "pool", "random members", "rows", "scaling"}
    assert names <= {str(stream) for stream in Stream}
