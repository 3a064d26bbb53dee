"""Errors and notes advise only the parameters that the user's front has, in that front's syntax."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.cli import cluster
from ensemble_cli.cli.options import build_front
from ensemble_cli.datasets.reader import read_dataset
from ensemble_cli.errors import InputError
from ensemble_cli.messages import Front, Syntax
from ensemble_cli.preprocessing.column_types import ColumnType
from ensemble_cli.preprocessing.labelings import read_labelings
from ensemble_cli.preprocessing.schema_inference import describe_excluded_columns
from ensemble_cli.preprocessing.table import read_table

CONFIG_KEYS = [
    "transpose",
    "header",
    "decimal",
    "sheet",
    "id_column",
    "ignore",
    "feature",
    "categorical",
    "pool",
]
FRONTS = {
    "cli": build_front(cluster.command),
    "config": Front(Syntax.CONFIG_KEY, {key: key for key in CONFIG_KEYS} | {"label_column": "label"}),
    "pool": Front(Syntax.CONFIG_KEY, {}),
    "estimator": Front(
        Syntax.KEYWORD, {name: name for name in ("ignore", "feature", "categorical", "describe")}
    ),
}


def assert_endings(message, **expected_endings):
    """Check the end of `message` in each front. A front that is not named must render as `pool` does."""
    for name, front in FRONTS.items():
        text = front.render(message)
        assert text.endswith(expected_endings.get(name, expected_endings["pool"])), name
        assert name == "cli" or not re.search(r"--[a-z]", text)


def get_error_message(read, path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return caught.value.message


def test_ambiguous_header_advises_the_option_or_an_edit(write_file):
    assert_endings(
        get_error_message(read_table, write_file("0,1,2\n1,0,2\n0,1,0\n2,2,1\n")),
        cli="Give --header or --no-header, or use descriptive column names.",
        config="Give `header: true` or `header: false`, or use descriptive column names.",
        pool="or data. Give the file a header with descriptive column names.",
    )


def test_ambiguous_decimal_separator_advises_the_option_or_an_edit(write_file):
    assert_endings(
        get_error_message(read_table, write_file("a;b\n1.200;2\n950;3\n")),
        cli="Give --decimal point or --decimal comma.",
        config="Give `decimal: point` or `decimal: comma`.",
        pool="separator. Save the file as comma-separated text with decimal points.",
    )


def test_non_numeric_cell_advises_the_available_roles(write_file):
    assert_endings(
        get_error_message(read_table, write_file("a,b\n1,2\n3,x\n4,5\n")),
        cli="name it in --id-column, --categorical or --ignore. If it is a missing value, add "
        "--missing-value x.",
        config="name it in `id_column`, `categorical` or `ignore`.",
        estimator="name it in `categorical` or `ignore`.",
        pool="Correct or empty the cell.",
    )


def test_gene_annotations_advise_ignore_or_an_edit(write_file):
    path = write_file("gene,Start,Gene length,a,b\ng1,9,50,1,2\ng2,70,20,3,5\n")
    assert_endings(
        get_error_message(read_table, path, transpose=True),
        cli="with --ignore Start --ignore 'Gene length'",
        config="with `ignore: [Start, Gene length]`",
        estimator="with `ignore=['Start', 'Gene length']`",
        pool="samples. Delete them from the file.",
    )


def test_transposed_labelings_advise_the_option_or_an_edit(write_file):
    ending = ". If the orientation is correct, give the columns a header."
    assert_endings(
        get_error_message(read_labelings, write_file("0,0,1,1,2,2,2\n0,0,2,2,1,1,1\n0,0,1,1,1,2,2\n")),
        cli=f"give --transpose{ending}",
        config=f"give `transpose: true`{ending}",
        pool=f"transpose the file{ending}",
    )


def test_fractional_label_advises_ignore_or_an_edit(write_file):
    ending = ", or use `ensemble cluster` for a table of features."
    assert_endings(
        get_error_message(read_labelings, write_file("a,b\n1.5,2\n0,1\n")),
        cli=f"Exclude the column with --ignore{ending}",
        config=f"Exclude the column with `ignore`{ending}",
        estimator=f"Exclude the column with `ignore`{ending}",
        pool=f"Delete the column{ending}",
    )


def test_several_sheets_advise_the_option_or_an_edit(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as workbook:
        for name in "Jan", "Feb":
            pd.DataFrame(np.eye(3)).to_excel(workbook, sheet_name=name)
    assert_endings(
        get_error_message(read_labelings, path),
        cli="Select one with --sheet.",
        config="Select one with `sheet`.",
        pool="tables. Save one of them as a separate file.",
    )


def test_several_arrays_advise_the_option_or_a_name(tmp_path):
    np.savez(path := tmp_path / "t.npz", first=np.eye(3), second=np.eye(3))
    assert_endings(
        get_error_message(read_labelings, path),
        cli="give --sheet or save a numeric matrix as 'members'.",
        config="give `sheet` or save a numeric matrix as 'members'.",
        pool="To select an array, save a numeric matrix as 'members'.",
    )


def test_base_clusterings_as_features_advise_pool_only_in_a_config(tmp_path):
    np.savez(path := tmp_path / "t.npz", members=np.eye(3))
    assert_endings(
        get_error_message(read_table, path),
        config="give the file as `pool` or run `ensemble consensus`.",
        pool="To combine them, run `ensemble consensus`.",
    )


def test_conflicting_roles_are_named_as_the_user_typed_them(write_file):
    message = get_error_message(read_table, write_file("a,b\n1,2\n3,5\n"), label="a", feature=["a"])
    assert FRONTS["cli"].render(message).endswith("is named in --label-column and in --feature. Choose one.")
    assert FRONTS["config"].render(message).endswith("is named in `label` and in `feature`. Choose one.")


def test_unknown_sheet_keeps_its_parameter_and_value_under_the_path_prefix(tmp_path):
    np.savez(path := tmp_path / "t.npz", first=np.eye(3))
    with pytest.raises(InputError, match="Did you mean 'first'") as caught:
        read_table(path, sheet="frist")
    assert (caught.value.parameter, caught.value.value) == ("sheet", "frist")
    assert FRONTS["cli"].render(caught.value.message).startswith(f"{path}: --sheet must be")


def test_notes_on_a_file_without_a_header_advise_only_available_parameters(write_file):
    header_note, label_note = read_table(write_file("".join(f"{i / 7},{i % 2}\n" for i in range(9)))).notes
    assert_endings(
        header_note,
        cli="is data. --header overrides this.",
        config="is data. `header: true` overrides this.",
        pool="the first line is data.",
    )
    assert_endings(
        label_note,
        cli="If so, give --label-column 2.",
        config="If so, give `label: 2`.",
        pool="Column 2 may be the ground truth.",
    )


def test_notes_on_columns_advise_only_available_roles(write_file):
    class_note, code_note = read_table(write_file("zip,class\n150,a\n184,b\n150,a\n")).notes
    assert_endings(
        class_note,
        cli="(--label-column scores the clusters against it): 'class'.",
        config="(`label` scores the clusters against it): 'class'.",
        pool="Excluded as ground truth: 'class'.",
    )
    assert_endings(
        code_note,
        cli="name it in --id-column or --categorical.",
        config="name it in `id_column` or `categorical`.",
        estimator="name it in `categorical`.",
        pool="Used 'zip' as a numeric feature.",
    )


def test_note_on_annotations_does_not_advise_describe_in_a_config(tmp_path):
    np.savez(path := tmp_path / "t.npz", X=np.eye(3), site=[5, 6, 5])
    assert_endings(
        read_table(path).notes[0],
        cli="(--describe profiles the clusters by them): 'site'.",
        estimator="(`describe` profiles the clusters by them): 'site'.",
        pool="Excluded as annotations beside the data: 'site'.",
    )


def test_dataset_notes_can_be_pickled_for_workers(write_file):
    notes = read_dataset("t", write_file("x,kind\n1.5,a\n2,b\n7,a\n")).notes
    [note] = pickle.loads(pickle.dumps(notes))
    assert FRONTS["config"].render(note).endswith("as the ground truth. `label` selects another.")


def test_every_excluding_type_has_a_distinct_note_without_advice():
    types = set(ColumnType) - {ColumnType.NUMERIC, ColumnType.CATEGORICAL}
    notes = [note for column_type in types for note in describe_excluded_columns({"c": column_type})]
    assert len(set(notes)) == len(types)
    assert all(FRONTS["cli"].render(note) == FRONTS["pool"].render(note) for note in notes)
