"""Parsing of delimited text, and the checks that all formats share."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from ensemble_cli.errors import InputError
from ensemble_cli.io import limits
from ensemble_cli.io.files import read_text
from ensemble_cli.io.formats.delimited import parser
from ensemble_cli.preprocessing.new_rows import read_new_rows
from ensemble_cli.preprocessing.table import read_table

EXPECTED_FEATURES = [[1200.5, -2.0], [3.25, 40.0], [0.5, 7.0]]
PLAIN_CSV = "größe,b\n1200.5,-2\n3.25,40\n0.5,7\n"
DIALECTS = {
    "bom": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16": PLAIN_CSV.replace(",", "\t").encode("utf-16"),
    "windows": PLAIN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "decimal commas": "a;b\n1.200,5;-2\n3,25;40\n0,5;7\n",
    "decimal commas around text": "a;id;s;t;b\n1200,5;x;k;k;-2,0\n3,25;y;k;k;40,0\n0,5;z;k;k;7,0\n",
    "decimal commas and units": "1200,5 kg;-2,0\n3,25 kg;40,0\n0,5 kg;7,0\n",
    "accounting": 'a,b\n"$1,200.50",(2)\n$3.25,40\n$0.50,7',
    "titles": "Survey\nMade by Ann\n\n" + PLAIN_CSV,
    "padded title": "Survey,\n,\n" + PLAIN_CSV,
    "empty rows": "a,b\n\n1200.5,-2\n,\n3.25,40\n  \n0.5,7\n,\n\n",
    "short UTF-8": "a,b\n1200.5,−2\n3.25,40\n0.5,7\n",
    "title and no header": "Survey,,\n,,\n1200.5,-2,\n3.25,40,\n0.5,7,\n",
    "separator line": "sep=;\n1200.5;-2\n3.25;40\n0.5;7\n",
    "no header": PLAIN_CSV.split("\n", 1)[1],
    "aligned": "# a b\n 1200.5  -2\n   3.25\t\t40 \n    0.5   7\n",
    "trailing separators": "a,b\n1200.5,-2,\n3.25,40,\n0.5,7,\n",
    "pandas index": ",0,1\n0,1200.5,-2\n1,3.25,40\n2,0.5,7\n",
    "R row names": '"a" "b"\n"1" 1200.5 -2\n"2" 3.25 40\n"3" 0.5 7\n',
    "duplicate names": PLAIN_CSV.replace("größe", "b"),
    "two lines above the header": "#1.2\n3\t2\nName\ta\tb\nx\t1200.5\t-2\ny\t3.25\t40\nz\t0.5\t7\n",
    "R's quotes": '"a" "b" "id"\n1200.5 -2 "5\\" disk"\n3.25 40 "say \\"hi\\""\n0.5 7 "tape"\n',
    "a backslash before a quote": 'a,b,id\n1200.5,-2,"C:\\"\n3.25,40,"D:\\"\n0.5,7,"E:\\"\n',
    "pandas' names above text": "0,1,2\nx,1200.5,-2\ny,3.25,40\nz,0.5,7\n",
    "years above text": "2019,2020,2021\nx,1200.5,-2\ny,3.25,40\nz,0.5,7\n",
    "keel": "@relation r\n@attribute a real\n@attribute 'b c' real\n@attribute y {0,1}\n@outputs y\n@data\n"
    "1200.5, -2, 0\n% note\n3.25, 40, 1\n0.5, 7, 0\n",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_features(write_file, dialect):
    assert read_table(write_file(DIALECTS[dialect])).features.tolist() == EXPECTED_FEATURES


def test_every_format_gives_the_same_features(write_file, tmp_path):
    write_file(gzip.compress(PLAIN_CSV.encode()), "t.csv.gz")
    pd.DataFrame(EXPECTED_FEATURES, columns=["a", "b"]).to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    np.save(tmp_path / "t.npy", EXPECTED_FEATURES)
    savemat(tmp_path / "t.mat", {"fea": EXPECTED_FEATURES, "gt": [[1], [2], [1]]})
    savemat(tmp_path / "columns.mat", {"X": np.transpose(EXPECTED_FEATURES), "Y": [1, 2, 1]})
    for file in tmp_path.iterdir():
        assert read_table(file).features.tolist() == EXPECTED_FEATURES, file
    assert read_table(tmp_path / "t.mat", label="gt").ground_truth.tolist() == [0, 1, 0]


def test_transposing_uses_the_sample_names_as_ids(write_file):
    file = write_file("gene,s1,s2,s3\na,1200.5,3.25,0.5\nb,-2,40,7\nkind,x,y,x\n")
    table = read_table(file, transpose=True, label="kind")
    assert (table.features.tolist(), table.ground_truth.tolist()) == (EXPECTED_FEATURES, [0, 1, 0])
    assert table.ids["gene"].tolist() == ["s1", "s2", "s3"]


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021"])
def test_numeric_row_unlike_its_columns_is_a_header(write_file, header):
    values = np.random.default_rng(0).normal(size=(12, 3))
    text = pd.DataFrame(values).to_csv(index=False, header=header.split(","))
    assert np.array_equal(read_table(write_file(text)).features, values)


@pytest.mark.parametrize("first_row", ["?,2.5,1", ",2.5,1", "NA,,1", ",,1"])
def test_first_row_with_missing_values_is_data(write_file, first_row):
    assert len(read_table(write_file(f"{first_row}\n1.5,3,7\n2.5,1,4\n0.5,9,2\n")).features) == 4


def test_single_no_in_the_first_row_is_a_value_not_a_name(write_file):
    assert len(read_table(write_file("2.5,no,1\n1.5,yes,7\n2.5,yes,4\n0.5,yes,2\n")).features) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1 1:0.5 2:1\n0 1:3 2:4\n1 1:2 2:7\n", "LIBSVM"),
        ("a,b\n1,2\n3,4\n".encode("utf-16-le"), "NUL.*UTF-8"),
        ("a,b\n1,2\n", "only one row"),
        ("a,b\n1,2\n1,2\n", "no numeric or categorical column varies"),
        ("a,b\n1,2\n3,inf\n", "line 3, column 'b' is infinite"),
        ("a,b\n1,2\n\n3,x\n4,5\n", "line 4, column 'b': 'x' is not a number"),
        ("a,b\n1,2\n3\n4,5\n6,7\n", "line 3.* has 1 cell"),
        ("a,b\n1,2\n3,4,5\n4,5\n6,7\n", "line 3.* has 3 cell"),
        ("1,2\n3,4,5\n4,5,1\n4,7,2\n", "line 1.* has 2 cell"),
        ('a,b\n",1\nx,2\n",3\ny,4\n', "line 2 has a quote"),
        ("a,b\nkg,cm\n1,2\n5,3\n2,2\n", "line 2.*units"),
        ("a,b\n-,-\n1,2\n5,3\n2,2\n", "line 2.*units"),
        ("n,b\nx,2\ny,3\nTotal,5\n", "line 4 .* totals"),
        ("a;b\n1.200;2\n950;3\n", "decimal or a thousands separator.*`decimal='point'`"),
        ("0,1,2\n1,0,2\n0,1,0\n2,2,1\n", "`header=True` or `header=False`"),
    ],
)
def test_invalid_input_raises_with_its_location(write_file, text, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read_table(write_file(text))


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv.gz"])
def test_corrupt_file_raises(write_file, name):
    with pytest.raises(InputError, match="corrupt"):
        read_table(write_file(PLAIN_CSV, name))


def test_undecodable_text_raises_instead_of_merging_categories(write_file):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_table(write_file("city,x\n東京、,1.5\n大阪、,2\n".encode("cp932")))


def test_unknown_label_column_gets_a_suggestion(write_file):
    with pytest.raises(InputError, match="Did you mean 'größe'"):
        read_table(write_file(PLAIN_CSV), label="größ")


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 500), ("MAX_COLUMNS", 1), ("MAX_CELLS", 999), ("MAX_BYTES", 999)]
)
def test_file_over_a_limit_raises(write_file, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="the limit"):
        read_table(write_file(gzip.compress(b"1,2\n3,5\n" * 500), "t.csv.gz"))


@pytest.mark.parametrize("row_index", [0, 400])
def test_ambiguous_decimal_separator_raises_within_and_beyond_the_sample(write_file, row_index):
    rows = [f"{i % 7};{i % 5}\n" for i in range(400)]
    file = write_file("".join(["a;b\n", *rows[:row_index], "1.234;2.345\n", *rows[row_index:]]))
    with pytest.raises(InputError, match=f"line {row_index + 2}, column 'a': '1.234'.*`decimal="):
        read_table(file)
    assert read_table(file, decimal=".").features[row_index].tolist() == [1.234, 2.345]
    assert read_table(file, decimal=",").features[row_index].tolist() == [1234, 2345]


def test_late_cell_in_another_column_determines_the_decimal_separator(write_file):
    file = write_file("a;b\n1.234;1\n" + "2;3\n4;1\n" * 200 + "5;0.5\n")
    assert read_table(file).features[[0, -1]].tolist() == [[1.234, 1], [5, 0.5]]


@pytest.mark.parametrize("name", ["n{}", '"two\nlines {}"'])
def test_chunks_are_concatenated_in_order(write_file, monkeypatch, name):
    monkeypatch.setattr(parser, "CHUNK_SIZE", 1)
    rows = [f"{name.format(i)},{i % 9},{'$' if i == 700 else ''}{i % 4},{'ab'[i % 2]}\n" for i in range(1000)]
    blank_line = "\n" if "two" in name else ""
    table = read_table(write_file("".join(["name,x,y,z\n", *rows[:500], blank_line, *rows[500:]])))
    assert table.features.tolist() == [[i % 9, i % 4, i % 2] for i in range(1000)]
    assert table.ids["name"].tolist() == [name.format(i).strip('"') for i in range(1000)]


def test_wrong_widths_are_detected_when_counts_overflow_or_cancel(write_file):
    with pytest.raises(InputError, match="line 3"):
        read_table(write_file("a,b,c\n1,2,3\n1,2,3" + ",4" * 256 + "\n" + "4,5,6\n" * 5))
    with pytest.raises(InputError, match="line 3"):
        read_table(write_file("a,b,c\n1,2,3\n1,2,3,4\n1,2\n" + "4,5,6\n" * 5))


@pytest.mark.parametrize("title", ["", "Survey\n\n", "Survey\nMade by Ann\n\n"])
def test_single_column_keeps_missing_values_and_skips_its_title(write_file, title):
    text = pd.DataFrame({"x": [1.5, None, 7, 2, None]}).to_csv(index=False)
    table = read_table(write_file(f"{title}{text} \n\n"))
    assert table.feature_names == ["x"]
    assert_array_equal(table.features.ravel(), [1.5, np.nan, 7, 2, np.nan])


def test_header_of_a_single_column_is_not_a_title(write_file):
    assert read_table(write_file("x\n\n1.5\n7\n2\n")).feature_names == ["x"]


def test_empty_rows_are_skipped_in_every_chunk(write_file, monkeypatch):
    monkeypatch.setattr(parser, "CHUNK_SIZE", 1)
    rows = [f"{i / 2},{i % 3}\n" for i in range(2000)]
    parts = ["x,y\n", *rows[:700], ",\n" * 5000, *rows[700:1900], ",,,\n", *rows[1900:], '"",""\n' * 2000]
    table = read_table(write_file("".join(parts)))
    assert table.features.tolist() == [[i / 2, i % 3] for i in range(2000)]
    assert table.notes == ["Skipped 5,001 empty lines, the first at line 702."]


@pytest.mark.filterwarnings("error::pandas.errors.ParserWarning")
def test_no_cell_is_lost_to_a_quote_inside_a_cell_or_a_separator_in_a_single_column(write_file):
    with pytest.raises(InputError, match=r"line 2.* has 3 cells"):
        read_table(write_file('size,x\n5" disk,3" tape,1\nbox,2\nbag,4\nbox,7\n'))
    assert read_table(write_file("x\n,\n1.5\n7\n2\n")).features.ravel().tolist() == [1.5, 7, 2]


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "рост"), ("shift_jis", "身長"), ("utf-16-le", "é")]
)
def test_encoding_decodes_the_text(write_file, encoding, name):
    assert read_text(write_file(f"{name},b\r\n1,2".encode(encoding)), encoding) == f"{name},b\n1,2"


@pytest.mark.parametrize("encoding", ["ascii", "no such encoding", "hex"])
def test_wrong_encoding_raises(write_file, encoding):
    with pytest.raises(InputError, match=f"`encoding` must be .* got '{encoding}'"):
        read_text(write_file(PLAIN_CSV), encoding)


def test_range_that_overflows_raises(write_file):
    with pytest.raises(InputError, match="line 2, column 'x' is so large"):
        read_table(write_file("x,y\n-1.7e308,1.5\n1.7e308,2\n1.7e308,7\n"))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Gewicht\n10,25\n18,66\n9,5\n", {}, [10.25, 18.66, 9.5]),
        ("Survey\n\nGewicht\n10,25\nNA\n18\n9,5\n", {}, [10.25, np.nan, 18, 9.5]),
        ("10,05\n18,66\n9,50\n", {}, [10.05, 18.66, 9.5]),
        ("10,25\n18,66\n9,5\n", {"decimal": ","}, [10.25, 18.66, 9.5]),
        ("Income\n12,340\n950\n1,023,026\n", {}, [12340, 950, 1023026]),
        ("Income\n12,340\n23,126\n9,100\n", {}, [12340, 23126, 9100]),
        ("Income\n12,340\n23,126\n9,100\n", {"decimal": ","}, [12.34, 23.126, 9.1]),
        ("Income\n12 340\n23 126\n9 100\n", {}, [12340, 23126, 9100]),
        ("mass\n12.5 kg\n3 kg\n9 kg\n", {}, [12.5, 3, 9]),
        ("price\nR$ 12,50\nR$ 3,00\nR$ 9,00\n", {}, [12.5, 3, 9]),
    ],
)
def test_single_column_is_not_split_inside_its_values(write_file, text, options, expected):
    assert_array_equal(read_table(write_file(text), **options).features, [[value] for value in expected])


@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_two_columns_of_integers_stay_two(write_file, header):
    assert read_table(write_file(f"{header}10,25\n18,66\n9,5\n")).features.tolist() == [
        [10, 25],
        [18, 66],
        [9, 5],
    ]


GCT_ROWS = "g1\t7157\t1.5\t2\t9\ng2\t672\t4\t0.5\t3\n"
GCT_1_2 = f"#1.2\n2\t3\nName\tDescription\ta\tb\tc\n{GCT_ROWS}"
GCT_1_3 = f"#1.3\n2\t3\t1\t2\nid\tentrez\ta\tb\tc\nage\tna\t71\t58\t50\ntissue\tna\tx\ty\tx\n{GCT_ROWS}"


@pytest.mark.parametrize("text", [GCT_1_2, GCT_1_3, GCT_1_3.replace("#1.3", "#1.3\t\t\t\t")])
def test_gct_has_the_declared_rows_and_columns(write_file, text):
    file = write_file(text, "t.gct")
    assert read_table(file).features.tolist() == [[1.5, 2, 9], [4, 0.5, 3]]
    table = read_table(file, transpose=True)
    assert table.features.tolist() == [[1.5, 4], [2, 0.5], [9, 3]]
    assert table.ids.iloc[:, 0].tolist() == ["a", "b", "c"]
    assert read_new_rows(file, table.encoder, transpose=True).features.tolist() == table.features.tolist()


def test_gct_annotation_can_be_the_ground_truth(write_file):
    table = read_table(write_file(GCT_1_3, "t.gct"), transpose=True, label="tissue")
    assert table.ground_truth.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("dimensions", "message"), [("5\t3", "5 rows.* has 2"), ("2\t4", "4 columns.* has 3")]
)
def test_gct_with_other_dimensions_raises_and_can_be_read_as_a_plain_table(write_file, dimensions, message):
    file = write_file(GCT_1_2.replace("2\t3", dimensions, 1), "t.gct")
    with pytest.raises(InputError, match=f"declares {message}.*`skip_lines='1,2'`"):
        read_table(file)
    assert read_table(file, skip_lines="1,2", ignore=["Name", "Description"]).feature_names == ["a", "b", "c"]
