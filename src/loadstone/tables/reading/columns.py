"""From a grid of cells to a table: which row is the header, and which columns are measurements."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing
from loadstone.tables.frames import numeric
from loadstone.tables.reading.cells import Grid, read_cells
from loadstone.tables.reading.numbers import (
    MISSING,
    NUMBER,
    Parsed,
    decimal_mark,
    likely_code,
    parse,
)
from loadstone.tables.reading.options import Options
from loadstone.tables.table import Table

_UNNAMED = "(unnamed first column)"
_ID = re.compile(r"(?i:^(id|uid|uuid|unnamed: 0|\.\.\.1|row_?names?)$|[ _.-]id$)|[a-z]I[dD]$")
_PERHAPS_ID = re.compile(
    r"(?i)^(case|subj(ect)?|participant|respondent|person|pupil|student|patient|record|row|index"
    r"|obs|serial|key|code|p|s)?[ _.-]?(id|no|nr|num|number|#)?\.?$|^id[ _.-]"
)
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|mean|average):?")


def read_table(path: Path, options: Options, needed: Sequence[str] | None = None) -> Table:
    """Read a file's measurements, or only the `needed` columns, and record what was left out."""
    grid = read_cells(path, options)
    cells = _named(grid, options)
    names = list(cells.columns)
    chosen, excluded = _match(options.columns, names), _match(options.exclude, names)
    if needed is not None:
        chosen = [name for name in names if name in needed]
    if options.id_column is not None and options.id_column not in names:
        raise InputError(f"There is no column '{options.id_column}', only {listing(names)}.")

    left_out = dict.fromkeys(excluded, "was excluded")
    if options.columns or needed is not None:
        left_out |= {name: "was not chosen" for name in names if name not in chosen}
    candidates = [name for name in names if name not in left_out and name != options.id_column]
    limits.check_columns(len(candidates))
    decimal = options.decimal or decimal_mark(cells[candidates], grid.separator)
    parsed = {name: parse(cells[name], decimal, options.missing) for name in names}
    if options.header is None and not grid.named:
        _check_header({name: parsed[name] for name in names if not parsed[name].is_text})

    ids = [options.id_column] if options.id_column else []
    ids += [n for n in names if n not in (*chosen, *ids) and _is_id(n, parsed[n], n == names[0])]
    left_out |= dict.fromkeys(ids, "identifies the rows")
    cells, index, notes = _label_rows(cells, ids[0] if ids else None)
    values = {}
    for name in (name for name in candidates if name not in ids):
        if parsed[name].is_text and name not in chosen:
            left_out[name] = "holds text"
        else:
            values[name] = _measurement(name, parsed[name], cells, index)
    if not values and needed is None:
        raise InputError(
            f"{path} has no column of numbers to fit. See --separator, --decimal and --skip-rows."
        )
    frame = numeric(pd.DataFrame(values, index))
    left_out = {name: left_out[name] for name in names if name in left_out}
    notes = [*grid.notes, *notes, *_code_notes(frame)]
    return Table(
        frame.columns, frame, left_out=left_out, notes=tuple(notes), missing_codes=options.missing
    )


def _named(grid: Grid, options: Options) -> pd.DataFrame:
    """Name the columns, and drop those that have neither a name nor a cell."""
    if options.header is False:
        cells = pd.concat([pd.DataFrame([grid.first], dtype=str), grid.rest], ignore_index=True)
        cells = cells.loc[:, (cells != "").any()]
        return cells.set_axis([f"V{i + 1}" for i in cells.columns], axis=1)
    if grid.rest.empty:
        raise InputError("The file has a header, but no rows.")
    names = [unicodedata.normalize("NFC", name) for name in grid.first]
    kept = [i for i, name in enumerate(names) if name or (grid.rest[i] != "").any()]
    names = [names[kept[0]] or _UNNAMED, *(names[i] for i in kept[1:])] if kept else []
    advice = "If the first row is a title, give --skip-rows; if it is data, --no-header."
    if "" in names:
        raise InputError(f"Column {kept[names.index('')] + 1} has no name. Give it one. {advice}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The column name {listing(repeated)} is repeated. Rename it, or number the columns "
            f"with --no-header --skip-rows {options.skip_rows + 1}. {advice}"
        )
    return grid.rest[kept].set_axis(names, axis=1)


def _check_header(columns: dict[str, Parsed]) -> None:
    """Refuse a first row that looks like data, unless it plainly numbers the columns."""
    names = [name for name in columns if name != _UNNAMED]
    if not names or not all(
        re.fullmatch(NUMBER, name.replace(",", ".")) or name.lower() in MISSING for name in names
    ):
        return
    counts_up = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    fractions = any((columns[name].values % 1 > 0).any() for name in names)
    if not (counts_up and (fractions or len(names) > 7)):
        raise InputError(
            f"The first row, {listing(names, 4)}, looks like data and not a header. Give "
            "--no-header if it is data, or --header if these are the columns' names."
        )


def _match(patterns: Sequence[str], names: list[str]) -> list[str]:
    """Return the columns that are named: in full, in a list with commas, or with wildcards."""
    found: list[str] = []
    for pattern in (unicodedata.normalize("NFC", each) for each in patterns):
        for part in [pattern] if pattern in names else map(str.strip, pattern.split(",")):
            matches = [part] if part in names else [n for n in names if fnmatchcase(n, part)]
            if not matches:
                raise InputError(f"There is no column '{part}', only {listing(names)}.")
            found += matches
    return found


def _is_id(name: str, column: Parsed, is_first: bool) -> bool:
    if name == _UNNAMED:
        return True
    if column.is_text:
        return bool(
            _ID.search(name) or (is_first and column.words.nunique() > 0.9 * len(column.words))
        )
    values = column.values.dropna()
    if values.empty or (values % 1).any():
        return False
    steps = np.diff(values)
    # "lipid" is a measurement; but whole numbers that never repeat in many rows hardly are.
    many_distinct = len(values) >= 50 and values.is_unique and name.lower().endswith("id")
    counts_rows = len(values) >= 10 and (steps == 1).all()
    climbs = len(values) >= 10 and is_first and (steps > 0).all()
    return bool(
        _ID.search(name)
        or many_distinct
        or counts_rows
        or climbs
        or (_PERHAPS_ID.match(name) and values.is_unique)
    )


def _label_rows(
    cells: pd.DataFrame, id_column: str | None
) -> tuple[pd.DataFrame, pd.Index, list[str]]:
    """Drop blank rows. With no IDs, one between others may be a row of no answers, and stays."""
    filled = (cells != "").any(axis=1)
    kept = cells[filled if id_column else filled[::-1].cummax()[::-1]]
    blank = len(cells) - len(kept)
    notes = [f"{counted(blank, 'blank row')} of the file held nothing to read."] if blank else []
    if id_column is None:
        return kept, pd.RangeIndex(1, len(kept) + 1, name="row"), notes
    index = pd.Index(kept[id_column], name="row" if id_column == _UNNAMED else id_column)
    if len(index) and _TOTAL.fullmatch(str(index[-1])):
        raise InputError(f"The last row, '{index[-1]}', looks like a summary. Remove it.")
    return kept, index, notes


def _measurement(name: str, column: Parsed, cells: pd.DataFrame, index: pd.Index) -> np.ndarray:
    if len(column.words):
        position, word = cells.index.get_loc(column.words.index[0]), column.words.iloc[0]
        label = "" if isinstance(index, pd.RangeIndex) else f" ('{index[position]}')"
        raise InputError(
            f"Column '{name}' must hold numbers, but row {position + 1}{label} holds "
            f"'{word[:40]}' ({counted(len(column.words), 'such cell')} in all). Correct the cell, "
            f"declare it with --missing, check --decimal{'' if position else ' and --skip-rows'}, "
            "or leave the column out with --exclude."
        )
    return np.asarray(column.values[cells.index])


def _code_notes(frame: pd.DataFrame) -> list[str]:
    codes = pd.Series({name: likely_code(column) for name, column in frame.items()}).dropna()
    return [
        f"Column {listing(list(group.index))} holds {code:g}, far from its other values, and it "
        f"was read as a number. If it means missing, give --missing={code:g}."
        for code, group in codes.groupby(codes)
    ]
