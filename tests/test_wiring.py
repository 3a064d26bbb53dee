"""Links between parts, which the tests of each part would not miss if they were cut."""

import numpy as np
from click.testing import CliRunner

from ensemble_cli.citations import format_bibtex
from ensemble_cli.cli.main import main
from ensemble_cli.experiments.analysis.score_matrix import ScoreMatrix
from tests.experiments.fixtures import ExperimentFixture
from tests.partitions import is_same_partition, make_ensemble
from tests.reports.synthetic_results import make_results


def test_a_subspace_member_sees_only_half_of_the_columns():
    corners = np.repeat([[0, 0], [0, 1], [9, 0], [9, 1]], 5, axis=0)
    members = make_ensemble(corners, size=12, cluster_range=(2, 2), generators=["subspace"]).labels.T
    # With both columns in view, k-means would always split along the wide one.
    assert {tuple(is_same_partition(member, column) for column in corners.T) for member in members} == {
        (True, False),
        (False, True),
    }


def test_each_repeat_gives_a_method_its_own_seed(tmp_path):
    experiment = ExperimentFixture(tmp_path)
    random_method = experiment.write_method("""
        import numpy as np

        def consensus(ensemble, k, *, seed):
            return np.random.default_rng(seed).integers(k, size=ensemble.n_objects)
        """)
    experiment.configure(datasets=["iris"], methods=[random_method], repeats=3).run()
    assert len({nmi for (nmi,) in experiment.load_scores().values()}) == 3


def test_no_pair_is_significantly_different_unless_friedmans_test_rejects():
    # `a` always beats `b`, but the others swap ends, so all mean ranks lie between 3 and 4.
    orders = ["cdabef", "feabdc"] * 6
    scores = {
        f"set{number}": {method: [0.9 - 0.1 * order.index(method)] for method in "abcdef"}
        for number, order in enumerate(orders)
    }
    ranking = ScoreMatrix(make_results(scores, test="wilcoxon"), "nmi", 10).ranking
    assert ranking.holm_p[1] < 0.05
    assert not ranking.friedman.is_significant(0.05)
    assert not ranking.outcomes.any()


def test_a_run_cites_its_built_in_methods_and_its_catalogue_datasets(tmp_path):
    experiment = ExperimentFixture(tmp_path)
    (tmp_path / "wine.csv").write_text("x,class\n" + "".join(f"{row / 7},{row // 6}\n" for row in range(12)))
    datasets = ["iris", {"name": "wine", "path": "wine.csv", "label": "class"}]
    experiment.configure(datasets=datasets, methods=["lwea"], repeats=1)
    assert (
        CliRunner()
        .invoke(main, ["run", str(experiment.config_path), "--out", str(tmp_path / "out")])
        .exit_code
        == 0
    )
    bibliography = (tmp_path / "out" / "tables" / "references.bib").read_text(encoding="utf-8")
    assert bibliography == format_bibtex(["lwea"], ["iris"])
    assert "10.1109/TCYB.2017.2702343" in bibliography
