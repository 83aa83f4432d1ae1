"""Excel and OpenDocument workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
from python_calamine import CalamineError

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.notation import count_numbers
from loadstone.tables.reading.options import Options

_ROWS_TO_JUDGE = 100
_MARKUP = re.compile(rb"""[<:]f[ />]|t=["']e["']""")


def read(path: Path, options: Options) -> Grid:
    """Read the sheet that was asked for, or else the first that holds a table of numbers."""
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            sheets = list(map(str, book.sheet_names))
            tables = (each for each in sheets if len(sheets) == 1 or _has_numbers(book, each))
            sheet = options.sheet or next(tables, sheets[0])
            if sheet not in sheets:
                raise InputError(f"{path} has no sheet '{sheet}', only {listing(sheets)}.")
            cells = _cells(book, sheet).iloc[options.skip_rows :]
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    if not cells.size:
        raise InputError(
            f"The sheet '{sheet}' is empty. Choose among {listing(sheets)} with --sheet."
        )
    # A table need not start in a sheet's first column.
    cells = cells.loc[:, (cells != "").any().cummax()]
    grid = Grid(cells.set_axis(range(cells.shape[1]), axis=1).reset_index(drop=True))
    if len(sheets) > 1 and not options.sheet:
        grid = grid.noting(
            f"The sheet '{sheet}' was read, of {listing(sheets)}. Choose another with --sheet."
        )
    return grid.noting(*_lost_cells(path, sheet))


def _has_numbers(book: pd.ExcelFile, sheet: str) -> bool:
    rows = _cells(book, sheet, _ROWS_TO_JUDGE).astype(str).to_numpy()
    return any(count_numbers(row) >= 2 for row in rows)


def _cells(book: pd.ExcelFile, sheet: str, n_rows: int | None = None) -> pd.DataFrame:
    frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=n_rows)
    cells = frame.fillna("").map(lambda c: c if type(c) in (int, float) else str(c).strip())
    return cells.astype(object)


def _lost_cells(path: Path, sheet: str) -> list[str]:
    """Name the cells that read as empty but are not. Only Excel's XML formats can tell."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, and not values.
            errors, uncomputed = _search(path, sheet)
    except (BadZipFile, LookupError, OSError, TypeError, ValueError) as error:
        return [f"Cells with errors, if there are any, were read as missing unseen ({error})."]
    notes = []
    if errors:
        notes.append(f"An error was read as missing in the cell {listing(errors)}.")
    if uncomputed:
        notes.append(
            f"A formula with no stored value was read as missing in the cell {listing(uncomputed)}"
            ". To compute it, open the workbook in a spreadsheet program and save it."
        )
    return notes


def _search(path: Path, sheet: str) -> tuple[list[str], list[str]]:
    """Return the addresses of the errors, and of the formulas that were never computed."""
    if not _may_hold_any(path):
        return [], []
    entered = _xml_cells(path, sheet, computed=False)
    suspects = {cell.coordinate for cell in entered if cell.data_type in ("e", "f")}
    results = [
        cell for cell in _xml_cells(path, sheet, computed=True) if cell.coordinate in suspects
    ]
    errors = [cell.coordinate for cell in results if cell.data_type == "e"]
    # A formula that gives empty text has no value either, but its type is text.
    uncomputed = [c.coordinate for c in results if c.value is None and c.data_type == "n"]
    return errors, uncomputed


def _may_hold_any(path: Path) -> bool:
    """Look for the markup of a formula or an error, which is far quicker than parsing it."""
    with ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist())
        return any(_MARKUP.search(part) for part in parts)


def _xml_cells(path: Path, sheet: str, computed: bool) -> Iterator[Any]:
    import openpyxl  # type: ignore[import-untyped]

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        book[sheet].reset_dimensions()  # Some programs record a wrong size.
        for row in book[sheet].iter_rows():
            yield from (cell for cell in row if hasattr(cell, "coordinate"))
