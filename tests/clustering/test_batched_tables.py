"""Tables that are read in batches give the same files as in memory. The limits are lowered for the tests."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io import limits
from ensemble_cli.io.formats import parquet_batches
from ensemble_cli.numerics import memory
from ensemble_cli.numerics.batched_rows import BatchedRows
from ensemble_cli.numerics.rows import to_dense
from ensemble_cli.preprocessing import column_types
from ensemble_cli.preprocessing.multi_table import read_tables

pytest.importorskip("pyarrow")

N_ROWS = 150
GROUPS = np.arange(N_ROWS) % 3
POINTS = np.random.default_rng(0).normal(size=(N_ROWS, 4)) + 9 * np.eye(4)[GROUPS]


@pytest.fixture
def use_batches(monkeypatch, tmp_path):
    """A function that makes every later table too large to load, and its batches 37 rows long."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(column_types, "_MAX_UNSAMPLED_ROWS", 100)
    monkeypatch.setattr(column_types, "_N_SAMPLE_ROWS", 40)

    def lower_limits():
        monkeypatch.setattr(limits, "MAX_UNBATCHED_CELLS", 0)
        monkeypatch.setattr(limits, "MAX_ROWS", N_ROWS - 1)
        monkeypatch.setattr(limits, "_MAX_ROWS_PER_BATCH", 37)
        monkeypatch.setattr(parquet_batches, "_N_PROBE_ROWS", 20)

    return lower_limits


def build_mixed_frame():
    """Return columns of every type. Some show theirs only in the last rows."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(POINTS).add_prefix("x")
    frame.loc[140, "x0"] = np.nan
    return frame.assign(
        name=[f"=person {index}" for index in range(N_ROWS)],
        serial=np.arange(N_ROWS) + 1000,
        colour=np.r_[rng.choice(["red", "Red", "blue"], N_ROWS - 2), ["green", None]],
        kind=pd.Categorical(GROUPS * 10),
        size=pd.Categorical.from_codes(GROUPS, ["S", "M", "L"], ordered=True),
        answer=rng.choice(["Agree", "Disagree", "Strongly agree", "Don't know"], N_ROWS),
        price=[f"${value}" for value in rng.integers(1, 99, N_ROWS)],
        flag=pd.array([*(GROUPS[1:] > 0), None], "boolean"),
        visits=pd.array([*rng.integers(0, 50, N_ROWS - 1), None], "Int64"),
        late=np.arange(N_ROWS) // (N_ROWS - 1),
        constant=1.5,
        day=pd.date_range("2026-01-01", periods=N_ROWS),
        vector=[None] * 40 + list(POINTS[40:, :2].astype(np.float32)),
        truth=GROUPS,
        **{
            f"q{index}": np.where(rng.random(N_ROWS) < 0.1, 99, rng.integers(1, 6, N_ROWS))
            for index in range(3)
        },
    )


def write_mixed_file():
    build_mixed_frame().set_index("name").to_parquet("t.parquet", row_group_size=100)
    return "t.parquet"


def write_mixed_dataset():
    frame = build_mixed_frame().assign(
        site=np.where(GROUPS, "a b", None), year=2020 + np.arange(N_ROWS) // 80
    )
    frame.to_parquet("parts", partition_cols=["site", "year"])
    return "parts"


def write_parts_of_different_types():
    Path("parts").mkdir()
    frame = pd.DataFrame(POINTS).add_prefix("x")
    frame[:1].round().astype(int).to_parquet("parts/1.parquet")
    frame[:0].to_parquet("parts/2.parquet")
    frame[1:].iloc[:, ::-1].to_parquet("parts/10.parquet")
    return "parts"


def write_range_index():
    pd.DataFrame(POINTS, pd.RangeIndex(5, 5 + 2 * N_ROWS, 2, name="n")).to_parquet("t.parquet")
    return "t.parquet"


def write_unnamed_multi_index():
    pd.DataFrame(POINTS, [GROUPS, np.arange(N_ROWS)]).to_parquet("t.parquet")
    return "t.parquet"


def write_vectors_as_string_views():
    import pyarrow.parquet

    texts = pyarrow.array(map(str, POINTS.tolist()), pyarrow.string_view())
    pyarrow.parquet.write_table(pyarrow.table({"v": texts}), "t.parquet")
    return "t.parquet"


def write_npy():
    np.save("t.npy", POINTS.astype(np.float32))
    return "t.npy"


def write_fortran_integers():
    np.save("t.npy", np.asfortranarray(np.c_[np.arange(N_ROWS), POINTS * 9].astype(">i2")))
    return "t.npy"


def write_mostly_zeros():
    np.save("t.npy", np.c_[POINTS * (POINTS > 5), np.eye(N_ROWS, 40)])
    return "t.npy"


def write_h5ad(matrix=POINTS):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"truth": pd.Categorical(GROUPS), "age": POINTS[:, 0]}).rename(index="cell{}".format)
    anndata.AnnData(matrix, obs).write_h5ad("t.h5ad")
    return "t.h5ad"


def write_sparse_h5ad():
    rates = np.where(np.arange(60) % 3 == GROUPS[:, None], 1.5, 0.05)
    return write_h5ad(sparse.csr_matrix(np.random.default_rng(0).poisson(rates).astype(np.float32)))


@pytest.mark.parametrize(
    ("write_table", "options"),
    [
        (write_mixed_file, {}),
        pytest.param(
            write_mixed_file,
            {"label": "truth", "describe": ["price", "kind"], "categorical": ["visits"]},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            write_mixed_dataset,
            {"ids": ["name"], "ignore": ["vector"], "missing_values": ["blue", "late=1"]},
            marks=pytest.mark.slow,
        ),
        (write_parts_of_different_types, {}),
        (write_range_index, {}),
        (write_unnamed_multi_index, {}),
        (write_vectors_as_string_views, {}),
        (write_fortran_integers, {}),
        (write_h5ad, {"label": "truth", "feature": ["age"], "describe": ["2"]}),
        (write_sparse_h5ad, {"missing_values": ["5"], "categorical": ["7"]}),
    ],
)
def test_types_notes_and_features_equal_those_in_memory(use_batches, write_table, options):
    paths = [Path(write_table())]
    expected = read_tables(paths, allow_batches=True, **options)
    use_batches()
    actual = read_tables(paths, allow_batches=True, **options)
    assert isinstance(actual.features, BatchedRows)
    assert not isinstance(expected.features, BatchedRows)
    assert (actual.treatment, actual.notes, actual.encoder) == (
        expected.treatment,
        expected.notes,
        expected.encoder,
    )
    np.testing.assert_equal(actual.summary, expected.summary)
    np.testing.assert_array_equal(actual.ground_truth, expected.ground_truth)
    np.testing.assert_array_equal(
        to_dense(actual.features[[149, 0, 38]]), to_dense(expected.features[[149, 0, 38]])
    )
    np.testing.assert_array_equal(
        to_dense(next(actual.features.iter_blocks(N_ROWS))), to_dense(expected.features)
    )
    if expected.ids is not None:
        pd.testing.assert_frame_equal(pd.concat(actual.ids.iter_frames(), ignore_index=True), expected.ids)
    if expected.described_columns is not None:
        pd.testing.assert_frame_equal(actual.described_columns, expected.described_columns)


@pytest.mark.parametrize(
    ("write_table", "options"),
    [
        (write_npy, "--no-report"),
        (write_sparse_h5ad, "--id-column obs_names --label-column truth"),
        pytest.param(write_mixed_dataset, "--id-column name --describe price", marks=pytest.mark.slow),
        pytest.param(write_mostly_zeros, "--bootstrap 3", marks=pytest.mark.slow),
    ],
)
def test_cluster_and_predict_write_the_same_files_as_in_memory(use_batches, ensemble, write_table, options):
    path = write_table()

    def run_commands():
        ensemble(f"cluster {path} --out out --k-range 2 4 {options}")
        ensemble(f"predict out {path} --out out/predicted.csv")
        files = {each.name: each.read_bytes() for each in Path("out").iterdir()}
        shutil.rmtree("out")
        return files

    expected = run_commands()
    use_batches()
    actual = run_commands()
    assert expected["predicted.csv"].count(b"\n") == N_ROWS + 1
    assert [name for name in expected if actual[name] != expected[name]] == []


def test_an_error_in_a_late_batch_names_its_row_and_leaves_no_output(use_batches, ensemble):
    ensemble(f"cluster {write_npy()} --k 3 --no-report --out out")
    values = POINTS.copy()
    values[120, 2] = np.inf
    np.save("t.npy", values)
    use_batches()
    for command in "cluster t.npy --out new", "predict out t.npy --out new/labels.csv":
        assert "t.npy: row 121, column 'column 3' is infinite" in ensemble(command, status=2).stderr
        assert not Path("new").exists()


@pytest.mark.parametrize(
    ("write_table", "message"),
    [
        (lambda: write_h5ad(np.r_[POINTS[1:], [[0, 0, np.inf, 0]]]), "row 150, column 3 is inf"),
        (
            lambda: pd.DataFrame({"v": [*POINTS[1:], [1.5]]}).to_parquet("t.pq") or "t.pq",
            "row 150, column 'v' is not",
        ),
        (lambda: Path("t.npy").write_bytes(Path(write_npy()).read_bytes()[:-9]) and "t.npy", "corrupt"),
    ],
)
def test_invalid_values_and_truncated_files_raise(use_batches, write_table, message):
    use_batches()
    with pytest.raises(InputError, match=message):
        read_tables([Path(write_table())], allow_batches=True)


def test_a_file_that_changes_between_passes_raises(use_batches):
    use_batches()
    features = read_tables([Path(write_npy())], allow_batches=True).features
    np.save("t.npy", POINTS)
    with pytest.raises(InputError, match="changed while it was being read"):
        features[[7]]


@pytest.mark.parametrize("options", ["--method kmeans --k 3", "--scaling zscore", "--transpose"])
def test_options_that_need_the_whole_table_keep_its_limits(use_batches, ensemble, options):
    use_batches()
    np.save("t.npy", POINTS.T if "transpose" in options else POINTS)
    assert "the limit is 149" in ensemble(f"cluster t.npy --out out {options}", status=2).stderr


@pytest.mark.parametrize(
    ("shape", "n_stored", "expected"),
    [
        ((100_000, 384), None, None),
        ((300_000, 768), None, 5208),
        ((3000, 50_000), None, None),
        ((100_000, 30_000), 10**8, 4000),
        ((11_000_000, 2), None, 131_072),
    ],
)
def test_a_table_is_batched_if_it_is_large_unless_it_is_very_wide_and_can_be_loaded(
    shape, n_stored, expected
):
    assert limits.select_batch_size(shape, 10**9, n_stored, has_new_rows=True) == expected


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((100_000_001, 2), "100,000,001 rows, and the limit is 100,000,000"),
        ((60_000, 4097), "4,097 columns with over 200,000,000 cells, and the limit is 4,096"),
        ((50_000_000, 2), "GB of memory for the labels of its 50,000,000 rows"),
    ],
)
def test_a_table_beyond_the_limits_is_rejected_from_its_header(tmp_path, monkeypatch, shape, message):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**9)
    with (tmp_path / "t.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        read_tables([tmp_path / "t.npy"], allow_batches=True)
