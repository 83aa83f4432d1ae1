"""Excel and OpenDocument workbooks."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.reading.formulas import lost_cells
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.notation import count_numbers
from loadstone.tables.reading.options import Options

_ROWS_TO_JUDGE = 100


def read(path: Path, options: Options) -> Grid:
    """Read the sheet that was asked for, or else the first that holds a table of numbers."""
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            sheets = book.sheet_names
            sheet = options.sheet or _first_with_numbers(book)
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
    return grid.noting(*lost_cells(path, sheet))


def _first_with_numbers(book: pd.ExcelFile) -> str:
    first: str = book.sheet_names[0]
    if len(book.sheet_names) == 1:
        return first
    return next((sheet for sheet in book.sheet_names if _has_numbers(book, sheet)), first)


def _has_numbers(book: pd.ExcelFile, sheet: str) -> bool:
    rows = _cells(book, sheet, _ROWS_TO_JUDGE).astype(str).to_numpy()
    return any(count_numbers(row) >= 2 for row in rows)


def _cells(book: pd.ExcelFile, sheet: str, n_rows: int | None = None) -> pd.DataFrame:
    frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=n_rows)
    return frame.fillna("").map(_number_or_text).astype(object)


def _number_or_text(cell: object) -> object:
    return cell if type(cell) in (int, float) else str(cell).strip()
