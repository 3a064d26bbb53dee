"""The summary that `ensemble run` prints."""

import pytest

from ensemble_cli.reports.tables.run_summary import format_run_summary
from tests.reports.synthetic_results import (
    DEGENERATE_CASES,
    FAILED,
    SMALL_SCORES,
    make_noisy_scores,
    make_results,
)


def render_summary_lines(results):
    return [" ".join(line.split()) for line in format_run_summary(results).splitlines()]


def test_methods_are_listed_best_first_with_mean_rank_and_win_tie_loss():
    rows = [
        line.rpartition(" ")[0]
        for line in render_summary_lines(make_results(SMALL_SCORES))
        if line[:5] in ("ours ", "worse", "alike")
    ]
    assert rows == ["alike [0.725] [1.50] 0/1/1", "ours (0.600) [1.50] 2/1/1", "worse 0.400 (3.00) 2/0/0"]


def test_published_average_is_over_the_common_datasets():
    # FREC's Table 6 has 0.389 on Heart and 0.234 on Cleveland.
    scores = {"heart": {"frec": [0.3]}, "cleveland": {"frec": [0.2]}}
    assert any(
        line.startswith("FREC 0.250 0.311 1.0")
        for line in render_summary_lines(make_results(scores, sizes=[100]))
    )
    with_extra_dataset = make_results(scores | {"iris": {"frec": [0.7]}}, sizes=[100])
    assert any(
        line.startswith("FREC 0.400 0.311 ours 0.250") for line in render_summary_lines(with_extra_dataset)
    )


@pytest.mark.parametrize("width", [80, 120])
def test_large_experiment_with_failures_fits_one_screen(width):
    methods = [f"method-{index}" for index in range(90)]
    scores = make_noisy_scores("def", methods, 2) | {"g": {method: [FAILED] * 2 for method in methods}}
    for dataset in "def":
        scores[dataset]["method-0"] = [0, 0]
    text = format_run_summary(
        make_results(scores, metrics=["nmi", "ari", "hs", "ami", "purity", "fscore"], missing=["h"]), width
    )
    assert len(text.splitlines()) <= 70
    for expected in (
        "\nmethod-0 ",
        "methods more",
        "simulated error",
        "h is missing",
        "ensemble table nowhere",
    ):
        assert expected in text


@pytest.mark.parametrize("case", DEGENERATE_CASES)
@pytest.mark.filterwarnings("error")
def test_degenerate_experiment_has_a_summary_without_nan(case):
    text = format_run_summary(make_results(DEGENERATE_CASES[case][0]))
    assert "Averages over" in text
    assert "nan" not in text
