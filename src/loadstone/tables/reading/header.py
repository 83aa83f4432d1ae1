"""Which row names the columns, and which rows around it are no data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import pandas as pd

from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.notation import MISSING, count_numbers, is_number, is_word, plain
from loadstone.tables.reading.numbers import Parsed
from loadstone.tables.reading.options import Options

UNNAMED = "(unnamed first column)"

_ROWS_TO_JUDGE = 30
_MOST_CAPTIONS = 3
_AS_PLAIN = str.maketrans(",−", ".-")
_QUALTRICS_ID = "ResponseId"
_QUALTRICS_RECORDS = (
    *("StartDate", "EndDate", "RecordedDate", "Duration (in seconds)", "Progress", "Finished"),
    *("Status", "IPAddress", "LocationLatitude", "LocationLongitude", "ExternalReference"),
    *("RecipientLastName", "RecipientFirstName", "RecipientEmail", "DistributionChannel"),
    *("UserLanguage", "Q_RecaptchaScore"),
)


def with_names(grid: Grid, options: Options) -> Grid:
    """Return the rows of data, under their columns' names."""
    if grid.named:
        return _named(grid, list(grid.cells.columns), options)
    grid = grid.from_row(int((grid.cells != "").any(axis=1).argmax()))
    if options.header is False:
        cells = grid.cells.loc[:, (grid.cells != "").any()]
        return replace(grid, cells=cells.rename(columns=lambda position: f"V{position + 1}"))
    if options.header is None:
        grid = _without_titles(grid)
    grid = _named(grid.from_row(1), _top(grid.cells)[0], options)
    return _without_captions(_without_qualtrics_rows(grid), options)


def check_header(columns: Mapping[str, Parsed]) -> None:
    """Refuse a first row that looks like data, unless it plainly numbers the columns."""
    names = [name for name, column in columns.items() if name != UNNAMED and not column.is_text]
    if not names or not all(_could_be_a_cell(name, columns[name]) for name in names):
        return
    counts_up = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    fractions = any((columns[name].values % 1 > 0).any() for name in names)
    if not (counts_up and (fractions or len(names) > 7)):
        raise InputError(
            f"The first row, {listing(names, 4)}, looks like data and not a header. Give "
            "--no-header if it is data, or --header if these are the columns' names."
        )


def is_wordy(row: Sequence[str]) -> bool:
    """Tell whether a row holds no number, and words in most of the cells that it fills."""
    filled = [cell for cell in row if cell]
    return count_numbers(filled) == 0 and sum(map(is_word, filled)) > max(1, len(filled) / 2)


def title_note(count: int, first: str) -> str:
    """Say what was skipped above the header."""
    return f"Skipped {counted(count, 'line')} above the header, beginning '{first[:40]}'."


def _could_be_a_cell(name: str, column: Parsed) -> bool:
    """Tell whether a name is like the cells below it. Above bare numbers, 25% is not."""
    is_bare = name.lower() in MISSING or re.fullmatch(plain("."), name.translate(_AS_PLAIN))
    return bool(is_bare or (is_number(name) and len(column.formatted)))


def _top(cells: pd.DataFrame) -> list[list[str]]:
    """Return the first rows as text, without the quotes that a space before them has kept."""
    rows = cells.head(_ROWS_TO_JUDGE).astype(str).to_numpy()
    return [[re.sub(r'^"(.*)"$', r"\1", cell) for cell in row] for row in rows]


def _without_titles(grid: Grid) -> Grid:
    """If the first row cannot name the columns, look for one that can, above all the numbers."""
    rows = _top(grid.cells)
    if _can_name(rows[0], rows[1:]):
        return grid
    for position, row in enumerate(rows):
        if count_numbers(row) >= 2:
            break
        if is_wordy(row) and _can_name(row, rows[position + 1 :]):
            title = " ".join(filter(None, rows[0]))
            return grid.from_row(position).noting(title_note(position, title))
    return grid


def _can_name(row: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row gives each column in use a name of its own. The first needs none."""
    names = [name for i, name in enumerate(row) if name or any(other[i] for other in below)]
    return all(names[1:]) and len(set(names)) == len(names)


def _named(grid: Grid, header: list[str], options: Options) -> Grid:
    """Name the columns, and drop those that have neither a name nor a cell."""
    cells = grid.cells
    if cells.empty:
        raise InputError("The file has a header, but no rows.")
    kept = [i for i, name in enumerate(header) if name or (cells.iloc[:, i] != "").any()]
    names = [unicodedata.normalize("NFC", header[i]) for i in kept]
    if names[:1] == [""]:
        names[0] = UNNAMED
    advice = "If the first row is a title, give --skip-rows; if it is data, --no-header."
    if "" in names:
        raise InputError(f"Column {kept[names.index('')] + 1} has no name. Give it one. {advice}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The column name {listing(repeated)} is repeated. Rename it, or number the columns "
            f"with --no-header --skip-rows {options.skip_rows + 1}. {advice}"
        )
    return replace(grid, cells=cells.iloc[:, kept].set_axis(names, axis=1))


def _without_captions(grid: Grid, options: Options) -> Grid:
    """Skip rows of units or questions: those with no number, and words above most numbers."""
    rows = _top(grid.cells)
    numeric = [any(map(is_number, column)) for column in zip(*rows, strict=True)]
    codes = [code.strip().lower() for code in options.missing]
    captions = []
    for row in rows[:_MOST_CAPTIONS]:
        words = [cell for cell in compress(row, numeric) if is_word(cell)]
        words = [word for word in words if word.lower() not in codes]
        if len(words) < max(2, sum(numeric) / 2) or count_numbers(row):
            break
        captions.append(words[0][:40])
    if not captions:
        return grid
    return grid.from_row(len(captions)).noting(
        f"Skipped {counted(len(captions), 'row')} under the header, with words such as "
        f"'{captions[0]}' in place of numbers. If these are the names, give --skip-rows."
    )


def _without_qualtrics_rows(grid: Grid) -> Grid:
    """Take an export's questions as labels, and set aside what Qualtrics records by itself."""
    top = grid.cells.head(2).astype(str)
    has_import_ids = len(top) == 2 and top.iloc[1].str.startswith('{"ImportId"').any()
    # An export for Excel has the questions alone.
    has_questions = _QUALTRICS_ID in top and top[_QUALTRICS_ID].iloc[0] == "Response ID"
    if not (has_import_ids or has_questions):
        return grid
    grid = replace(
        grid.from_row(2 if has_import_ids else 1),
        labels={str(name): " ".join(text.split()) for name, text in top.iloc[0].items() if text},
        set_aside={name: "is Qualtrics's own record" for name in _QUALTRICS_RECORDS if name in top},
        id_column=_QUALTRICS_ID if _QUALTRICS_ID in top else None,
    )
    return grid.noting("The rows that Qualtrics puts under the header were read as labels.")
