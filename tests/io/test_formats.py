"""Parsing of ARFF, expression matrices, workbooks and binary formats."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat

from ensemble_cli.datasets.reader import read_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.io import limits
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.new_rows import read_new_rows
from ensemble_cli.preprocessing.table import read_table

X = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 7], [3, 0.5, 0]])
ARFF = (
    "@relation r\n@attribute x numeric\n@attribute 'the region' {1,2,40}\n@attribute Type {'a b',c}\n@data\n"
)
GENES = "G1\t{}\t5\t0\t9\nG2\t{}\t1\t7\t3\nG3\t{}\t2\t2\t8\n"
SAMPLES = [[5, 1, 2], [0, 7, 2], [9, 3, 8]]


@pytest.mark.parametrize(
    ("separator", "comment"), [(",", ""), ("\t", ""), (" ", ""), (", ", " % it's, a note")]
)
def test_arff_nominal_attributes_are_categorical_and_the_last_is_the_ground_truth(
    write_file, separator, comment
):
    rows = [["1.5", "1", "'a b'"], ["?", "40", "c"], ["2.5", "2", "c"]]
    table = read_table(
        write_file(ARFF + "".join(separator.join(row) + f"{comment}\n" for row in rows), "t.arff")
    )
    assert_array_equal(table.features, [[1.5, 1, 0, 0], [np.nan, 0, 0, 1], [2.5, 0, 1, 0]])
    assert table.excluded_columns == {"Type": ColumnType.GROUND_TRUTH}


@pytest.mark.parametrize(
    ("row", "cause"), [("1,1,c, {2}", "weight"), ("{0 1}", "sparse"), ("1,c", "2 value")]
)
def test_unsupported_arff_line_raises_with_its_cause(write_file, row, cause):
    with pytest.raises(InputError, match=f"line 6 .*{cause}"):
        read_table(write_file(ARFF + row, "t.arff"))


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n3\t3\nName\tDescription\ta\tb\tc\n" + GENES.format("na", "a kinase", "na"),
        '!Series_title\t"x"\n\n!Sample_title\t"p"\t"q"\t"r"\n!series_matrix_table_begin\n'
        '"ID_REF"\t"a"\t"b"\t"c"\n' + GENES.replace("\t{}", "") + "!series_matrix_table_end\n",
    ],
)
def test_transposed_expression_matrix_has_one_row_per_sample(write_file, text):
    table = read_table(write_file(text), transpose=True)
    assert (table.features.tolist(), table.ids.iloc[:, 0].tolist()) == (SAMPLES, list("abc"))


def test_numeric_gene_annotations_are_not_read_as_samples(write_file):
    file = write_file(
        "# counts\nGeneid\tChr\tStart\tLength\ta\tb\tc\n" + GENES.format(*["chr1\t100\t50"] * 3)
    )
    with pytest.raises(InputError, match=r"`ignore=\['Chr', 'Start', 'Length'\]`$"):
        read_table(file, transpose=True)
    with pytest.raises(InputError, match=r"with `ignore=\['Length'\]`$"):
        read_table(file, transpose=True, ignore=["Chr", "Start"])
    table = read_table(file, transpose=True, ignore=["Chr", "Start", "length", "G2"])
    assert table.features.tolist() == [[5, 2], [0, 2], [9, 8]]
    assert read_new_rows(file, table.encoder, transpose=True).features.tolist() == table.features.tolist()


def test_workbook_with_two_tables_requires_sheet(tmp_path):
    with pd.ExcelWriter(file := tmp_path / "t.xlsx") as workbook:
        for name, values in ("Jan", X), ("Feb", 2 * X):
            pd.DataFrame(values, columns=list("abc")).to_excel(workbook, sheet_name=name, index=False)
    with pytest.raises(InputError, match="`sheet`"):
        read_table(file)
    assert np.array_equal(read_table(file, sheet="Feb").features, 2 * X)


def test_auxiliary_vector_is_not_a_feature_and_can_be_the_ground_truth(tmp_path):
    savemat(file := tmp_path / "t.mat", {"X": X, "truelabel": [[1], [1], [2], [2]], "site": [5, 6, 5, 5]})
    assert np.array_equal(read_table(file).features, X)
    assert read_dataset("t", file).ground_truth.tolist() == [0, 0, 1, 1]
    assert read_dataset("t", file, label="site").ground_truth.tolist() == [0, 1, 0, 0]


def test_possible_ground_truth_in_the_first_column_gets_a_note(tmp_path):
    savemat(
        file := tmp_path / "t.mat", {"data": np.column_stack([np.arange(12) % 3 + 1, np.tile(X, (3, 1))])}
    )
    assert "`label_column='1'`" in str(read_table(file).notes[0])
    assert not read_table(file, label="1").notes


def test_base_clusterings_are_not_read_as_features(tmp_path):
    savemat(file := tmp_path / "pool.mat", {"members": [[1, 1], [1, 2], [2, 2]], "gt": [[1], [1], [2]]})
    with pytest.raises(InputError, match="not features"):
        read_dataset("pool", file)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("csr.npz", sparse.save_npz),
        ("coo.npz", lambda file, matrix: sparse.save_npz(file, matrix.tocoo())),
        ("t.mtx", mmwrite),
        ("t.mat", lambda file, matrix: savemat(file, {"fea": matrix})),
    ],
)
def test_sparse_file_stays_sparse_and_only_stored_values_count_towards_the_limit(
    tmp_path, monkeypatch, name, write
):
    write(tmp_path / name, sparse.csr_array(X))
    monkeypatch.setattr(limits, "MAX_CELLS", 5)
    assert np.array_equal(read_table(tmp_path / name).features.toarray(), X)
    assert np.array_equal(read_table(tmp_path / name, transpose=True).features.toarray(), X.T)
    monkeypatch.setattr(limits, "MAX_CELLS", 4)
    with pytest.raises(InputError, match="5 stored values"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(("format_entry", "message"), [({}, "save_npz"), ({"format": b"csr"}, "corrupt")])
def test_incomplete_or_invalid_sparse_components_raise(tmp_path, format_entry, message):
    np.savez(
        tmp_path / "t.npz", data=[1.0, 2], indices=[0, 99], indptr=[0, 1, 2], shape=[2, 2], **format_entry
    )
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.npz")


def test_cell_ranger_matrix_has_one_row_per_cell(tmp_path, write_file):
    mmwrite(tmp_path / "plain.mtx", sparse.coo_array(X.T))
    write_file(gzip.compress(b"c1\nc2\nc3\nc4\n"), "barcodes.tsv.gz")
    write_file(gzip.compress(b"E1\tCD4\tGene\nE2\tCD8\tGene\nE3\tCD8\tGene\n"), "features.tsv.gz")
    table = read_table(write_file(gzip.compress((tmp_path / "plain.mtx").read_bytes()), "matrix.mtx.gz"))
    assert np.array_equal(table.features.toarray(), X)
    assert (table.feature_names, table.ids["barcode"][3]) == (["CD4", "CD8", "CD8 (2)"], "c4")


def test_parquet_keeps_index_and_categories_and_expands_vectors(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"code": pd.Categorical(list("1221")), "v": list(X)}, index=[70, 3, 900, 15])
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.feature_names == ["code=2", "v 0", "v 1", "v 2"]
    assert np.array_equal(table.features[:, 1:], X)
    assert table.ids["index"].tolist() == ["70", "3", "900", "15"]


def write_with_anndata(file, matrix):
    obs = pd.DataFrame({"kind": pd.Categorical(list("abab")), "depth": [9, 8, 7, 5]}, index=list("wxyz"))
    var = pd.DataFrame(index=["g1", "g2", "g3"])
    pytest.importorskip("anndata").AnnData(matrix, obs, var, obsm={"X_pca": X[:, :2]}).write_h5ad(file)


def write_with_h5py(file, matrix):
    with pytest.importorskip("h5py").File(file, "w") as root:
        if sparse.issparse(matrix):
            root.update({f"X/{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")})
            root["X"].attrs.update({"shape": X.shape, "encoding-type": f"{matrix.format}_matrix"})
        else:
            root["X"] = matrix
        root.update({"obs/_index": list("wxyz"), "obs/depth": [9, 8, 7, 5], "obsm/X_pca": X[:, :2]})
        root.update({"obs/kind/codes": [0, 1, 0, 1], "obs/kind/categories": ["a", "b"]})
        root["var/_index"] = ["g1", "g2", "g3"]
        root["obs"].attrs.update({"_index": "_index", "column-order": ["kind", "depth"]})
        root["var"].attrs["_index"] = "_index"


@pytest.mark.parametrize("write", [write_with_anndata, write_with_h5py])
@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_uses_x_as_features_and_obs_as_annotations(tmp_path, write, matrix_type):
    write(file := tmp_path / "t.h5ad", matrix_type(X))
    table = read_table(file, label="kind", describe=["g3"])
    assert np.array_equal(sparse.csr_array(table.features).toarray(), X[:, :2])
    assert (table.feature_names, table.ground_truth.tolist()) == (["g1", "g2"], [0, 1, 0, 1])
    assert table.ids["obs_names"].tolist() == list("wxyz")
    assert list(table.excluded_columns) == ["obs_names", "depth"]
    assert read_table(file, sheet="X_pca", feature=["depth"]).features[0].tolist() == [0, 1.5, 9]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_mat_version_7_3_is_read_dense_or_sparse(tmp_path, is_sparse):
    with pytest.importorskip("h5py").File(file := tmp_path / "t.mat", "w", userblock_size=512) as root:
        if is_sparse:
            matrix = sparse.csc_array(X)
            root.update({"fea/data": matrix.data, "fea/ir": matrix.indices.astype("u8")})
            root["fea/jc"] = matrix.indptr.astype("u8")
            root["fea"].attrs["MATLAB_sparse"] = np.uint64(4)
        else:
            root["fea"] = X.T
        root["gnd"] = [[1.0, 1, 2, 1]]
    file.write_bytes(b"MATLAB 7.3" + file.read_bytes()[10:])
    table = read_table(file, label="gnd")
    assert np.array_equal(sparse.csr_array(table.features).toarray(), X)
    assert (table.ground_truth.tolist(), table.class_names) == ([0, 0, 1, 0], ["1", "2"])


@pytest.mark.parametrize(("name", "extra"), [("t.parquet", "parquet"), ("t.h5ad", "hdf5"), ("t.mat", "hdf5")])
def test_absent_library_raises_with_the_install_command(write_file, monkeypatch, name, extra):
    for module in "pyarrow", "h5py":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install ".\[{extra}\]"'):
        read_table(write_file("MATLAB 7.3\0", name))


def test_arff_string_attribute_of_digits_is_categorical(write_file):
    file = write_file(
        "@relation r\n@attribute x real\n@attribute zip STRING\n@data\n1.5,07\n2,90\n4,07\n", "t.arff"
    )
    assert read_table(file).feature_names == ["x", "zip=90"]
