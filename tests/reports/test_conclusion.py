"""The conclusion with which an experiment's report opens."""

from dataclasses import replace

import pytest

from ensemble_cli.experiments.analysis.published import compare_with_papers
from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from ensemble_cli.experiments.analysis.tuning import TuningRule
from ensemble_cli.experiments.analysis.view import create_view
from ensemble_cli.experiments.store.results import MetricInfo
from ensemble_cli.reports.pages.conclusion import build_findings
from tests.reports.synthetic_results import DEGENERATE_CASES, SMALL_SCORES, make_results
from tests.reports.test_tuning import GRID_SCORES


def list_findings(results, **options):
    view = create_view(results, **options)
    return build_findings(view, [ScoreMatrix(view, view.metrics[0])], compare_with_papers(view))


def make_equal_rows(n_datasets, **scores):
    return {str(index): {name: [score] for name, score in scores.items()} for index in range(n_datasets)}


# With three methods the standard error of a rank difference is √(2 / N). A difference of 1 gives z = 1.73 at
# N = 6, and z = 3.16 at N = 20. Holm's test needs 1.96, and Nemenyi's 2.34.
@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (make_equal_rows(4, a=0.9, b=0.8), "a leads, but not significantly."),
        (make_equal_rows(6, a=0.9, b=0.8, c=0.1), "a leads, but not significantly over b."),
        (make_equal_rows(6, a=0.1, b=0.8, c=0.9), "c leads, but not significantly over b."),
        (make_equal_rows(6, a=0.8, b=0.1, c=0.9), "c leads, but not significantly over a."),
        (
            make_equal_rows(20, a=0.9, b=0.8, c=0.1),
            "a leads, and is significantly better than every other method.",
        ),
        (
            make_equal_rows(20, a=0.1, b=0.8, c=0.9),
            "c leads, and is significantly better than every other method.",
        ),
        (make_equal_rows(2, a=0.5, base=0.9), "Only a has scores."),
        (make_equal_rows(1, a=0.5, b=0.9), "b leads, but is not tested against every other method."),
        (SMALL_SCORES, "ours and alike share the lead."),
        ({"iris": SMALL_SCORES["iris"]}, "ours leads, but not significantly over alike."),
        ({"wine": SMALL_SCORES["wine"]}, "alike leads, but is not tested against every other method."),
    ],
)
def test_headline_names_the_leader_and_its_significance(scores, expected):
    assert list_findings(make_results(scores))[0].headline == expected


@pytest.mark.parametrize("n_datasets", [1, 3])
def test_lowest_score_leads_if_lower_is_better(n_datasets):
    results = make_results(make_equal_rows(n_datasets, a=0.9, b=0.1), metrics=["vi"])
    results = replace(results, custom_metrics={"vi": MetricInfo("m.py:vi", lower_is_better=True)})
    assert list_findings(results)[0].headline.startswith("b leads")


def test_best_average_is_named_if_it_is_not_the_leaders():
    scores = make_equal_rows(2, a=0.5, b=0.4) | {"outlier": {"a": [0.1], "b": [1.0]}}
    finding = list_findings(make_results(scores))[0]
    assert finding.headline.startswith("a leads")
    assert "b has the best average, 0.600." in finding.details


@pytest.mark.parametrize("case", DEGENERATE_CASES)
@pytest.mark.filterwarnings("error")
def test_degenerate_experiment_claims_no_significance(case):
    text = " ".join(list_findings(make_results(DEGENERATE_CASES[case][0]))[0])
    assert "nan" not in text
    assert "and is significantly better" not in text


def test_columns_that_used_the_labels_are_named():
    results = make_results(GRID_SCORES)
    results.methods[-1].per_dataset["d"] = {"theta": 1}
    _, cross_validated = list_findings(results)
    assert cross_validated.headline.startswith("No column")
    assert "(leave-one-dataset-out, by NMI): t." in cross_validated.details
    assert "selected with its labels, to: baseline." in cross_validated.details
    _, oracle = list_findings(results, tuning=TuningRule.SAME_DATASET)
    assert oracle.headline == "Tuned on the labels that score them: t‡."


# FREC's Table 6 has 0.389 on Heart and 0.234 on Cleveland. The s.d. of each cell below is 0.01.
@pytest.mark.parametrize(
    ("heart", "cleveland", "repeats", "expected"),
    [
        (0.389, 0.234, 50, "The compared cells reproduce."),
        (0.389, 0.249, 50, "It reproduces in part."),
        (0.2, 0.1, 50, "It does not reproduce."),
        (0.389, 0.234, 2, "Too few repeats to say whether it reproduces."),
    ],
)
def test_verdict_on_the_paper_follows_the_published_cells(heart, cleveland, repeats, expected):
    means = {"heart": heart, "cleveland": cleveland}
    scores = {name: {"frec": [mean - 0.01, mean + 0.01] * (repeats // 2)} for name, mean in means.items()}
    finding = list_findings(make_results(scores, sizes=[100]))[-1]
    assert (finding.topic, finding.headline) == ("FREC's Table 6", expected)
    assert "here and 0.311 in the paper" in finding.details


def test_headline_says_when_the_papers_best_method_is_not_ours():
    scores = {"heart": {"frec": [0.379, 0.399] * 25, "lwea": [0.49, 0.51] * 25}}
    headline = list_findings(make_results(scores, sizes=[100]))[-1].headline
    assert headline.endswith("The paper's best method, FREC, is not the best here.")


def test_best_method_is_chosen_on_the_datasets_that_all_methods_have():
    # The paper lacks FSCEOGA1 on Vehicle, where all score low. WEAC is better on both datasets.
    scores = {
        "iris": {"weac": [0.79, 0.81] * 10, "fsceoga1": [0.69, 0.71] * 10},
        "vehicle": {"weac": [0.19, 0.21] * 10, "fsceoga1": [0.09, 0.11] * 10},
    }
    protocol = {"size": [10], "generators": ["fcm", "kmeans"], "clusters": [2, "sqrt_n"]}
    results = make_results(scores, metrics=["nmi_geometric"], scaling="none", ensemble=protocol)
    assert "WEAC has the best average here" in list_findings(results)[-1].details
