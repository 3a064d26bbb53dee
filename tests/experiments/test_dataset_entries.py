"""The read options of a dataset entry, and the reader's advice about them as config keys."""

import pandas as pd
import pytest

from ensemble_cli.errors import InputError


def run_with_dataset(experiment, **entry):
    return experiment.configure(datasets=[entry], methods=["eac"], ensemble={"size": 2}).run()


def test_read_options_are_advised_as_keys_and_reach_the_reader(experiment):
    rows = "".join(f"{row % 7 + 1}.250;{row % 5};{row % 3 + 10};{'ab'[row % 2]}\n" for row in range(30))
    (experiment.directory / "t.csv").write_text("x;visit;site;class\n" + rows)
    with pytest.raises(InputError, match="`decimal: point` or `decimal: comma`"):
        run_with_dataset(experiment, path="t.csv")
    results = run_with_dataset(
        experiment, path="t.csv", decimal="point", ignore="visit", categorical=["site"]
    )
    assert results.datasets[0].n_features == 1 + 3
    assert results.config["datasets"][0]["ignore"] == ["visit"]


@pytest.mark.parametrize(("lines", "n_rows"), [(3, 19), ([3, "5-7"], 16), ("3,5-7", 16)])
def test_skip_lines_is_a_number_a_list_or_text(experiment, lines, n_rows):
    rows = "".join(f"{row % 7}.5,{row % 5}.5,{'ab'[row % 2]}\n" for row in range(20))
    (experiment.directory / "t.csv").write_text("x,z,класс\n" + rows, "cp1251")
    results = run_with_dataset(experiment, path="t.csv", label="класс", encoding="cp1251", skip_lines=lines)
    assert results.datasets[0].n_rows == n_rows


def test_invalid_lines_are_reported_with_their_key(experiment):
    experiment.write_dataset()
    with pytest.raises(InputError, match=r"line \d+: `skip_lines` must be line numbers from 1"):
        run_with_dataset(experiment, path="blobs.csv", skip_lines=[2, 0])


def test_a_path_may_be_a_directory_of_parquet_files(experiment):
    pytest.importorskip("pyarrow")
    experiment.write_dataset()
    pd.read_csv(experiment.directory / "blobs.csv").to_parquet(
        experiment.directory / "parts", partition_cols="class"
    )
    info = run_with_dataset(experiment, path="parts", label="class").datasets[0]
    assert (info.name, info.n_rows, info.n_features, info.n_classes) == ("parts", 60, 2, 3)


def test_arrays_are_rejected_in_yaml(experiment):
    with pytest.raises(InputError, match="`X` takes an array in Python"):
        run_with_dataset(experiment, name="mine", X=[[1], [2]], y=[0, 1])


def test_a_standalone_pool_accepts_read_options(experiment):
    (experiment.directory / "p.csv").write_text("0,1,2\n" + "0,0,0\n1,1,1\n2,2,2\n" * 3)
    with pytest.raises(InputError, match="`header: true` or `header: false`"):
        run_with_dataset(experiment, pool="p.csv", label="2")
    assert run_with_dataset(experiment, pool="p.csv", label="2", header=True).datasets[0].n_rows == 9


def test_gene_annotation_columns_are_advised_as_a_yaml_list(experiment):
    (experiment.directory / "g.csv").write_text("gene,Start,Length,a,b,c\nG1,10,5,1,2,3\nG2,20,7,4,5,9\n")
    with pytest.raises(InputError, match=r"`ignore: \[Start, Length\]`$"):
        run_with_dataset(experiment, path="g.csv", transpose=True)


def test_read_options_are_rejected_for_a_catalogue_dataset(experiment):
    with pytest.raises(InputError, match="`ignore` does not apply"):
        run_with_dataset(experiment, name="iris", ignore=["1"])
