import zipfile

import numpy as np
import openpyxl
import pytest

from loadstone import InputError
from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options

ROWS = [["a", "b"], [1.5, 2], [3, 5], [4, 1]]


@pytest.fixture
def save(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def with_xml(path, replacements):
    """Store in a sheet the results that a spreadsheet program would, and openpyxl does not."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in replacements.items():
        sheet = parts["xl/worksheets/sheet1.xml"]
        start = sheet.index(f'<c r="{old}"')
        end = sheet.index("</c>", start)
        parts["xl/worksheets/sheet1.xml"] = f'{sheet[:start]}<c r="{old}"{new}{sheet[end:]}'
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def test_a_sheet_of_notes_and_a_title_are_passed_over(save):
    path = save(notes=[["Collected in", 2024]], data=[["Spring survey"], [], *ROWS])
    table = read_table(path, Options())
    assert table.frame.to_numpy().tolist() == ROWS[1:]
    assert table.notes[0].startswith("The sheet 'data' was read, of 'notes', 'data'.")


def test_a_refusal_says_which_sheet_was_read(save):
    path = save(codebook=[["item", "item"], [1, 5]], data=ROWS)
    with pytest.raises(InputError, match=r"'codebook' was read.*--sheet"):
        read_table(path, Options())


def test_errors_and_formulas_with_no_stored_value_are_named(save):
    path = save(data=[*ROWS, ["#DIV/0!", "=B2+1"], ["=A2+1", "=1/0"], ['=""', 7]])
    computed = {
        "A6": "><f>A2+1</f><v>2.5</v>",
        "B6": ' t="e"><f>1/0</f><v>#DIV/0!</v>',
        "A7": ' t="str"><f>""</f><v></v>',
    }
    table = read_table(with_xml(path, computed), Options())
    np.testing.assert_array_equal(table.frame[3:], [[np.nan, np.nan], [2.5, np.nan], [np.nan, 7]])
    assert table.notes[0] == "An error was read as missing in the cell 'A5', 'B6'."
    assert "no stored value was read as missing in the cell 'B5'. " in table.notes[1]


def test_a_stored_number_is_never_in_doubt(save):
    path = save(data=[["a", "b"], [2.937, "0,5"], [980, "1,5"], [1.276, 2.5]])
    table = read_table(path, Options())
    assert table.frame.to_numpy().tolist() == [[2.937, 0.5], [980, 1.5], [1.276, 2.5]]
