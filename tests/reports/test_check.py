"""`ensemble check`: the regression check, and the comparison with the published tables."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from ensemble_cli import resources
from ensemble_cli.experiments.analysis.published import compare_with_papers
from ensemble_cli.experiments.analysis.regression import compare_results
from ensemble_cli.experiments.store.results import PoolInfo
from ensemble_cli.reports.check import describe_failure
from ensemble_cli.reports.tables.published import build_published_table
from tests.reports.synthetic_results import (
    FAILED,
    UNDEFINED,
    add_sweep_point,
    make_noisy_scores,
    make_results,
    run_cli,
    save_results,
)

PINNED_SCORES = make_noisy_scores([f"set{index}" for index in range(10)], ["frec", "eac", "lwea"], 100)


def make_rerun(transform=lambda dataset, method, scores: scores, **options):
    """Build results from the first three pinned repeats, with `transform` applied to each cell."""
    scores = {
        dataset: {method: list(transform(dataset, method, values[:3])) for method, values in row.items()}
        for dataset, row in PINNED_SCORES.items()
    }
    return make_results(scores, **options)


def make_rerun_with_changed_cell(transform):
    """Build a rerun with `transform` applied to the scores of eac on set4."""
    return make_rerun(
        lambda dataset, method, scores: transform(scores) if (dataset, method) == ("set4", "eac") else scores
    )


def list_failures(results, pinned, *, exact=False):
    """Return the message of each failure of the regression check."""
    failures = compare_results(results, pinned, exact=exact).failures
    return [describe_failure(results, failure) for failure in failures]


def build_published_tables(results):
    return list(map(build_published_table, compare_with_papers(results)))


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """Pin `PINNED_SCORES`, and return a function that runs `ensemble check` on given results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resources, "PINNED_DIRECTORY", tmp_path / "pinned")
    save_results(make_results(PINNED_SCORES), tmp_path / "pinned" / "study")
    return lambda results, *options: run_cli("check", save_results(results, tmp_path / "run"), *options)


def test_identical_scores_pass_the_exact_check(run_check):
    result = run_check(make_rerun(), "--exact")
    assert result.exit_code == 0
    assert "study passed" in result.stdout


def test_independently_redrawn_runs_are_within_tolerance():
    rng = np.random.default_rng(0)
    pinned = make_results(PINNED_SCORES)
    for _ in range(10):
        redrawn = make_rerun(
            lambda dataset, method, _: rng.normal(np.mean(PINNED_SCORES[dataset][method]), 0.02, 3)
        )
        assert list_failures(redrawn, pinned) == []
    assert len(list_failures(redrawn, pinned, exact=True)) == 30


ENVIRONMENT = {"date": "2027-01-01", "processor": "a", "blas": "b", "numpy": "2.5", "ensemble-cli": "0.3.0"}


@pytest.mark.parametrize(
    ("provenance", "pinned_provenance", "is_exact"),
    [
        (ENVIRONMENT, ENVIRONMENT, True),
        (ENVIRONMENT | {"date": "2028-01-01", "ensemble-cli": "0.4.0", "torch": "2"}, ENVIRONMENT, True),
        (ENVIRONMENT | {"processor": "other"}, ENVIRONMENT, False),
        (ENVIRONMENT | {"blas": "other"}, ENVIRONMENT, False),
        (ENVIRONMENT | {"numpy": "2.6"}, ENVIRONMENT, False),
        (ENVIRONMENT, {"numpy": "2.5"}, False),
        (ENVIRONMENT | {"processor": "a, c"}, ENVIRONMENT | {"processor": "a, c"}, False),
        (ENVIRONMENT | {"processor": "unknown"}, ENVIRONMENT | {"processor": "unknown"}, False),
    ],
)
def test_comparison_is_exact_only_in_the_same_known_environment(provenance, pinned_provenance, is_exact):
    results = make_rerun_with_changed_cell(lambda scores: np.array(scores) - 0.001)
    results = replace(results, provenance=provenance)
    pinned = replace(make_results(PINNED_SCORES), provenance=pinned_provenance)
    assert bool(compare_results(results, pinned).failures) == is_exact


def test_no_exact_restores_the_tolerance_in_the_same_environment(tmp_path):
    results = make_rerun_with_changed_cell(lambda scores: np.array(scores) - 0.001)
    for name, experiment in (("run", results), ("pinned", make_results(PINNED_SCORES))):
        save_results(replace(experiment, provenance=ENVIRONMENT), tmp_path / name)
    arguments = "check", tmp_path / "run", "--against", tmp_path / "pinned"
    assert (run_cli(*arguments).exit_code, run_cli(*arguments, "--no-exact").exit_code) == (1, 0)


@pytest.mark.parametrize(("run", "exit_code"), [(None, 0), (FAILED, 1)])
def test_partial_excuses_a_missing_run_but_not_a_failed_one(run_check, run, exit_code):
    results = make_rerun_with_changed_cell(lambda scores: [*scores[:2], run])
    assert run_check(results, "--partial").exit_code == exit_code


def test_one_outlying_run_is_within_tolerance():
    pinned = make_results({"d": {"a": [0.9] * 99 + [0.3]}})
    assert not list_failures(make_results({"d": {"a": [0.9, 0.3, 0.9]}}), pinned)
    assert not list_failures(
        make_results({"d": {"a": [0.9, 0.1, 0.9]}}), make_results({"d": {"a": [0.9] * 100}})
    )
    assert list_failures(make_results({"d": {"a": [0.3, 0.3, 0.3]}}), pinned)


def test_method_that_breaks_in_one_of_three_runs_fails():
    results = make_rerun(
        lambda dataset, method, scores: [*scores[:2], 0.0] if method == "eac" and dataset < "set4" else scores
    )
    assert "EAC on average" in list_failures(results, make_results(PINNED_SCORES))[0]


def test_failure_names_the_drifted_cell(run_check):
    result = run_check(make_rerun_with_changed_cell(lambda scores: np.array(scores) - 0.09))
    assert result.exit_code == 1
    assert "NMI: EAC on set4 drifted" in result.stdout
    assert "FAILED, 1 difference" in result.stdout


def test_methods_with_the_same_heading_are_checked_separately():
    results = make_rerun_with_changed_cell(lambda scores: np.array(scores) - 0.09)
    results.config["headings"] = {"eac": "Baseline", "lwea": "Baseline"}
    assert "NMI: Baseline on set4 drifted" in list_failures(results, make_results(PINNED_SCORES))[0]


def test_slight_loss_on_every_dataset_fails(run_check):
    result = run_check(
        make_rerun(lambda _, method, scores: np.array(scores) - 0.005 if method == "lwea" else scores)
    )
    assert result.exit_code == 1
    assert "LWEA on average over 10 datasets drifted" in result.stdout


@pytest.mark.parametrize(
    ("run", "message"),
    [(FAILED, "1 pinned run failed"), (None, "1 pinned run missing"), (UNDEFINED, "undefined")],
)
def test_run_that_lost_its_score_fails(run_check, run, message):
    result = run_check(make_rerun_with_changed_cell(lambda scores: [*scores[:2], run]))
    assert result.exit_code == 1
    assert message in result.stdout


def test_changed_dataset_or_hyperparameter_fails():
    results = make_rerun()
    pinned = make_results(PINNED_SCORES)
    results.datasets[0] = replace(results.datasets[0], checksum="other")
    results.methods[2].parameters["theta"] = 0.2
    pinned.methods[2].parameters["theta"] = 0.4
    assert list_failures(results, pinned) == [
        "set0 is not the data that was pinned: its checksum differs.",
        "lwea ran with theta = 0.2, but was pinned with 0.4.",
    ]


def test_partial_run_passes_and_lists_what_was_not_compared(run_check):
    result = run_check(
        make_results(
            {"set0": {"eac": PINNED_SCORES["set0"]["eac"][:2], "mine": [0.1, 0.2]}}, missing=["set1"]
        ),
        "--partial",
    )
    assert result.exit_code == 0
    assert "Methods that are not pinned: mine." in result.stdout
    assert "Datasets that are pinned, but were not run: set1, set2" in result.stdout


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"name": "../mine"}, "no pinned results have its name"),
        ({"seed": 1}, "seed is 1, not 0"),
        ({"scaling": "none"}, "scaling is none, not zscore"),
        ({"metrics": ["ari"]}, "no scored run in common"),
        ({"sizes": [20]}, "no scored run in common"),
    ],
)
def test_incomparable_run_does_not_pass(run_check, options, reason):
    result = run_check(make_rerun(**options), "--partial")
    assert result.exit_code == 2
    assert reason in result.stderr


@pytest.mark.usefixtures("run_check")
def test_pinned_runs_do_not_pass_against_themselves(tmp_path):
    copy = shutil.copytree(tmp_path / "pinned" / "study", tmp_path / "copy")
    for directory, reason in [(tmp_path / "pinned", "directory itself"), (copy, "runs themselves")]:
        result = run_cli("check", directory)
        assert result.exit_code == 2
        assert reason in result.stderr
    assert run_cli("check", tmp_path / "pinned", "--published-only").exit_code == 0


@pytest.mark.usefixtures("run_check")
def test_directory_check_covers_the_experiments_with_pinned_results(tmp_path):
    save_results(make_rerun(name="mine"), tmp_path / "mine")
    save_results(make_rerun(), tmp_path / "study")
    assert run_cli("check", tmp_path).exit_code == 0
    save_results(make_rerun_with_changed_cell(lambda scores: [0, 0, 0]), tmp_path / "broken")
    assert run_cli("check", tmp_path).exit_code == 1


def test_disagreement_with_a_paper_is_reported_but_does_not_fail(tmp_path):
    # FREC's Table 6 has 0.389 for FREC, 0.192 for LWEA and 0.214 for LWGP on Heart.
    scores = {"heart": {"frec": [0.378, 0.398] * 25, "lwea": [0.30, 0.32] * 25, "lwgp": [0.17, 0.19] * 25}}
    first, second = (save_results(make_results(scores, sizes=[100]), tmp_path / name) for name in "ab")
    result = run_cli("check", first, "--against", second)
    assert result.exit_code == 0
    assert "0.388 ±0.010 = (0.389) 0.310 ±0.010 > (0.192) 0.180 ±0.010 < (0.214)" in " ".join(
        result.stdout.split()
    )
    assert "1 of 3 cells agree" in result.stdout
    assert "shown, not compared" in result.stdout


def test_fcesqp_tables_are_matched_with_the_metrics_of_the_paper():
    protocol = {"size": [10], "generators": ["fcm", "kmeans"], "clusters": [2, "sqrt_n"]}
    metrics = ["nmi", "nmi_geometric", "dunn", "dunn_centroid"]
    results = make_results({"iris": {"fcesqp": [0.7]}}, metrics=metrics, scaling="none", ensemble=protocol)
    cells = {table.title: table.rows[0][1][0] for table in build_published_tables(results)}
    assert {title: (cell.note, cell.marker) for title, cell in cells.items()} == {
        "NMI (geometric): ours (and FCESQP's Table 12)": ("(0.7515)", ""),
        "Dunn index (centroid): ours (and FCESQP's Table 13)": ("(2.45)", ""),
    }


@pytest.mark.parametrize(
    "overrides", [{"scaling": "minmax"}, {"sizes": [20]}, {"datasets": [{"name": "heart", "path": "h.csv"}]}]
)
def test_other_protocols_and_user_datasets_are_not_compared_with_a_paper(overrides):
    assert (
        build_published_tables(make_results({"heart": {"frec": [0.3, 0.4]}}, **{"sizes": [100]} | overrides))
        == []
    )


def test_verdict_uses_the_standard_error_before_the_standard_deviation():
    # Table 6 has 0.389 and 0.192. With an s.d. of 0.1, two means of 100 runs may differ by 0.028.
    scores = {"heart": {"frec": [0.27, 0.47] * 50, "lwea": [0.13, 0.33] * 50}}
    assert [
        cell.marker for cell in build_published_tables(make_results(scores, sizes=[100]))[0].rows[0][1]
    ] == [
        "=",
        "~",
    ]


@pytest.mark.parametrize(("repeats", "marker"), [(2, ""), (48, ""), (50, "~"), (100, "~")])
def test_fewer_repeats_never_make_a_cell_agree(repeats, marker):
    # 0.032 below Table 6's 0.389: outside the margin of 100 repeats, but inside that of 50.
    (table, _) = build_published_tables(
        make_results({"heart": {"frec": [0.257, 0.457] * (repeats // 2)}}, sizes=[100])
    )
    assert table.rows[0][1][0].marker == marker
    assert ("agree" in " ".join(table.notes)) == bool(marker)


@pytest.mark.parametrize(
    ("checksum", "pinned_checksum"), [("new", "old"), ("new", None), (None, "old"), ("old", "old")]
)
def test_changed_pool_fails(checksum, pinned_checksum):
    results = make_rerun()
    pinned = make_results(PINNED_SCORES)
    for experiment, pool_checksum in ((results, checksum), (pinned, pinned_checksum)):
        pool = PoolInfo("p.csv", 20, pool_checksum, "") if pool_checksum else None
        experiment.datasets[0] = replace(experiment.datasets[0], pool=pool)
    del results.config["ensemble"]["generators"], results.config["ensemble"]["clusters"]
    message = "set0 is not the data that was pinned: its pool differs."
    assert list_failures(results, pinned) == ([] if checksum == pinned_checksum else [message])


def test_drift_at_a_sweep_point_fails():
    results = add_sweep_point(make_rerun(), "random", 0.5, loss=0.3)
    pinned = add_sweep_point(make_rerun(), "random", 0.5, loss=0.1)
    assert "NMI, random = 0.5: FREC on set0 drifted" in list_failures(results, pinned)[0]


def test_real_rerun_passes_and_a_broken_method_fails(tmp_path):
    config = tmp_path / "study.yaml"
    source = tmp_path / "mine.py"
    config.write_text(
        "{datasets: [iris, wine], ensemble: {size: 4, clusters: [3, 4]}, metrics: [nmi], repeats: 12,"
        " methods: [{name: mine, function: 'mine.py:consensus'}]}"
    )

    def run_and_check(name, labels, *options):
        source.write_text(f"def consensus(ensemble, k):\n    return {labels}\n")
        assert run_cli("run", config, "--out", tmp_path / name, "--jobs", 1, *options).exit_code == 0
        return run_cli("check", tmp_path / name, "--against", tmp_path / "pinned")

    correct_labels = "ensemble.labels[:, 0].clip(max=k - 1)"
    run_and_check("pinned", correct_labels)
    assert run_and_check("again", correct_labels, "--repeats", 3).exit_code == 0
    broken = run_and_check("broken", f"{correct_labels}[::-1]", "--repeats", 3)
    assert broken.exit_code == 1
    assert "NMI: mine on wine drifted" in broken.stdout
