"""A workbook's cells that read as empty but are not: errors, and formulas with no stored value."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from loadstone.core.wording import listing

_MARKUP = re.compile(rb"""[<:]f[ />]|t=["']e["']""")


def lost_cells(path: Path, sheet: str) -> list[str]:
    """Return notes that name such cells. Only Excel's XML formats can be asked about them."""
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
    entered = _cells(path, sheet, computed=False)
    suspects = {cell.coordinate for cell in entered if cell.data_type in ("e", "f")}
    results = [cell for cell in _cells(path, sheet, computed=True) if cell.coordinate in suspects]
    errors = [cell.coordinate for cell in results if cell.data_type == "e"]
    # A formula that gives empty text has no value either, but its type is text.
    uncomputed = [c.coordinate for c in results if c.value is None and c.data_type == "n"]
    return errors, uncomputed


def _may_hold_any(path: Path) -> bool:
    """Look for the markup of a formula or an error, which is far quicker than parsing it."""
    with ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist())
        return any(_MARKUP.search(part) for part in parts)


def _cells(path: Path, sheet: str, computed: bool) -> Iterator[Any]:
    import openpyxl  # type: ignore[import-untyped]

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=computed)) as book:
        book[sheet].reset_dimensions()  # Some programs record a wrong size.
        for row in book[sheet].iter_rows():
            yield from (cell for cell in row if hasattr(cell, "coordinate"))
