"""From a file to a table of its measurements, with a record of all that was left out or assumed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing
from loadstone.tables.frames import numeric
from loadstone.tables.reading import marks, rows
from loadstone.tables.reading.choice import EXCLUDED, Choice, choose
from loadstone.tables.reading.formats import read_grid
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.header import check_header, with_names
from loadstone.tables.reading.identifiers import identifiers, names_column
from loadstone.tables.reading.numbers import Parsed, parse
from loadstone.tables.reading.options import Options
from loadstone.tables.table import Table

IDENTIFIES = "identifies the rows"

_SHOWN_FORMATS = 6


def read_table(path: Path, options: Options, needed: Sequence[str] | None = None) -> Table:
    """Read a file's measurements, or only the `needed` columns."""
    grid = read_grid(path, options)
    try:
        return _table(with_names(grid, options), options, needed)
    except InputError as error:
        # The cause may lie in how the file was opened: at the wrong sheet, say.
        raise InputError(" ".join([str(error), *grid.notes])) from error


def _table(grid: Grid, options: Options, needed: Sequence[str] | None) -> Table:
    choice = choose(grid, options, needed)
    limits.check_columns(len(choice.candidates))
    evident = options.decimal or marks.evident_mark(grid.cells[choice.candidates])
    decimal = evident or marks.usual_mark(grid.separator)
    columns = {name: parse(cells, decimal, options.missing) for name, cells in grid.cells.items()}
    if options.header is None and not grid.named:
        check_header(columns)
    if needed is None:
        grid, columns = _without_totals(grid, columns, choice)

    ids = _ids(columns, choice)
    text = [n for n in choice.candidates if columns[n].is_text and n not in choice.chosen]
    left_out = choice.left_out | dict.fromkeys(text, "holds text") | dict.fromkeys(ids, IDENTIFIES)
    measured = {name: column for name, column in columns.items() if name not in left_out}
    if not measured and needed is None:
        raise InputError(
            "The file has no column of numbers to fit. See --separator, --decimal and --skip-rows."
        )
    if options.decimal is None:
        for name, column in measured.items():
            marks.check_marks(grid.cells[name], column.values, decimal, evident is not None)

    frame = _frame(grid.cells, measured, ids[0] if ids else None)
    if n_blank := len(grid.cells) - len(frame):
        grid = grid.noting(f"{counted(n_blank, 'blank row')} of the file held nothing to read.")
    if decimal == grid.separator and options.decimal is None:
        grid = grid.noting("A comma within a quoted number was read as the decimal mark.")
    return Table(
        frame.columns,
        frame,
        left_out={name: left_out[name] for name in columns if name in left_out},
        notes=(*grid.notes, *_format_notes(measured), *rows.doubt_about_last(frame.index)),
        missing_codes=options.missing,
        labels={name: label for name, label in grid.labels.items() if name in measured},
        non_answers=grid.non_answers,
    )


def _without_totals(
    grid: Grid, columns: dict[str, Parsed], choice: Choice
) -> tuple[Grid, dict[str, Parsed]]:
    found = rows.row_of_totals({name: columns[name] for name in choice.candidates})
    if found is None:
        return grid, columns
    position, kind = found
    grid = replace(grid, cells=grid.cells.drop(position))
    grid = grid.noting(f"Row {position + 1} holds the {kind} of the other rows, and was left out.")
    return grid, {name: column.without(position) for name, column in columns.items()}


def _ids(columns: Mapping[str, Parsed], choice: Choice) -> list[str]:
    """Return the ID columns, beginning with the one that labels the rows."""
    free = {name: column for name, column in columns.items() if name not in choice.chosen}
    ids = identifiers(free, first=next(iter(columns), ""))
    if choice.id_column:
        return [choice.id_column, *ids]
    if ids:
        return ids
    # A column that was excluded may have been so for privacy, and is not made the label.
    names = names_column({n: c for n, c in free.items() if choice.left_out.get(n) != EXCLUDED})
    return [names] if names else []


def _frame(
    cells: pd.DataFrame, measured: Mapping[str, Parsed], id_column: str | None
) -> pd.DataFrame:
    kept = rows.without_blank_rows(cells, id_column)
    labels = rows.row_labels(kept, id_column)
    for name, column in measured.items():
        if len(column.words):
            position = kept.index.get_loc(column.words.index[0])
            raise _stray_word(name, column.words, position, labels)
    frame = pd.DataFrame({name: column.values for name, column in measured.items()}, kept.index)
    return numeric(frame.set_axis(labels))


def _stray_word(name: str, words: pd.Series, position: int, labels: pd.Index) -> InputError:
    label = "" if isinstance(labels, pd.RangeIndex) else f" ('{labels[position]}')"
    options = "--decimal" if position else "--decimal and --skip-rows"
    return InputError(
        f"Column '{name}' must hold numbers written alike, but row {position + 1}{label} holds "
        f"'{words.iloc[0][:40]}' ({counted(len(words), 'such cell')} in all). Correct the cell, "
        f"declare it with --missing, check {options}, or leave the column out with --exclude."
    )


def _format_notes(measured: Mapping[str, Parsed]) -> list[str]:
    """Show by an example from each column how formatted numbers were read."""
    examples = []
    for name, column in measured.items():
        if column.formatted.empty:
            continue
        values = column.values[column.formatted.index].dropna()
        if len(values):
            row = values.idxmin()  # If brackets mean a minus sign, this one has them.
            examples.append(f"'{column.formatted[row]}' as {values[row]:.12g} in {listing([name])}")
    if len(examples) > _SHOWN_FORMATS:
        examples[_SHOWN_FORMATS:] = [f"and so in {len(examples) - _SHOWN_FORMATS} more columns"]
    return [f"Formatted numbers were read: {'; '.join(examples)}."] if examples else []
