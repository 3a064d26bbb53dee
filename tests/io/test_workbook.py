"""What a workbook declares: hidden sheets, merged cells and formulas."""

import zipfile

import pytest
from openpyxl import Workbook

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.table import read_table

VALUES = [[1.5, 20], [4, 35], [2.5, 10], [9, 70], [7, 15], [3, 90]]


@pytest.fixture
def workbook():
    workbook = Workbook()
    for row in [["a", "b"], *VALUES]:
        workbook.active.append(row)
    return workbook


@pytest.fixture
def save_workbook(workbook, tmp_path):
    """A function that saves `workbook`, replaces text in the XML of its sheets, and returns the path."""

    def save_workbook(*replacements):
        workbook.save(original := tmp_path / "original.xlsx")
        with zipfile.ZipFile(original) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as target:
            for name in source.namelist():
                content = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
                for old, new in replacements:
                    content = content.replace(old, new)
                target.writestr(name, content)
        return tmp_path / "t.xlsx"

    return save_workbook


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(workbook, save_workbook, state):
    lookup = workbook.create_sheet("Lookup")
    lookup.sheet_state = state
    for row in [["v", "w"], *([index % 7, index % 5] for index in range(100))]:
        lookup.append(row)
    table = read_table(save_workbook())
    assert (table.features.tolist(), table.notes) == (VALUES, ["Skipped the hidden sheets: 'Lookup'."])
    assert read_table(save_workbook(), sheet="Lookup").feature_names == ["v", "w"]


def test_merged_cells_share_their_value_and_a_merged_title_stays_a_title(workbook, save_workbook):
    sheet = workbook.active
    sheet.insert_rows(1)
    sheet["A1"], sheet["C2"], sheet["C3"], sheet["C6"] = "Survey", "site", "North", "South"
    for cells in "A1:C1", "C3:C5", "C6:C8", "B3:B4":
        sheet.merge_cells(cells)
    table = read_table(save_workbook())
    assert table.feature_names == ["a", "b", "site=South"]
    assert table.features[:, 1:].tolist() == [[20, 0], [20, 0], [10, 0], [70, 1], [15, 1], [90, 1]]


@pytest.mark.parametrize("stored_value", ["<v></v>", "", "<v>0</v>"])
def test_formula_without_a_value_raises_unless_it_is_excluded(workbook, save_workbook, stored_value):
    for row_number in range(3, 8):
        workbook.active[f"B{row_number}"] = f"=A{row_number}*2"
    file = save_workbook(("<v></v>", stored_value))
    with pytest.raises(InputError, match=r"row 3, column 'b' is a formula .*5 such cells.*`ignore=\['b'\]`"):
        read_table(file)
    assert read_table(file, ignore=["b"]).feature_names == ["a"]


def test_row_of_formulas_without_values_can_be_skipped(workbook, save_workbook):
    workbook.active.append(["=SUM(A2:A7)", "=SUM(B2:B7)"])
    with pytest.raises(InputError, match="`skip_lines='8'`"):
        read_table(save_workbook())
    assert read_table(save_workbook(), skip_lines="8").features.tolist() == VALUES


@pytest.mark.parametrize(("stored_value", "calculation"), [(8, 'fullCalcOnLoad="1"'), (0, "")])
def test_formula_with_a_stored_value_is_read(workbook, save_workbook, stored_value, calculation):
    workbook.active["B3"] = "=A3*2"
    file = save_workbook(("<v></v>", f"<v>{stored_value}</v>"), ('fullCalcOnLoad="1"', calculation))
    assert read_table(file).features[1].tolist() == [4, stored_value]


def test_note_beside_the_table_is_not_a_feature_and_needs_no_stored_value(workbook, save_workbook):
    workbook.active["E3"], workbook.active["F3"] = "mean", "=AVERAGE(A2:A7)"
    assert read_table(save_workbook()).features.tolist() == VALUES
