"""From a file to a table of its measurements, with a record of all that was left out or assumed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping, as_label
from loadstone.core.wording import counted, listing
from loadstone.tables.frames import numeric
from loadstone.tables.matrices import with_named_rows
from loadstone.tables.reading import rows
from loadstone.tables.reading.choice import Choice, choose
from loadstone.tables.reading.formats import read_grid
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.header import check_header, with_names
from loadstone.tables.reading.numbers import Parsed, check_marks, evident_mark, parse
from loadstone.tables.reading.options import Options
from loadstone.tables.table import Table

_SHOWN_FORMATS = 6


def read_table(path: Path, options: Options, needed: Sequence[str] | None = None) -> Table:
    """Read a file's measurements, or only the `needed` columns."""
    grid = read_grid(path, options)
    try:
        return _table(with_names(grid, options), options, needed)
    except InputError as error:
        # The cause may lie in how the file was opened: at the wrong sheet, say.
        raise InputError(" ".join([str(error), *grid.notes])) from error


def column_names(path: Path, options: Options) -> list[str]:
    """Return the names of all of a file's columns."""
    return list(with_names(read_grid(path, options), options).cells.columns)


def _table(grid: Grid, options: Options, needed: Sequence[str] | None) -> Table:
    choice = choose(grid, options, needed)
    limits.check_columns(len(choice.candidates))
    evident = options.decimal or evident_mark(grid.cells[choice.candidates])
    decimal = evident or ("," if grid.separator == ";" else ".")
    names = list(grid.cells.columns)
    columns = {name: parse(grid.cells[name], decimal, options.missing) for name in names}
    if options.header is None and not grid.named:
        check_header(columns)
    if needed is None:
        grid, columns = _without_totals(grid, columns, choice)

    of_groups = None if options.group is None else columns.pop(options.group)
    ids = rows.id_columns(columns, choice)
    text = [n for n in choice.candidates if columns[n].is_text and n not in choice.chosen]
    left_out = choice.left_out | dict.fromkeys(text, "holds text")
    left_out |= dict.fromkeys(ids, "identifies the rows")
    measured = {name: column for name, column in columns.items() if name not in left_out}
    if not measured and needed is None:
        raise InputError(
            "The file has no column of numbers to fit. See --separator, --decimal and --skip-rows."
        )
    if options.decimal is None:
        for name, column in measured.items():
            check_marks(grid.cells[name], column.values, decimal, evident is not None)

    id_column = ids[0] if ids else None
    kept = rows.without_blank_rows(grid.cells, id_column)
    frame = _frame(measured, kept.index, rows.row_labels(kept, id_column))
    all_numbers = {n: c.values for n, c in columns.items() if not c.is_text and n not in ids}
    if needed is None and len(all_numbers) == len(frame):  # Only here is a matrix still whole.
        square = pd.DataFrame(all_numbers, kept.index).set_axis(frame.index)
        frame.index = with_named_rows(square).index
    if n_blank := len(grid.cells) - len(frame):
        grid = grid.noting(f"{counted(n_blank, 'blank row')} of the file held nothing to read.")
    if decimal == grid.separator and options.decimal is None:
        grid = grid.noting("A comma within a quoted number was read as the decimal mark.")
    return Table(
        frame.columns,
        frame,
        left_out={name: left_out[name] for name in columns if name in left_out},
        notes=(*grid.notes, *_format_notes(measured), *rows.doubt_about_last(frame.index)),
        missing_codes=(*options.missing, *grid.missing_codes),
        labels={name: label for name, label in grid.labels.items() if name in measured},
        non_answers=grid.non_answers,
        grouping=of_groups and _grouping(grid, str(options.group), of_groups, kept.index),
    )


def _grouping(grid: Grid, name: str, column: Parsed, kept: pd.Index) -> Grouping:
    """Name each row's group by its text, its code's label, or else its code. It may have none."""
    codes = column.values.dropna()
    cells = pd.concat([column.words, codes.astype(object)]).reindex(kept)
    labels = grid.value_labels.get(name, {})
    is_ordered = bool(labels)
    if len(set(labels.values())) < len(labels):  # Such labels would merge groups.
        labels = {}
    positions, values = pd.factorize(cells, sort=is_ordered)
    groups = tuple(labels.get(each) or as_label(each) for each in values)
    return Grouping(name, groups, positions, is_ordered)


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


def _frame(measured: Mapping[str, Parsed], kept: pd.Index, labels: pd.Index) -> pd.DataFrame:
    for name, column in measured.items():
        if len(column.words):
            position = int(kept.searchsorted(column.words.index[0]))
            raise _stray_word(name, column.words, position, labels)
    frame = pd.DataFrame({name: column.values for name, column in measured.items()}, kept)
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
            row = values.index[
                int(values.argmin())
            ]  # If brackets mean a minus sign, this one has them.
            examples.append(f"'{column.formatted[row]}' as {values[row]:.12g} in {listing([name])}")
    if len(examples) > _SHOWN_FORMATS:
        examples[_SHOWN_FORMATS:] = [f"and so in {len(examples) - _SHOWN_FORMATS} more columns"]
    return [f"Formatted numbers were read: {'; '.join(examples)}."] if examples else []
