"""What a run computes, and that it does not depend on how the work is ordered or divided."""

import base64
import csv
import io
import json
import zlib

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.execution import fork_server
from tests.experiments.fixtures import extract_scores, run_cli

GROUND_TRUTH = np.repeat([0, 1, 2], 20)
METHODS = ["frec", "fcesqp", "spectral", "lwea", "kmeans", "base"]


def test_scores_are_independent_of_worker_count_order_and_selection(experiment):
    expected = extract_scores(experiment.configure(methods=METHODS).run())
    assert len(expected) == 2 * 6 * 3
    assert len({expected["iris", "base", 6, repeat][0] for repeat in range(3)}) == 3
    assert extract_scores(experiment.run(out=experiment.directory / "two", jobs=2)) == expected
    experiment.configure(methods=METHODS[::-1], datasets=["wine", "iris"])
    assert extract_scores(experiment.run(out=experiment.directory / "reversed")) == expected
    partial_scores = extract_scores(
        experiment.run(out=experiment.directory / "part", repeats=2, methods=["lwea"], datasets=["iris"])
    )
    assert partial_scores == {
        ("iris", "lwea", 6, repeat): expected["iris", "lwea", 6, repeat] for repeat in range(2)
    }


@pytest.mark.slow
def test_spawned_workers_give_the_same_scores_as_forked_ones(experiment, monkeypatch):
    method = experiment.write_method("def consensus(ensemble, k): return ensemble.labels[:, 0]")
    forked_scores = extract_scores(experiment.configure(methods=["eac", method]).run())
    monkeypatch.setattr(fork_server, "IS_SUPPORTED", False)
    assert extract_scores(experiment.run(out=experiment.directory / "spawned")) == forked_scores


def test_stored_labels_are_in_file_order_and_give_the_stored_score(experiment):
    (record,) = experiment.configure(
        datasets=[experiment.write_dataset()], methods=["eac"], repeats=1
    ).collect_new_records()
    packed = json.loads((experiment.output_directory / "labels.jsonl").read_text())["labels"]
    labels = np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<i4")
    assert record["scores"]["nmi"] == pytest.approx(normalized_mutual_info_score(GROUND_TRUTH, labels))
    assert record["scores"]["nmi"] > 0.4


def test_rows_are_shuffled_so_that_their_order_does_not_leak_the_ground_truth(experiment):
    row_index_method = experiment.write_method(
        "def consensus(ensemble, k): return [i // 20 for i in range(60)]"
    )
    results = experiment.configure(datasets=[experiment.write_dataset()], methods=[row_index_method]).run()
    assert results.runs.nmi.max() < 0.2


def write_pool(experiment, members):
    rows = [",".join(map(str, row)) for row in np.array(members).T]
    experiment.write_file(
        "pool.csv", "\n".join([",".join(f"m{index}" for index in range(len(members))), *rows])
    )
    return experiment.write_dataset() | {"pool": "pool.csv"}


def test_a_pool_is_shuffled_with_its_dataset_and_base_is_the_mean_member_score(experiment):
    members = [GROUND_TRUTH, GROUND_TRUTH, GROUND_TRUTH // 2, np.arange(60) // 10]
    results = experiment.configure(
        datasets=[write_pool(experiment, members)], methods=["eac", "base"], ensemble={}
    ).run()
    scores = extract_scores(results)
    assert scores["blobs", "eac", 4, 0] == pytest.approx([1.0])
    mean = np.mean([normalized_mutual_info_score(GROUND_TRUTH, member) for member in members])
    assert scores["blobs", "base", 4, 0] == pytest.approx([mean])
    assert [method.is_ranked for method in results.methods] == [True, False]
    assert "same_ensemble" in results.runs["flags"][0]


def test_repeats_sample_from_a_pool_and_a_changed_pool_invalidates_its_runs(experiment):
    members = [np.arange(60) // width for width in range(5, 15)]
    experiment.configure(datasets=[write_pool(experiment, members)], methods=["base"], ensemble={"size": 3})
    assert experiment.run().runs.nmi.nunique() > 1
    write_pool(experiment, members[1:])
    assert len(experiment.collect_new_records()) == 3


@pytest.mark.parametrize(
    ("members", "message"), [([GROUND_TRUTH] * 3, "too few"), ([GROUND_TRUTH[1:]] * 6, "pool has 59")]
)
def test_a_pool_with_too_few_members_or_rows_is_rejected(experiment, members, message):
    with pytest.raises(InputError, match=message):
        experiment.configure(datasets=[write_pool(experiment, members)]).run()


def test_run_prints_and_writes_tables_and_export_gives_exact_scores(experiment):
    result = experiment.invoke_run()
    assert result.exit_code == 0
    assert "spectral" in result.stdout
    assert "Runs to make: 18." in result.stderr
    assert list((experiment.output_directory / "tables").glob("*.tex"))
    header, *rows = csv.reader(io.StringIO(run_cli("export", experiment.output_directory).stdout))
    assert header == ["dataset", "method", "ensemble_size", "repeat", "status", "seconds", "nmi"]
    assert {
        (dataset, method, int(size), int(repeat)): [float(nmi)]
        for dataset, method, size, repeat, _, _, nmi in rows
    } == experiment.load_scores()
    assert (
        run_cli("table", experiment.output_directory).stdout_bytes
        == run_cli("table", experiment.output_directory).stdout_bytes
    )


def test_an_unavailable_dataset_does_not_stop_the_others(experiment):
    result = experiment.configure(datasets=["iris", {"name": "absent", "uci": 999_999}]).invoke_run(
        "--offline"
    )
    assert result.exit_code == 1
    assert "absent" in result.stderr
    assert "absent" in result.stdout
    assert {dataset for dataset, *_ in experiment.load_scores()} == {"iris"}


@pytest.mark.parametrize("name", ["../up", "a_b & 50%", "<script>", "=1+1", "数据", "[red]x|y"])
def test_special_characters_in_names_are_preserved_and_never_form_a_path(experiment, monkeypatch, name):
    monkeypatch.chdir(experiment.directory)
    dataset = experiment.write_dataset(name=name)
    experiment.configure(name=name, datasets=[dataset], methods=[{"name": "eac", "label": name}], repeats=1)
    assert run_cli("run", experiment.config_path).exit_code == 0
    assert {path.name for path in experiment.directory.iterdir()} == {"study.yaml", "blobs.csv", "results"}
    (directory,) = (experiment.directory / "results").iterdir()
    row = list(csv.reader(io.StringIO(run_cli("export", directory).stdout)))[1]
    assert row[:2] == [f"'{name}" if name[0] == "=" else name] * 2


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        (["1,2,a", "2,1,a", "3,5,a"], {}, "blobs"),
        (
            ["1,2,a", "2,1,b", "3,5,a"],
            {"ensemble": {"clusters": [2, 9]}},
            "too few for base clusterings of 9",
        ),
        (["1e300,2,a", "2,1,b", "3,5,a", "4,4,b"], {"scaling": "none"}, "too large"),
    ],
)
def test_an_unsuitable_dataset_is_rejected_before_any_run(experiment, rows, overrides, message):
    experiment.configure(datasets=["iris", experiment.write_dataset()], **overrides)
    experiment.write_file("blobs.csv", "\n".join(["x,y,class", *rows]))
    result = experiment.invoke_run()
    assert (result.exit_code, experiment.output_directory.exists()) == (2, False)
    assert message in result.stderr


def test_a_misspelt_selection_is_rejected_with_a_suggestion(experiment):
    result = experiment.invoke_run("--method", "spectrl")
    assert result.exit_code == 2
    assert "Did you mean 'spectral'?" in result.stderr


def test_a_missing_data_directory_is_rejected_from_python(experiment):
    with pytest.raises(InputError, match=r"no data directory.*`data_dir`"):
        experiment.run(data_dir=experiment.directory / "dtaa")


@pytest.mark.parametrize("parameter", ["jobs", "repeats"])
@pytest.mark.parametrize("value", [0, 1.5, True])
def test_an_invalid_count_raises_with_its_parameter_and_value(experiment, parameter, value):
    with pytest.raises(InputError, match=f"`{parameter}` must be an integer >= 1") as error:
        experiment.run(**{parameter: value})
    assert (error.value.parameter, error.value.value) == (parameter, value)


def test_advice_names_the_option_on_the_command_line_and_the_keyword_in_python(experiment):
    experiment.write_file("out", "a file")
    assert "Choose another directory with --out." in experiment.invoke_run().stderr
    with pytest.raises(InputError, match="Choose another directory with `out`"):
        experiment.run()
