"""Sweeps over the ensemble size, the fraction of random members and the number of rows."""

import csv
import io
from collections import Counter

import numpy as np
import pytest

from ensemble_cli import load_results
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.ensemble_spec import randomize_members
from tests.experiments.fixtures import extract_scores, run_cli

SWEEP_CONFIG = {"ensemble": {"size": [4, 6], "random": [0, 0.5, 1]}, "rows": [40, 160], "repeats": 2}
SHAPE_REPORTING_METHOD = """
    from ensemble_cli.methods.result import ConsensusResult

    def consensus(e, k):
        seen = f"{e.labels.shape} {len(e.features)} {e.generator_names.count('random')} {k}"
        return ConsensusResult(e.labels[:, 0], flags={"seen": seen})
    """


def test_each_sweep_varies_one_quantity_and_does_not_change_the_main_runs(experiment):
    methods = [experiment.write_method(SHAPE_REPORTING_METHOD), "kmeans", "base"]
    results = experiment.configure(methods=methods, **SWEEP_CONFIG).run()
    assert results.sweeps == {"ensemble_size": [4, 6], "random": [0, 0.5, 1], "rows": [40, 150, 160, 178]}

    def get_reported_shapes(sweep, value):
        runs = results.select_sweep_point(sweep, value).runs
        return [flags["seen"] for flags in runs[(runs.method == "mine") & (runs["repeat"] == 0)]["flags"]]

    assert get_reported_shapes("ensemble_size", 4) == ["(150, 4) 150 0 3", "(178, 4) 178 0 3"]
    assert get_reported_shapes("random", 0) == ["(150, 6) 150 0 3", "(178, 6) 178 0 3"]
    assert get_reported_shapes("random", 0.5) == ["(150, 6) 150 3 3", "(178, 6) 178 3 3"]
    assert get_reported_shapes("rows", 40) == ["(40, 6) 40 0 3"] * 2
    assert get_reported_shapes("rows", 150) == ["(150, 6) 150 0 3"]
    assert get_reported_shapes("rows", 160) == ["(160, 6) 160 0 3"]
    base_scores = [
        results.select_sweep_point("random", fraction).runs.query("method == 'base'").nmi.mean()
        for fraction in (0, 0.5, 1)
    ]
    assert base_scores[0] > base_scores[1] > 0.1 > base_scores[2]
    experiment.configure(methods=methods, ensemble={"size": [4, 6]}, repeats=2)
    assert extract_scores(experiment.run(out=experiment.directory / "plain")) == extract_scores(results)


def test_a_method_that_ignores_the_ensemble_runs_once_per_row_count(experiment):
    experiment.configure(datasets=["iris"], methods=["eac", "kmeans"], **SWEEP_CONFIG | {"repeats": 1})
    assert Counter(record["method"] for record in experiment.collect_new_records()) == {"eac": 5, "kmeans": 2}


def test_sweep_runs_are_exported_and_rescored_from_their_labels(experiment):
    experiment.configure(datasets=["iris"], methods=["eac"], **SWEEP_CONFIG).run()
    rescored = experiment.configure(
        datasets=["iris"], methods=["eac"], metrics=["ari", "silhouette"], **SWEEP_CONFIG
    ).run()
    fresh = experiment.run(out=experiment.directory / "fresh")
    assert rescored.sweep_runs.drop(columns="seconds").equals(fresh.sweep_runs.drop(columns="seconds"))
    rows = list(csv.DictReader(io.StringIO(run_cli("export", experiment.output_directory).stdout)))
    assert {(row["ensemble_size"], float(row["random"]), row["rows"]) for row in rows} == {
        *[("6", fraction, "150") for fraction in (0, 0.5, 1)],
        ("4", 0, "150"),
        ("6", 0, "40"),
    }
    assert len(rows) == len(load_results(experiment.output_directory)) == 10


def test_random_members_keep_their_cluster_counts_and_are_nested_across_fractions():
    original = Ensemble(np.arange(400)[:, None] % np.arange(2, 12))
    few, many = (randomize_members(original, fraction, seed=1) for fraction in (0.2, 0.7))
    changed = [(item.labels != original.labels).any(axis=0) for item in (few, many)]
    assert [item.sum() for item in changed] == [2, 7]
    assert (few.labels == many.labels)[:, changed[0]].all()
    assert list(many.offsets) == list(original.offsets)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"ensemble": {"random": [25, 50]}}, ">= 0 and <= 1, got 25"),
        ({"rows": [0.5]}, "must be an integer"),
        ({"rows": [3]}, "3 classes, too many for 3 rows"),
        ({"rows": [10], "ensemble": {"clusters": [2, 20]}}, "too few for base clusterings of 20"),
    ],
)
def test_an_invalid_sweep_is_rejected(experiment, overrides, message):
    with pytest.raises(InputError, match=message):
        experiment.configure(**overrides).run()
