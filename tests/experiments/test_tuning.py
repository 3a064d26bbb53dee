"""`tune`, `per_dataset` and a method's `ensemble`, each against an equivalent plain config."""

from collections import Counter

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.experiments.config.settings import read_config
from tests.experiments.fixtures import extract_scores

TUNED_METHOD = {"name": "lwea", "tune": {"theta": [0.05, 2], "linkage": ["single", "average"]}}


def get_nmi_scores(results, method, dataset="iris"):
    runs = results.runs
    return list(runs[(runs.method == method) & (runs.dataset == dataset)].nmi)


def test_each_tuned_setting_is_stored_and_equals_the_run_with_those_values(experiment):
    results = experiment.configure(methods=[TUNED_METHOD, "eac"]).run()
    assert [(method.tuned_label, *method.setting.values()) for method in results.methods] == [
        *[("lwea", theta, linkage) for theta in (0.05, 2) for linkage in ("single", "average")],
        (None,),
    ]
    assert results.reference == "lwea"
    tuned_scores = get_nmi_scores(results, "lwea[theta=2, linkage=single]")
    assert (
        experiment.configure(
            methods=[{"name": "lwea", "theta": 2.0, "linkage": "single"}]
        ).collect_new_records()
        == []
    )
    assert get_nmi_scores(experiment.run(out=experiment.directory / "plain"), "lwea") == tuned_scores


def test_a_tuned_method_is_labelled_apart_from_its_default_and_selected_as_a_whole(experiment):
    experiment.configure(methods=["lwea", TUNED_METHOD], repeats=1, datasets=["iris"])
    assert [method.tuned_label for method in experiment.run(methods=["lwea(tuned)"]).methods] == [
        "lwea(tuned)"
    ] * 4


def test_per_dataset_overrides_apply_to_and_invalidate_only_their_dataset(experiment):
    method = experiment.write_method("def consensus(ensemble, k, member): return ensemble.labels[:, member]")
    variants = experiment.configure(methods=[method | {"member": [0, 1]}]).run(
        out=experiment.directory / "each"
    )
    per_dataset = {"iris": {"member": 0}, "wine": {"member": 1}}
    results = experiment.configure(methods=[method | {"per_dataset": per_dataset}]).run()
    assert get_nmi_scores(results, "mine") == get_nmi_scores(variants, "mine(member=0)")
    assert get_nmi_scores(results, "mine", "wine") == get_nmi_scores(variants, "mine(member=1)", "wine")
    assert results.methods[0].per_dataset == per_dataset
    experiment.configure(methods=[method | {"member": 0, "per_dataset": {"wine": {"member": 2}}}])
    assert Counter(record["dataset"] for record in experiment.collect_new_records()) == {"wine": 3}


def test_ensemble_overrides_give_the_scores_of_a_config_with_that_ensemble(experiment):
    overrides = {"generators": ["fcm"], "clusters": "k"}
    methods = ["eac", {"name": "eac", "label": "other", "ensemble": overrides | {"scaling": "none"}}]
    combined = experiment.configure(methods=methods).run()
    shared = experiment.configure(methods=["eac"]).run(out=experiment.directory / "shared")
    separate_experiment = experiment.configure(
        methods=["eac"], ensemble={"size": 6, **overrides}, scaling="none"
    )
    assert get_nmi_scores(combined, "other", "wine") == get_nmi_scores(
        separate_experiment.run(out=experiment.directory / "apart"), "eac", "wine"
    )
    assert extract_scores(shared).items() < extract_scores(combined).items()
    assert get_nmi_scores(combined, "other", "wine") != get_nmi_scores(combined, "eac", "wine")


def test_to_dict_round_trips_with_tuning_overrides_and_sweeps():
    methods = [
        TUNED_METHOD,
        {"name": "lwgp", "per_dataset": {"iris": {"theta": 1}}, "ensemble": {"clusters": "k"}},
    ]
    config = {"datasets": ["iris"], "methods": methods, "rows": [50], "ensemble": {"random": [0.5]}}
    resolved = read_config(config | {"headings": {"lwea": "$L$"}}).to_dict()
    assert resolved["headings"] == {"lwea": "$L$"}
    assert resolved["methods"][0]["tune"] == TUNED_METHOD["tune"]
    assert read_config(resolved).to_dict() == resolved


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "tune:\n      theta:\n        - 1\n        - -1\n      linkage: [single, average]",
            "line 7: .*got -1",
        ),
        ("tune:\n      thetta: [1, 2]", "line 5: .*Did you mean 'theta'"),
        ("tune: [1, 2]", "line 4: `tune` must be a mapping"),
        ("tune: {theta: []}", "at least one"),
        ("tune: {theta: 0.1-0.9}", "needs a list of values"),
        ("tune: {theta: [1, 1.0]}", "listed twice"),
        ("tune: {theta: [1, 2]}\n    theta: 1", "line 5: `theta` is both given and tuned"),
        ("tune: {theta: [1, 2]}\n    per_dataset: {iris: {theta: 3}}", "both tuned and given for iris"),
        ("tuen: {theta: [1, 2]}", "Did you mean 'tune'"),
        ("per_dataset: {irys: {theta: 1}}", "Did you mean 'iris'"),
        ("per_dataset:\n      iris:\n        theta: none", "line 6: .*theta"),
        ("per_dataset: {iris: 3}", "must be a mapping"),
        ("ensemble: {size: 3}", "no key 'size'"),
    ],
)
def test_an_invalid_grid_or_override_is_one_problem_at_its_line(experiment, lines, message):
    experiment.write_file("study.yaml", f"datasets: [iris]\nmethods:\n  - name: lwea\n    {lines}\n")
    with pytest.raises(InputError, match=rf"(?s)has 1 problem;.*{message}"):
        experiment.run()
