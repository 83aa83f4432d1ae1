"""From a file to a grid of cells. Text stays text here: nothing is yet taken for a number."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow
import pyarrow.csv
from python_calamine import CalamineError

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing
from loadstone.tables.reading.options import Options

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;|,"


class Grid(NamedTuple):
    """A file's first row and the rest, with columns by position."""

    first: list[str]
    rest: pd.DataFrame
    separator: str | None = None
    named: bool = False
    """Whether the format itself says that the first row holds names."""
    notes: tuple[str, ...] = ()


def read_cells(path: Path, options: Options) -> Grid:
    """Read Parquet or a workbook, by the file's ending, or else delimited text."""
    limits.check_file(path.stat().st_size)
    ending = path.suffix.lower()
    if options.sheet is not None and ending not in _WORKBOOKS:
        raise InputError(f"--sheet is for workbooks, and {path} is not one.")
    if ending in (".parquet", ".pq"):
        return _parquet(path, options)
    return _workbook(path, options) if ending in _WORKBOOKS else _delimited(path, options)


def _parquet(path: Path, options: Options) -> Grid:
    if options.skip_rows or options.header is False:
        raise InputError("Parquet names its own columns: --skip-rows and --no-header do not apply.")
    try:
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        labels = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=labels, allow_duplicates=True)
    rest = frame.set_axis(range(frame.shape[1]), axis=1)
    for position, kind in rest.dtypes.items():
        if kind.kind not in "fiu":
            rest[position] = rest[position].astype("str").fillna("").str.strip()
    return Grid([str(name).strip() for name in frame.columns], rest, named=True)


def _workbook(path: Path, options: Options) -> Grid:
    try:
        with pd.ExcelFile(path, engine="calamine") as book:
            sheets, sheet = book.sheet_names, options.sheet or book.sheet_names[0]
            if sheet not in sheets:
                raise InputError(f"{path} has no sheet '{sheet}', only {listing(sheets)}.")
            frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    cells = frame.iloc[options.skip_rows :].astype("str").fillna("")
    if not cells.size:
        raise InputError(
            f"The sheet '{sheet}' is empty. Choose among {listing(sheets)} with --sheet."
        )
    note = f"The sheet '{sheet}' was read, of {listing(sheets)}. Choose another with --sheet."
    # A table need not start in a sheet's first column.
    cells = cells.loc[:, (cells != "").any().cummax()]
    return _split(cells)._replace(notes=(note,) if len(sheets) > 1 and not options.sheet else ())


def _delimited(path: Path, options: Options) -> Grid:
    advice = "Give its encoding, as in --encoding cp1252 or --encoding utf-16."
    try:
        text = path.read_text(options.encoding)
    except LookupError:
        raise InputError(f"--encoding {options.encoding} is not a known encoding.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the expected encoding ({error}). {advice}"
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not text in the expected encoding: it holds NULs. {advice}")
    text = "".join(text.split("\n", options.skip_rows)[options.skip_rows :])
    lines = [match[0] for match in islice(re.finditer(r"(?m)^.*\S.*$", text), 30)]
    if not lines:
        raise InputError(f"{path} is empty{', after --skip-rows' if options.skip_rows else ''}.")
    separator = options.separator or max(_SEPARATORS, key=lambda each: _regularity(lines, each))
    widths = _widths(lines, separator)
    width = Counter(widths).most_common(1)[0][0]
    if max(widths) == 1:
        raise InputError(f"{path} has only one column. Give its separator with --separator.")
    text = text[text.index(lines[0]) :]
    if width > 2 and widths[0] == width - 1 and options.header is not False:
        # R's write.table leaves the row names' column out of the header.
        ends_early = all(line.rstrip(" ").endswith(separator) for line in lines[1:])
        text = text.replace("\n", separator + "\n", 1) if ends_early else separator + text
    elif widths[0] != width and width > 1 and len(lines) > 2:
        raise InputError(
            f"The first line, '{lines[0][:60]}', has {counted(widths[0], 'field')}, but most have "
            f"{width}. If a title stands above the header, skip it with --skip-rows."
        )
    else:
        width = widths[0]
    return _split(_parse(text, separator, width))._replace(separator=separator)


def _widths(lines: list[str], separator: str) -> list[int]:
    try:
        return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"The file cannot be read as a table: {error}.") from error


def _regularity(lines: list[str], separator: str) -> tuple[int, bool]:
    """Count the lines that this separator cuts into one and the same number of fields."""
    widths = _widths(lines, separator)
    return max(Counter(w for w in widths if w > 1).values(), default=0), widths[0] > 1


def _parse(text: str, separator: str, width: int) -> pd.DataFrame:
    """Parse with Arrow, which unlike pandas does not pad a short line with missing cells."""
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(separator + " \t"):
            ragged.append(row)
        return "error" if ragged else "skip"

    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
        )
    except pyarrow.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"The file cannot be read as a table: {error}") from error
        raise InputError(
            f"Row {ragged[0].number - 1}, '{ragged[0].text[:60]}', has "
            f"{counted(ragged[0].actual_columns, 'field')}, but the header has {width}. Mend or "
            "remove that line, or see --separator and --skip-rows."
        ) from error
    cells = table.to_pandas()
    for column in cells.columns if '"' in text else ():
        swallowed = cells[column].str.contains("\n") & (
            cells[column].str.count(re.escape(separator)) >= width - 1
        )
        if swallowed.any():
            raise InputError(
                f"Row {swallowed.argmax()} opens a quote that swallows the next lines. Close it."
            )
    return cells


def _split(cells: pd.DataFrame) -> Grid:
    """Trim the cells, and take the first row that is not blank."""
    cells = pd.DataFrame({i: cells[name].str.strip() for i, name in enumerate(cells)})
    first = int((cells != "").any(axis=1).argmax())
    names = [re.sub(r'^"(.*)"$', r"\1", name) for name in cells.iloc[first]]
    return Grid(names, cells.iloc[first + 1 :].reset_index(drop=True))
