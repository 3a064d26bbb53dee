"""Several files, the type options and `--bootstrap` on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_cli.output_names import BOOTSTRAP_FILES
from tests.clustering.tables import make_separated_blobs
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs()
FRAME = pd.DataFrame(POINTS.round(3), columns=list("abcd")).assign(id=[f"r{i}" for i in range(len(TRUTH))])


def test_several_files_with_type_options_are_clustered_and_predicted(ensemble):
    first = FRAME[["id", "a", "b", "c"]].assign(size=np.array(["S", "L", "M"])[TRUTH])
    first.loc[0, "a"] = -5000
    first.to_csv("first.csv", index=False)
    FRAME[:0:-1].to_csv("second.csv", index=False)
    options = "--missing-value first:a=-5000 --ordinal size=S,M,L --feature-type d=ordinal"
    result = ensemble(f"cluster first.csv second.csv {options} --k 3 --out out")
    assert "'second' lacks 1 of the" in result.stderr
    treatment = json.loads(Path("out/summary.json").read_text())["treatment"]
    assert (treatment["first:a"], treatment["d"]) == ("continuous, 1 missing", "ordinal")
    assert "ensemble cluster first.csv second.csv" in Path("out/report.html").read_text(encoding="utf-8")
    labels = pd.read_csv("out/labels.csv", index_col="id")["cluster"]
    assert is_same_partition(labels, TRUTH)
    ensemble("predict out second.csv first.csv --out p.csv")
    assert pd.read_csv("p.csv", index_col="id")["cluster"].to_dict() == labels.to_dict()
    assert "lack 'second'" in ensemble("predict out first.csv --out p.csv", status=2).stderr


def test_bootstrap_files_are_written_protected_and_removed_when_stale(ensemble):
    FRAME.to_csv("t.csv", index=False)
    ensemble("cluster t.csv --k-range 2 4 --no-report --bootstrap 2 --out out")
    assert sorted(path.name for path in Path("out").glob("bootstrap_*")) == sorted(BOOTSTRAP_FILES.values())
    ensemble("predict out t.csv --out out/bootstrap_k.csv", status=2)
    ensemble("cluster t.csv --k-range 2 4 --no-report --out out")
    assert not list(Path("out").glob("bootstrap_*"))
