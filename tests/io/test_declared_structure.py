"""What ARFF, MAT, NumPy, Matrix Market, AnnData and Parquet files declare about their content."""

import gzip
import pickle
import shutil
import struct
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat

from ensemble_cli.datasets.reader import read_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.io.options import FittedSchema
from ensemble_cli.io.reader import read_raw_table
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.new_rows import read_new_rows
from ensemble_cli.preprocessing.table import convert_table, read_table

X = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 7], [3, 0.5, 0]])
CLASSES = np.array([[1], [1], [2], [2]])
LARGE_IDS = [2**60 + 1, None, 2**60 + 2, 2**60 + 3]
LARGE_ID_TEXTS = ["1152921504606846977", "", "1152921504606846978", "1152921504606846979"]


def format_arff(declaration, values):
    """Return a file whose attribute `v` has this declaration and these values, before a numeric one."""
    rows = "".join(f"{value},{index * index + 0.5}\n" for index, value in enumerate(values))
    return f"@relation r\n@attribute v {declaration}\n@attribute x numeric\n@data\n{rows}"


def to_dense(features):
    return sparse.csr_array(features).toarray()


@pytest.mark.parametrize(
    ("declaration", "values"),
    [
        ('date "yyyyMM"', ["200001", "200102", "?"]),
        ("DATE yyyy % a comment", ["1990", "1991", "1990"]),
        ("date 'dd MMM yy HH:mm'", ["'01 Jan 20 10:00'", "'02 Jan 20 10:00'", "'01 Jan 20 10:00'"]),
        ("date", ["2020-01-02T03:04:05", "2020-01-03T03:04:05", "?"]),
        ('date "yyyy-MM HH:MM w"', ["1", "2", "1"]),
    ],
)
def test_arff_date_is_not_a_feature_and_keeps_its_text_as_an_id(write_file, declaration, values):
    file = write_file(format_arff(declaration, values), "t.arff")
    assert read_table(file).excluded_columns == {"v": ColumnType.DATETIME}
    assert read_table(file, ids=["v"]).ids["v"].tolist() == [value.strip("'?") for value in values]


@pytest.mark.parametrize(
    "values",
    [
        ["1", "01", "1.0"],
        ["'?'", "yes", "no"],
        ["''", "yes", "no"],
        ["None", "missing", "NA"],
        ["1", "2", "None"],
        [r"'a\tb'", "atb", "'a b'"],
        ["'a  b'", "'a b'", "'a,}b'"],
    ],
)
def test_arff_nominal_values_stay_distinct_from_each_other_and_from_missing(write_file, values):
    declaration = f"{{{', '.join(values)}}} % {{a comment}}"
    file = write_file(format_arff(declaration, [*values, "?", *values]), "t.arff")
    table = read_table(file)
    indicators = table.features[:4, :-1]
    assert_array_equal(indicators[:3] @ indicators[:3].T, np.eye(3))
    assert np.isnan(indicators[3]).all()
    new_rows = read_new_rows(write_file(format_arff(declaration, values[1:2]), "new.arff"), table.encoder)
    assert new_rows.features[0, :-1].tolist() == indicators[1].tolist()
    file = write_file(format_arff(declaration, values * 2), "t.arff")
    assert read_table(file, label="v").ground_truth.tolist() == [0, 1, 2] * 2


def test_arff_rows_are_data_unless_they_are_skipped(write_file):
    file = write_file(format_arff("{a,b,Total}", ["a", "b", "a", "Total"]), "t.arff")
    assert read_table(file).features[:, -1].tolist() == [0.5, 1.5, 4.5, 9.5]
    assert read_table(file, skip_lines="6").features[:, -1].tolist() == [0.5, 4.5, 9.5]


def test_arff_is_transposed_like_delimited_text(write_file):
    file = write_file(
        format_arff("string", ["g1", "g2"]).replace("@data", "@attribute y real\n@data"), "t.arff"
    )
    file.write_text(file.read_text().replace(".5\n", ".5,9\n"))
    assert read_table(file, transpose=True, ids=["v"]).features.tolist() == [[0.5, 1.5], [9, 9]]


def test_arff_reports_the_line_of_an_invalid_number_and_names_relational_attributes(write_file):
    with pytest.raises(InputError, match="line 7, column 'v': 'oops'"):
        read_table(write_file(format_arff("real", [1.5, 2.5, "oops", 4.5]), "t.arff"))
    with pytest.raises(InputError, match="'v' is relational"):
        read_table(write_file(format_arff("relational", [1]), "t.arff"))


def make_cell_array(*entries):
    cells = np.empty((1, len(entries)), dtype=object)
    for index, entry in enumerate(entries):
        cells[0, index] = entry
    return cells


def encode_mat_object(name):
    """Return a variable of the class `string`, as MATLAB appends it to a file of version 5 to 7."""

    def encode_element(data_type, data):
        return struct.pack("<II", data_type, len(data)) + data + bytes(-len(data) % 8)

    int8, int32, uint32, matrix, uint32_class, opaque_class = 1, 5, 6, 14, 13, 17
    metadata = encode_element(uint32, struct.pack("<II", uint32_class, 0))
    metadata += encode_element(int32, struct.pack("<ii", 1, 1)) + encode_element(int8, b"")
    metadata += encode_element(uint32, bytes(4))
    content = encode_element(uint32, struct.pack("<II", opaque_class, 0))
    content += b"".join(encode_element(int8, text) for text in (name.encode(), b"MCOS", b"string"))
    return encode_element(matrix, content + encode_element(matrix, metadata))


OTHER_VARIABLES = {
    "files": np.array([(f"f{index}", index) for index in range(4)], [("name", "O"), ("size", "O")]),
    "options": {"k": 3, "weights": X},
    "images": make_cell_array(*[np.eye(2)] * 4),
    "volume": np.ones((4, 2, 2)),
    "spectrum": np.arange(4) * 1j,
    "empty": np.empty((0, 0)),
    "features": make_cell_array("height", "width", "depth"),
    "classes": make_cell_array("a", "b", "c"),
    "data": "a description",
}


@pytest.mark.parametrize("matrix_name", ["fea", "measurements"])
@pytest.mark.parametrize("other_name", OTHER_VARIABLES)
def test_mat_matrix_is_read_beside_any_other_variable(tmp_path, matrix_name, other_name):
    savemat(file := tmp_path / "t.mat", {other_name: OTHER_VARIABLES[other_name], matrix_name: X})
    table = read_table(file)
    assert np.array_equal(table.features, X)
    assert not table.excluded_columns


def test_mat_ground_truth_is_the_variable_with_a_label_per_row(tmp_path):
    savemat(file := tmp_path / "t.mat", OTHER_VARIABLES | {"fea": X.T, "gnd": CLASSES}, do_compression=True)
    file.write_bytes(file.read_bytes() + encode_mat_object("title"))
    dataset = read_dataset("t", file)
    assert (dataset.features.tolist(), dataset.ground_truth.tolist()) == (X.tolist(), [0, 0, 1, 1])


def test_unusable_ground_truth_stops_a_benchmark_but_not_clustering(tmp_path):
    savemat(short_file := tmp_path / "short.mat", {"fea": X, "gnd": [1, 1]})
    savemat(object_file := tmp_path / "object.mat", {"fea": X})
    object_file.write_bytes(object_file.read_bytes() + encode_mat_object("gnd"))
    for file, cause in (short_file, r"shape \(1, 2\)"), (object_file, "an object"):
        assert np.array_equal(read_table(file).features, X)
        with pytest.raises(InputError, match=f"'gnd' cannot be the ground truth.*{cause}"):
            read_dataset("t", file)


def test_features_in_a_struct_are_not_replaced_by_another_matrix(tmp_path):
    savemat(file := tmp_path / "t.mat", {"data": {"X": X}, "colours": np.eye(3)})
    with pytest.raises(InputError, match=r"'data' \(a struct\), 'colours'.*`sheet`"):
        read_table(file)


def test_mat_version_4_is_read(tmp_path):
    savemat(file := tmp_path / "t.mat", {"fea": X, "gnd": CLASSES}, format="4")
    assert np.array_equal(read_dataset("t", file).features, X)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": make_cell_array(X, X[:, :2] + 1), "Y": CLASSES},
        {"X": make_cell_array(X, sparse.csc_array(X[:, :2] + 1)).T},
        {"X": make_cell_array(X.T, X.T[:2] + 1)},
        {"X": make_cell_array(X.T, X.T[:2] + 1), "truelabel": make_cell_array(CLASSES, CLASSES)},
    ],
)
def test_views_are_read_side_by_side_and_sheet_selects_one(tmp_path, variables):
    savemat(file := tmp_path / "t.mat", variables)
    table = read_table(file)
    assert np.array_equal(to_dense(table.features), np.hstack([X, X[:, :2] + 1]))
    assert "2 views in 'X' side by side" in str(table.notes[0])
    assert np.array_equal(to_dense(read_table(file, sheet="X{2}").features), X[:, :2] + 1)
    if len(variables) > 1:
        assert read_dataset("t", file).ground_truth.tolist() == [0, 0, 1, 1]


def test_views_of_different_samples_require_sheet(tmp_path):
    savemat(file := tmp_path / "t.mat", {"X": make_cell_array(X, np.eye(5))})
    with pytest.raises(InputError, match=r"different rows.*`sheet='X\{1\}'`"):
        read_table(file)
    assert np.array_equal(read_table(file, sheet="X{1}").features, X)


def test_mat_version_7_3_has_views_beside_other_variables(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(file := tmp_path / "t.mat", "w", userblock_size=512) as root:
        root.update({"#refs#/a": X.T, "#refs#/b": X.T[:2], "options/k": [[3.0]], "title": [[1, 2, 3, 4]]})
        root["title"].attrs["MATLAB_object_decode"] = 3
        root["X"] = np.array([[root[f"#refs#/{name}"].ref] for name in "ab"], h5py.ref_dtype)
    file.write_bytes(b"MATLAB 7.3" + file.read_bytes()[10:])
    table = read_table(file)
    assert (table.features.tolist(), table.excluded_columns) == (np.hstack([X, X[:, :2]]).tolist(), {})


@pytest.mark.skipif(not shutil.which("octave"), reason="needs Octave")
def test_octave_formats_are_named_with_the_option_that_works(tmp_path):
    pytest.importorskip("h5py")
    formats = {"text": "text", "zip": "text", "binary": "binary", "hdf5": "HDF5"}
    saves = "".join(f"save -{option} {option}.mat fea;" for option in [*formats, "v7"])
    subprocess.run(
        ["octave", "--no-init-file", "--eval", f"fea = magic(3);{saves}"], cwd=tmp_path, check=True
    )
    for option, name in formats.items():
        with pytest.raises(InputError, match=f"Octave's {name} format.*save -v7"):
            read_table(tmp_path / f"{option}.mat")
    assert read_table(tmp_path / "v7.mat").features[0].tolist() == [8, 1, 6]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.mat", "# Created by Octave 10.3.0\n# name: fea\n", "Octave's text format.*-v7"),
        ("t.mat", " 1.0e+00 2.0e+00\n 3.0e+00 4.0e+00\n", "it is text"),
        ("t.h5ad", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("t.npy", pickle.dumps(X), "pickle"),
        ("t.parquet", b"ARROW1\0\0", "Feather"),
    ],
)
def test_intact_file_of_another_format_is_not_called_corrupt(write_file, name, content, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read_table(write_file(content, name))
    assert "corrupt" not in str(raised.value).partition(name)[2]


def test_truncated_file_is_called_corrupt(tmp_path):
    savemat(tmp_path / "t.mat", {"fea": X})
    np.save(tmp_path / "t.npy", X)
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:-20])
        with pytest.raises(InputError, match="it is corrupt"):
            read_table(file)


def test_pickled_arrays_are_skipped_and_never_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=X, metadata={"source": "survey"})
    assert np.array_equal(read_table(tmp_path / "t.npz").features, X)
    np.save(tmp_path / "t.npy", X.astype(object))
    with pytest.raises(InputError, match="pickled objects"):
        read_table(tmp_path / "t.npy")


def write_cell_ranger(directory, matrix=X.T, types=None, prefix="", suffixes=(".gz", ".gz")):
    """Write a matrix of 3 features and 4 cells. `suffixes` are those of the matrix and of the other files."""
    directory.mkdir(parents=True, exist_ok=True)
    mmwrite(plain_path := directory / "plain.mtx", sparse.coo_array(matrix))
    types = types or ["Gene Expression"] * 3
    contents = {
        f"matrix.mtx{suffixes[0]}": plain_path.read_text(),
        f"barcodes.tsv{suffixes[1]}": "c1\nc2\nc3\nc4\n",
        f"features.tsv{suffixes[1]}": "".join(f"E{n}\tG{n}\t{name}\n" for n, name in enumerate(types, 1)),
    }
    plain_path.unlink()
    for name, text in contents.items():
        data = text.encode()
        (directory / f"{prefix}{name}").write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return directory


@pytest.mark.parametrize(
    "layout",
    [{}, {"suffixes": ("", ".gz")}, {"suffixes": (".gz", "")}, {"prefix": "GSM1_"}, {"matrix": X}],
)
def test_cell_ranger_directory_has_one_row_per_cell(tmp_path, layout):
    write_cell_ranger(tmp_path, **layout)
    for path in tmp_path, *tmp_path.glob("*matrix*"):
        table = read_table(path)
        assert np.array_equal(table.features.toarray(), X)
        assert (table.feature_names, table.ids["barcode"][3]) == (["G1", "G2", "G3"], "c4")


@pytest.mark.parametrize("absent_name", ["barcodes.tsv.gz", "features.tsv.gz"])
def test_one_list_of_names_determines_the_orientation(tmp_path, absent_name):
    (write_cell_ranger(tmp_path) / absent_name).unlink()
    assert np.array_equal(read_table(tmp_path).features.toarray(), X)


def test_only_gene_expression_is_read_unless_sheet_selects_another_feature_type(tmp_path):
    write_cell_ranger(tmp_path, types=["Gene Expression", "Antibody Capture", "Gene Expression"])
    table = read_table(tmp_path)
    assert (table.feature_names, table.features.toarray().tolist()) == (["G1", "G3"], X[:, ::2].tolist())
    assert "without the 1 of 'Antibody Capture'" in str(table.notes[1])
    assert read_table(tmp_path, sheet="Antibody Capture").feature_names == ["G2"]
    write_cell_ranger(tmp_path, types=["Antibody Capture"] * 3)
    assert read_table(tmp_path).features.shape == (4, 3)
    write_cell_ranger(tmp_path, types=["Antibody Capture", "Antibody Capture", "Multiplexing Capture"])
    with pytest.raises(InputError, match="Select one with `sheet`"):
        read_table(tmp_path)


def test_names_that_do_not_match_the_matrix_raise(tmp_path):
    with pytest.raises(InputError, match=r"shape \(3, 3\).*3 features and 4 barcodes"):
        read_table(write_cell_ranger(tmp_path, X.T[:, :3]))


def test_directory_without_exactly_one_table_raises(tmp_path):
    with pytest.raises(InputError, match="neither"):
        read_table(tmp_path)
    for name in "raw", "filtered":
        write_cell_ranger(tmp_path / f"{name}_feature_bc_matrix")
    with pytest.raises(InputError, match=r"filtered_feature_bc_matrix.*raw_feature_bc_matrix"):
        read_table(tmp_path)
    for prefix in "GSM1_", "GSM2_":
        write_cell_ranger(tmp_path, prefix=prefix)
    with pytest.raises(InputError, match=r"GSM1_matrix.*GSM2_matrix"):
        read_table(tmp_path)


@pytest.mark.parametrize("shape", [(900_000, 50), (50, 190_000)])
def test_large_matrix_that_is_almost_empty_is_rejected_except_as_new_rows(tmp_path, shape):
    mmwrite(file := tmp_path / "t.mtx", sparse.eye_array(*shape))
    with pytest.raises(InputError, match="columns but only 50 stored values"):
        read_table(file)
    fitted_schema = FittedSchema(shape[1], has_header=False, feature_columns=[], decimal_separator=".")
    assert read_raw_table(file, fitted_schema=fitted_schema).matrix.shape == shape


@pytest.mark.parametrize("version", ["0.13", "0.14"])
def test_anndata_elements_are_read_in_both_layouts(tmp_path, version):
    anndata = pytest.importorskip("anndata")
    index = pd.Index(list("wxyz"), dtype=object)
    obs = pd.DataFrame({"kind": pd.Categorical(list("abab")), "donor": pd.array(LARGE_IDS)}, index)
    scores = pd.DataFrame({"s1": [0.5, None, 2.5, 3.5], "phase": pd.Categorical(list("ggmm"))}, index)
    data = anndata.AnnData(
        X, obs, layers={"counts": sparse.csr_matrix(2 * X)}, obsm={"scores": scores, "X_pca": X[:, :2]}
    )
    data.obsm["images"] = np.ones((4, 2, 2))
    data.var_names = pd.Index(["g1", "g2", "g3"], dtype=object)
    data.raw = data.copy()
    data.write_h5ad(file := tmp_path / "t.h5ad", compat=version)

    table = read_table(file, label="kind", ids=["donor"])
    assert (table.feature_names, table.ground_truth.tolist()) == (["g1", "g2", "g3"], [0, 1, 0, 1])
    assert table.ids.to_dict("list") == {"donor": LARGE_ID_TEXTS, "obs_names": list("wxyz")}
    expected_scores = [[0.5, 0], [np.nan, 0], [2.5, 1], [3.5, 1]]
    for sheet, expected in {"raw": X, "counts": 2 * X, "X_pca": X[:, :2], "scores": expected_scores}.items():
        assert_array_equal(to_dense(read_table(file, sheet=sheet).features), expected)
    with pytest.raises(InputError, match="neither a 2-D matrix nor a data frame"):
        read_table(file, sheet="images")

    anndata.AnnData(obs=obs, obsm={"X_pca": X}).write_h5ad(file, compat=version)
    with pytest.raises(InputError, match=r"no matrix X.*X_pca"):
        read_table(file)


def test_intact_hdf5_file_that_cannot_be_read_is_not_called_corrupt(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(file := tmp_path / "t.h5ad", "w") as root:
        root.create_dataset("X", X.shape, float, compression=32015, allow_unknown_filter=True)
    with pytest.raises(InputError, match="without AnnData's `obs`"):
        read_table(file)
    with h5py.File(file, "a") as root:
        root.create_group("obs")
    with pytest.raises(InputError, match="compressed with the HDF5 plugin 32015"):
        read_table(file)


@pytest.fixture
def write_parquet(tmp_path):
    """A function that writes columns without pandas' metadata, as other programs do."""
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def write_parquet(name, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pyarrow.table(columns), path)
        return path

    return write_parquet


@pytest.mark.parametrize("name", ["t.parquet", "t.parquet.gz", "t.parquet.gzip", "parts/part-0"])
def test_parquet_keeps_large_ids_and_reads_a_null_vector_as_missing(write_parquet, name):
    path = write_parquet(name, id=LARGE_IDS, v=[None, [1.5, 2], [2.5, 8], [7.5, 9]])
    table = read_table(path.parent if "/" in name else path)
    assert table.ids["id"].tolist() == LARGE_ID_TEXTS
    assert_array_equal(table.features[:2], [[np.nan, np.nan], [1.5, 2]])
    assert_array_equal(
        read_new_rows(write_parquet("new.pq", v=[None]), table.encoder).features, [[np.nan, np.nan]]
    )


def test_ignore_names_a_whole_vector_column(write_parquet):
    assert read_table(write_parquet("t.pq", v=X.tolist(), z=X[:, 1]), ignore=["v"]).feature_names == ["z"]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frame_keeps_large_ids_with_a_null(library):
    module = pytest.importorskip(library)
    columns = {"id": np.array(LARGE_IDS) if library == "pandas" else LARGE_IDS, "x": X[:, 1]}
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    assert convert_table(frame).ids["id"].tolist() == LARGE_ID_TEXTS


def test_polars_types_are_kept_without_pyarrow(monkeypatch):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"x": [0.5, None, 2.5], "code": ["1", "2", None], "size": list("SLS"), "day": [1, 5, 9]},
        schema_overrides={"code": polars.Categorical, "size": polars.Enum(list("SL")), "day": polars.Date},
    )
    monkeypatch.delattr(polars.DataFrame, "to_pandas")
    table = convert_table(frame)
    assert table.feature_names == ["x", "code=2", "size=S"]
    assert table.excluded_columns == {"day": ColumnType.DATETIME}


def test_parquet_parts_are_concatenated_in_order_with_their_partition_keys(write_parquet, tmp_path):
    write_parquet("site=New%20York/zip=007/part.10.parquet", x=[3.5])
    write_parquet("site=New%20York/zip=007/part.2.parquet", x=[1, 2])
    write_parquet("site=Oslo/zip=__HIVE_DEFAULT_PARTITION__/part.0.parquet", x=[None])
    write_parquet("_temporary/part.0.parquet", x=[99.0])
    for name in "_SUCCESS", ".part.0.parquet.crc", "labels.csv":
        (tmp_path / name).write_text("")
    table = read_table(tmp_path, ids=["zip"])
    assert table.feature_names == ["x", "site=Oslo"]
    assert_array_equal(table.features, [[1, 0], [2, 0], [3.5, 0], [np.nan, 1]])
    assert table.ids["zip"].tolist() == ["007", "007", "007", ""]


def test_partitioned_frame_reads_like_the_unpartitioned_one(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(X, list("wxyz"), list("abc")).assign(
        year=[2020, 2020, 2024, 2024], code=pd.Categorical([1, 2, 2, 5])
    )
    frame.to_parquet(tmp_path / "whole.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["year", "code"])
    expected, actual = read_table(tmp_path / "whole.parquet"), read_table(tmp_path / "parts")
    assert (actual.feature_names, actual.features.tolist()) == (
        expected.feature_names,
        expected.features.tolist(),
    )
    assert actual.feature_names[3:] == ["year", "code=1", "code=2", "code=5"]
    assert actual.ids["index"].tolist() == list("wxyz")


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("b.parquet", {"x": [1.5], "y": [2.5]}, "differ in the columns 'y'"),
        ("b.parquet", {"x": ["text"]}, "differ in their column types"),
        ("_delta_log/0.checkpoint.parquet", {"x": [1]}, "Delta Lake"),
    ],
)
def test_parquet_files_that_are_not_one_table_raise(write_parquet, tmp_path, name, columns, cause):
    write_parquet("a.parquet", x=[0.5, 1.5])
    write_parquet(name, **columns)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path)


@pytest.mark.parametrize("option", [{"encoding": "cp1251"}, {"skip_lines": "2"}, {"keep_lines": "2"}])
def test_option_of_text_files_is_rejected_for_a_binary_file(tmp_path, option):
    np.save(tmp_path / "t.npy", X)
    with pytest.raises(InputError, match=f"`{next(iter(option))}` does not apply"):
        read_table(tmp_path / "t.npy", **option)


def test_encoding_applies_to_arff(write_file):
    file = write_file(format_arff("{да,нет}", ["да", "нет", "да"]).encode("cp1251"), "t.arff")
    assert read_table(file, encoding="cp1251").feature_names == ["v=нет", "x"]
