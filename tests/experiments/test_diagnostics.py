"""Diagnostics from a method's return value to the results directory and the report's figures."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.experiments.analysis.tuning import select_tuned_settings
from ensemble_cli.experiments.store.diagnostics import read_diagnostics
from ensemble_cli.experiments.store.reader import load_results
from ensemble_cli.reports.figures.diagnostics import iter_diagnostic_plots
from ensemble_cli.reports.figures.selection import render_diagnostic_figures


def write_method(experiment, diagnostics, **fields):
    source = f"""
        import numpy as np

        def consensus(ensemble, k, member=0):
            return ensemble.labels[:, member], {diagnostics}
        """
    return experiment.write_method(source) | fields


def load_diagnostics(experiment):
    results = load_results(experiment.output_directory)
    return [read_diagnostics(results.directory, name) for name in results.diagnostics_names.values()]


def list_plots(results):
    return {plot.name: plot for plot in iter_diagnostic_plots(select_tuned_settings(results))}


def test_figures_show_the_values_that_the_method_returned(experiment):
    # Entry (i, j) depends on the first feature of i alone, so it identifies the row.
    similarity = "np.tile(ensemble.features[:, :1], ensemble.n_objects)"
    method = write_method(experiment, f"{{'objective': [np.inf, 3, 1.5], 'similarity': {similarity}}}")
    dataset = experiment.write_dataset()
    results = experiment.configure(datasets=[dataset], methods=[method, "eac"], scaling="none").run()

    convergence, matrices = render_diagnostic_figures(results)

    assert (convergence.name, matrices.name) == ("convergence_mine", "coassociation_blobs")
    curve = pd.read_csv(io.BytesIO(convergence.files["csv"]))
    np.testing.assert_equal(curve[["iteration", "value"]].to_numpy(), [[1, np.nan], [2, 3], [3, 1.5]])
    table = pd.read_csv(io.BytesIO(matrices.files["csv"]))
    assert table["matrix"].tolist() == ["coassociation"] * 60 + ["similarity"] * 60
    assert table["class"].tolist() == (table["row"] // 20).tolist() == 2 * np.repeat([0, 1, 2], 20).tolist()
    first_feature = pd.read_csv(experiment.directory / "blobs.csv")["x"]
    assert table["7"][60:].tolist() == pytest.approx(first_feature[table["row"][60:]].tolist(), rel=6e-3)
    assert b"/Subtype /Image" not in matrices.files["pdf"]


def test_only_a_bounded_sample_of_the_first_main_run_is_stored(experiment):
    method = write_method(
        experiment, "{'objective': np.arange(50_000), 'similarity': ensemble.coassociation()}"
    )
    ensemble = {"size": [4, 6], "random": [0.5]}
    experiment.configure(datasets=["iris"], methods=[method], ensemble=ensemble, rows=[50])

    (record,) = [record for record in experiment.collect_new_records() if "diagnostics" in record]

    assert record["repeat"] == 0
    assert list(load_results(experiment.output_directory).diagnostics_names) == [("iris", "mine", 6)]
    ((curve, sample),) = load_diagnostics(experiment)
    assert len(curve.values) == 1000
    assert curve.iterations[[0, -1]].tolist() == [1, 50_000]
    assert (curve.values == curve.iterations - 1).all()
    assert sorted(np.bincount(sample.classes)) == [33, 33, 34]
    np.testing.assert_array_equal(sample.similarity, sample.coassociation)


def test_diagnostics_follow_the_current_run(experiment):
    def run_method(diagnostics, **overrides):
        method = write_method(experiment, diagnostics)
        experiment.configure(datasets=["iris"], repeats=1, methods=[method], **overrides).run()
        return [curve.values.tolist() for curve, _ in load_diagnostics(experiment)]

    assert run_method("{'objective': [1]}") == [[1]]
    assert run_method("{'objective': [2]}") == [[2]]
    assert run_method("{}") == []
    assert run_method("1 / 0") == []
    assert run_method("{'objective': [1]}", metrics=["nmi", "ari"]) == [[1]]  # restored, then rescored


def test_damaged_or_deleted_files_leave_the_results_usable(experiment):
    results = experiment.configure(datasets=["iris"], methods=["lwea"]).run()
    assert list(list_plots(results)) == ["coassociation_iris"]
    (path,) = experiment.output_directory.glob("diagnostics/*")
    path.write_bytes(path.read_bytes()[:-50])
    assert list_plots(results) == {}
    shutil.rmtree(path.parent)
    assert list_plots(results) == {}
    assert experiment.collect_new_records() == []


def test_tuned_method_shows_the_setting_selected_for_each_dataset(experiment):
    method = write_method(experiment, "{'objective': [member]}", tune={"member": [0, 1, 2, 3]})
    results = select_tuned_settings(experiment.configure(methods=[method], repeats=1).run())
    expected = [(name, setting.setting["member"]) for name, setting in results.methods[0].selected.items()]
    assert [(row[2], row[-1]) for row in list_plots(results)["convergence_mine"].rows] == expected
    assert any(member for _, member in expected)


def test_method_with_another_ensemble_is_shown_beside_its_own_coassociation(experiment):
    methods = ["lwea", {"name": "weac", "ensemble": {"generators": ["subspace"]}}, "ecpcs-hc"]
    results = experiment.configure(datasets=["iris"], methods=methods, repeats=1).run()
    titles = [axes.get_title() for axes in list_plots(results)["coassociation_iris"].figure.axes[:-1]]
    assert titles == ["Input of LWEA", "LWEA", "ECPCS-HC", "Input of WEAC", "WEAC"]


def test_diagnostics_neither_add_to_the_time_of_a_run_nor_fail_it(experiment):
    # Excluding a negative time simulates a slow computation.
    method = experiment.write_method("""
        import numpy as np
        from ensemble_cli.experiments.timing import exclude_elapsed_time
        from ensemble_cli.methods.diagnostics import Diagnostics
        from ensemble_cli.methods.result import ConsensusResult

        def consensus(ensemble, k, case):
            def compute_curve():
                exclude_elapsed_time(-1e6)
                if case == "no_memory":
                    raise MemoryError
                return np.ones(2)

            if case == "slow_run":
                exclude_elapsed_time(-1e3)
            diagnostics = Diagnostics(compute_curve, is_expensive=True)
            return ConsensusResult(ensemble.labels[:, 0], diagnostics=diagnostics)
        """)
    methods = [method | {"case": ["slow_curve", "slow_run", "no_memory"]}]
    experiment.configure(datasets=["iris"], repeats=1, methods=methods, time_limit=5000)

    slow_curve, slow_run, no_memory = experiment.collect_new_records()

    assert "diagnostics" in slow_curve
    assert slow_curve["seconds"] < 1e6
    assert "diagnostics" not in slow_run
    assert no_memory["scores"] == slow_curve["scores"]
    assert "diagnostics_failed" in no_memory["flags"]
