"""A resumed experiment reuses exactly the valid runs, and loses none."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.pin import pin_results
from ensemble_cli.experiments.store.reader import find_experiments, load_results
from tests.experiments.fixtures import extract_scores, run_cli

FORMAT_1 = Path(__file__).parent / "format_1"


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("overrides", "expected_reruns"),
    [
        ({}, {}),
        (
            {"datasets": ["wine", "iris"], "methods": ["kmeans", {"name": "eac", "label": "E"}, "spectral"]},
            {},
        ),
        ({"test": "wilcoxon", "time_limit": 99, "name": "other", "repeats": 2}, {}),
        ({"repeats": 4}, {"spectral": 2, "eac": 2, "kmeans": 2}),
        ({"datasets": ["seeds", "iris"]}, {"spectral": 3, "eac": 3, "kmeans": 3}),
        ({"methods": ["lwea", "eac"]}, {"lwea": 6}),
        ({"methods": ["spectral", {"name": "eac", "linkage": "single"}]}, {"eac": 6}),
        ({"seed": 1}, {"spectral": 6, "eac": 6, "kmeans": 6}),
        ({"scaling": "minmax"}, {"spectral": 6, "eac": 6, "kmeans": 6}),
        ({"ensemble": {"size": 7}}, {"spectral": 6, "eac": 6}),
        ({"ensemble": {"size": 6, "clusters": ["k", 9]}}, {"spectral": 6, "eac": 6}),
        ({"ensemble": {"size": 6, "generators": ["fcm"]}}, {"spectral": 6, "eac": 6}),
    ],
)
def test_a_config_change_reruns_only_affected_runs_and_reverting_it_reruns_none(
    experiment, overrides, expected_reruns
):
    original = extract_scores(experiment.run())
    experiment.configure(**overrides)
    assert Counter(record["method"] for record in experiment.collect_new_records()) == expected_reruns
    assert experiment.load_scores() == extract_scores(experiment.run(out=experiment.directory / "fresh"))
    assert experiment.configure().collect_new_records() == []
    assert experiment.load_scores() == original


def test_runs_on_changed_data_are_excluded_and_recomputed(experiment):
    experiment.configure(datasets=["iris", experiment.write_dataset(seed=0)]).run()
    experiment.write_dataset(seed=1)
    assert set(experiment.run(datasets=["iris"]).runs.dataset) == {"iris"}
    assert Counter(record["dataset"] for record in experiment.collect_new_records()) == {"blobs": 9}


def test_a_new_metric_is_scored_from_the_stored_labels(experiment):
    calls = experiment.directory / "calls"
    logging_method = experiment.write_method(f"""
        def consensus(ensemble, k):
            print(end="x", file=open({str(calls)!r}, "a"), flush=True)
            return ensemble.labels[:, 0]
        """)
    methods = [logging_method, "eac", "base"]
    experiment.configure(methods=methods).run()
    experiment.configure(methods=methods, metrics=["silhouette", "nmi", "ari"]).run(methods=["eac"])
    assert calls.read_text() == "x" * 6
    assert experiment.load_scores() == extract_scores(experiment.run(out=experiment.directory / "fresh"))


def test_a_run_without_stored_labels_is_recomputed_for_a_new_metric(experiment):
    experiment.run()
    (experiment.output_directory / "labels.jsonl").unlink()
    experiment.configure(metrics=["ari"]).run()
    assert experiment.load_scores() == extract_scores(experiment.run(out=experiment.directory / "fresh"))


@pytest.mark.parametrize("selection", [{"methods": ["eac"]}, {"datasets": ["wine"]}, {"repeats": 1}])
def test_a_narrower_selection_removes_no_stored_run(experiment, selection):
    all_scores = extract_scores(experiment.run(repeats=4))
    assert experiment.collect_new_records(**selection) == []
    assert experiment.load_scores() == all_scores


def test_a_narrower_selection_keeps_the_runs_of_an_unavailable_dataset(experiment):
    experiment.write_dataset()
    experiment.configure(datasets=["iris", {"name": "blobs", "uci": 999_999, "label": "class"}])
    all_scores = extract_scores(experiment.run(data_dir=experiment.directory, offline=True))
    assert len(all_scores) == 18
    assert extract_scores(experiment.run(datasets=["iris"], offline=True)) == all_scores


def test_partial_runs_accumulate(experiment):
    first = experiment.run(methods=["eac"], datasets=["wine"], repeats=2)
    assert ([method.label for method in first.methods], [dataset.name for dataset in first.datasets]) == (
        ["eac"],
        ["wine"],
    )
    assert (first.repeats, first.reference) == (2, None)
    assert len(experiment.collect_new_records()) == 18 - 2


@pytest.mark.parametrize("n_truncated_bytes", [1, 2, 40])
def test_a_truncated_last_record_loses_at_most_that_run(experiment, n_truncated_bytes):
    all_scores = extract_scores(experiment.run())
    (experiment.output_directory / "runs.jsonl").write_bytes(experiment.read_journal()[:-n_truncated_bytes])
    assert len(experiment.load_scores()) == 18 - (n_truncated_bytes > 1)
    assert len(experiment.collect_new_records()) == (n_truncated_bytes > 1)
    assert experiment.load_scores() == all_scores


def test_a_damaged_manifest_is_reported_and_deleting_it_reuses_all_runs(experiment):
    all_scores = extract_scores(experiment.run())
    (experiment.output_directory / "experiment.json").write_text(
        '{"format": "ensemble-results", "format_version": 1}'
    )
    with pytest.raises(InputError, match=r"damaged.*Delete experiment\.json"):
        experiment.run()
    (experiment.output_directory / "experiment.json").unlink()
    assert experiment.collect_new_records() == []
    assert experiment.load_scores() == all_scores


@pytest.mark.parametrize("name", ["experiment.json", "runs.jsonl", "labels.jsonl"])
def test_a_foreign_file_in_the_results_directory_is_not_modified(experiment, name):
    experiment.write_file(f"out/{name}", '{"mine": 1}\n')
    assert experiment.invoke_run().exit_code == 2
    assert read_all_files(experiment.output_directory) == {
        experiment.output_directory / name: b'{"mine": 1}\n'
    }


def test_an_edited_table_is_kept_and_the_summary_is_still_printed(experiment):
    experiment.invoke_run()
    (table,) = (experiment.output_directory / "tables").glob("*.tex")
    table.write_text("my edits")
    result = experiment.invoke_run()
    assert (result.exit_code, table.read_text()) == (1, "my edits")
    assert "spectral" in result.stdout


def test_a_newer_format_version_is_rejected(experiment):
    experiment.write_file(
        "out/experiment.json", json.dumps({"format": "ensemble-results", "format_version": 3})
    )
    for result in (
        experiment.invoke_run(),
        run_cli("table", experiment.output_directory),
        run_cli("export", experiment.output_directory),
    ):
        assert result.exit_code == 2
        assert "results format 3" in result.stderr


def test_pinned_results_have_the_scores_but_no_absolute_paths_and_reject_runs(experiment):
    dataset = experiment.write_dataset() | {"path": str(experiment.directory / "blobs.csv")}
    results = experiment.configure(datasets=[dataset]).run()
    pinned_directory = experiment.directory / "results" / "pinned" / "small"
    pin_results(experiment.output_directory, pinned_directory)
    assert load_results(pinned_directory).runs.equals(results.runs)
    assert find_experiments(experiment.directory / "results") == [pinned_directory]
    assert str(experiment.directory) not in (pinned_directory / "experiment.json").read_text()

    before = read_all_files(pinned_directory)
    moved_directory = shutil.copytree(pinned_directory, experiment.directory / "moved")
    for out in (pinned_directory, moved_directory, pinned_directory.parent, pinned_directory.parent / "new"):
        with pytest.raises(InputError, match="pinned"):
            experiment.run(out=out, repeats=1)
    assert read_all_files(pinned_directory.parent) == before


def test_an_incomplete_experiment_cannot_be_pinned(experiment):
    experiment.run()
    (experiment.output_directory / "runs.jsonl").write_bytes(experiment.read_journal()[:-40])
    with pytest.raises(InputError, match="17 of its 18 runs"):
        pin_results(experiment.output_directory, experiment.directory / "copy")


@pytest.mark.parametrize("subdirectory", ["run", "pinned"])
def test_results_of_format_1_are_readable(subdirectory):
    # Our own output, kept as the first release wrote it. Never regenerate it.
    results = load_results(FORMAT_1 / subdirectory)
    records = [json.loads(line) for line in (FORMAT_1 / "run" / "runs.jsonl").read_text().splitlines()]
    assert extract_scores(results) == {
        (record["dataset"], record["method"], 6, record["repeat"]): [record["scores"]["nmi"]]
        for record in records
        if record["status"] == "ok"
    }
    assert Counter(results.runs.status) == {"ok": 4, "failed": 2}
    assert run_cli("table", FORMAT_1 / subdirectory).exit_code == 0


def test_results_of_format_1_resume_with_the_runs_of_built_in_methods(experiment):
    shutil.copytree(FORMAT_1 / "run", experiment.output_directory)
    before = experiment.load_scores()
    method = experiment.write_method("def consensus(ensemble, k): return ensemble.labels[:, 0]")
    experiment.configure(datasets=["iris"], methods=["eac", method], repeats=2)
    assert [record["method"] for record in experiment.collect_new_records()] == ["mine"] * 2
    assert experiment.load_scores()["iris", "eac", 6, 1] == before["iris", "eac", 6, 1]
