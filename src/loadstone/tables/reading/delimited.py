"""Delimited text: its separator, the lines that are no part of the table, and its fields."""

import csv
import io
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow
import pyarrow.csv

from loadstone.core.errors import InputError
from loadstone.core.wording import counted
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.header import is_wordy, title_note
from loadstone.tables.reading.notation import is_word
from loadstone.tables.reading.options import Options

_SEPARATORS = "\t;|,"
_RECORDS_TO_JUDGE = 30


class _Record(NamedTuple):
    """A row's fields, and how many lines lie above it."""

    fields: list[str]
    line: int


def read(path: Path, options: Options) -> Grid:
    """Read a text file's fields, each as text."""
    text = _skip_lines(_decode(path, options.encoding), options.skip_rows)
    if not text or text.isspace():
        raise InputError(f"{path} is empty{', after --skip-rows' if options.skip_rows else ''}.")
    separator = options.separator or max(_SEPARATORS, key=lambda each: _regularity(text, each))
    records = _records(text, separator, _RECORDS_TO_JUDGE)
    if all(len(record.fields) == 1 for record in records):
        raise InputError(f"{path} has only one column. Give its separator with --separator.")
    if _is_staircase(records):
        return Grid(_staircase(text, separator), separator=separator)

    notes = []
    n_titles = _count_titles(records) if options.header is None else 0
    if n_titles:
        notes.append(title_note(n_titles, separator.join(records[0].fields)))
    records = records[n_titles:]
    text = _skip_lines(text, records[0].line)
    text, n_footnotes = _without_footnotes(text, separator)
    if n_footnotes:
        notes.append(f"Skipped {counted(n_footnotes, 'line')} of plain text below the table.")
    text, width = _with_full_header(text, records, separator, options)
    return Grid(_fields(text, separator, width), separator=separator, notes=tuple(notes))


def _decode(path: Path, encoding: str) -> str:
    problem = f"{path} is not text in the expected encoding"
    advice = (
        "Give its encoding, as in --encoding cp1252 or --encoding utf-16. A file that is not text "
        "needs its own ending: .xlsx, .xls, .ods, .parquet, .sav or .dta."
    )
    try:
        text = path.read_text(encoding)
    except LookupError:
        raise InputError(f"'{encoding}' is not a known encoding.") from None
    except UnicodeError as error:
        raise InputError(f"{problem} ({error}). {advice}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{problem}: line {line} holds a NUL. {advice}")
    return text


def _skip_lines(text: str, count: int) -> str:
    return "".join(text.split("\n", count)[count:])


def _records(text: str, separator: str, most: int | None = None) -> list[_Record]:
    """Return the first rows that are not blank. A quoted field may run over several lines."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records: list[_Record] = []
    line = 0
    try:
        for fields in reader:
            if separator.join(fields).strip():
                records.append(_Record([field.strip() for field in fields], line))
            if len(records) == most:
                break
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"Line {line + 1} may open a quote that never closes: {error}.") from error
    return records


def _widths(records: list[_Record]) -> Counter[int]:
    """Count the rows of each width but one."""
    return Counter(len(record.fields) for record in records if len(record.fields) > 1)


def _regularity(text: str, separator: str) -> tuple[int, bool]:
    """Count the rows that this separator cuts into one and the same number of fields."""
    records = _records(text, separator, _RECORDS_TO_JUDGE)
    cuts_the_first = bool(_widths(records[:1]))
    return max(_widths(records).values(), default=0), cuts_the_first


def _usual_width(records: list[_Record]) -> int:
    return _widths(records).most_common(1)[0][0]


def _is_staircase(records: list[_Record]) -> bool:
    """Tell whether each row is one field longer than the last, as in a lower triangle."""
    steps = [len(below.fields) - len(above.fields) for above, below in pairwise(records[1:])]
    return len(steps) >= 2 and set(steps) == {1}


def _staircase(text: str, separator: str) -> pd.DataFrame:
    rows = [record.fields for record in _records(text, separator)]
    if len(rows[0]) == len(rows[-1]) - 1:
        rows[0].insert(0, "")  # The header leaves out the corner above the rows' names.
    width = max(map(len, rows))
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=str)


def _count_titles(records: list[_Record]) -> int:
    """Count the rows above the first of the usual width, if that one can be a header."""
    width = _usual_width(records)
    first = next(i for i, record in enumerate(records) if len(record.fields) == width)
    return first if is_wordy(records[first].fields) else 0


def _without_footnotes(text: str, separator: str) -> tuple[str, int]:
    """Take off, and count, the last lines that hold words and no separator."""
    count = 0
    while True:
        rest, _, last = text.rstrip(" \n").rpartition("\n")
        # A lone quote closes a field that began on an earlier line.
        if separator in last or last.count('"') % 2 or not is_word(last):
            return text, count
        text = rest + "\n"
        count += 1


def _with_full_header(
    text: str, records: list[_Record], separator: str, options: Options
) -> tuple[str, int]:
    """Return the text with a first row as wide as the others, and that width."""
    width = _usual_width(records)
    first = records[0].fields
    if width > 2 and len(first) == width - 1 and options.header is not False:
        if all(record.fields[-1] == "" for record in records[1:]):
            return text.replace("\n", separator + "\n", 1), width
        return separator + text, width  # R's write.table gives the rows' names no header.
    if len(first) != width and len(records) > 2:
        raise InputError(
            f"The first line, '{separator.join(first)[:60]}', has {counted(len(first), 'field')}, "
            f"but most have {width}. If a title stands above the header, skip it with --skip-rows."
        )
    return text, len(first)


def _fields(text: str, separator: str, width: int) -> pd.DataFrame:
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
    if '"' in text:
        _check_quotes(cells, separator)
    return pd.DataFrame({i: cells[name].str.strip() for i, name in enumerate(names)})


def _check_quotes(cells: pd.DataFrame, separator: str) -> None:
    """Refuse a field that holds a line break and a whole row's separators."""
    for _, column in cells.items():
        n_separators = column.str.count(re.escape(separator))
        swallowed = column.str.contains("\n") & (n_separators >= cells.shape[1] - 1)
        if swallowed.any():
            raise InputError(
                f"Row {swallowed.argmax()} opens a quote that swallows the next lines. Close it."
            )
