"""From a column of cells to numbers, and which mark is the decimal one."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.core.errors import InputError
from loadstone.tables.reading.grid import written
from loadstone.tables.reading.notation import (
    CURRENCIES,
    MISSING,
    OTHER_MARK,
    Number,
    missing_ranges,
    plain,
    read_number,
)

_SPACES = " \u00a0\u202f"
_AROUND = f'[-+−()"%{CURRENCIES}{_SPACES}]*'


class Parsed(NamedTuple):
    """A column as numbers, with those of its cells that took more than reading."""

    values: pd.Series
    words: pd.Series
    """The cells that are neither numbers nor missing."""
    formatted: pd.Series
    """The cells that were read through a format, such as a percent sign."""

    @property
    def is_text(self) -> bool:
        """Whether this is a column of text, and not one of numbers with some stray words."""
        numbers = int(self.values.count())
        return len(self.words) > numbers and (numbers == 0 or self.words.nunique() > 3)

    def without(self, row: int) -> "Parsed":
        """Return the column less one row."""
        return Parsed(*(part.drop(row, errors="ignore") for part in self))


def parse(cells: pd.Series, decimal: str, codes: tuple[str, ...]) -> Parsed:
    """Read a column, in which the usual markers and the user's codes mean missing."""
    markers = (code.strip().replace("−", "-").lower() for code in codes)
    column = _parse_cells(cells, decimal, (*MISSING, *markers))
    values = column.values
    for low, high in missing_ranges(codes, str(cells.name)):
        values = values.mask(values.between(low, high))
    return column._replace(values=values)


def _parse_cells(cells: pd.Series, decimal: str, markers: tuple[str, ...]) -> Parsed:
    """Read the cells, whose index gives their positions."""
    text = written(cells).str.replace("−", "-").str.strip('"')
    values = np.full(len(cells), np.nan)
    if len(text) < len(cells):
        stored = cells.drop(text.index)
        values[stored.index] = stored.astype(float)
    text = text[~text.str.lower().isin(markers)]
    is_plain = text.str.fullmatch(plain(decimal))
    bare = text[is_plain].str.replace(",", ".").astype("float64[pyarrow]")
    values[bare.index] = bare.to_numpy(float)
    others = text[~is_plain]
    if others.empty:
        return Parsed(pd.Series(values), others, others)
    formatted = _formatted(others, decimal, has_bare=bool((bare != 0).any()))
    values[formatted.index] = formatted
    return Parsed(pd.Series(values), others.drop(formatted.index), others[formatted.index])


def _formatted(cells: pd.Series, decimal: str, has_bare: bool) -> pd.Series:
    """Read the cells that are numbers in the column's one unit. Any others remain words."""
    cells = cells[~cells.str.contains("[A-Za-z:/]")]  # This only saves time.
    read = {cell: number for cell in cells.unique() if (number := read_number(cell, decimal))}
    cells = cells[cells.isin(list(read))]
    numbers = pd.DataFrame([read[cell] for cell in cells], cells.index, Number._fields)
    if numbers.empty:
        return pd.Series(index=cells.index, dtype=float)
    units = numbers["unit"]
    signs = units[units != ""]
    unit = signs.mode()[0] if len(signs) else ""
    # Beside 45%, a bare 45 could be 45% or 4,500%. Beside $12, it can only be $45.
    if unit == "%" and has_bare:
        unit = ""
    return numbers.loc[units.isin(["", unit]), "value"]


def evident_mark(cells: pd.DataFrame) -> str | None:
    """Return the decimal mark of most cells that can be read in only one way, if there are any."""
    text = pd.concat([pd.Series(dtype=str), *(written(column) for _, column in cells.items())])
    counts = {mark: _count_evidence(text, mark) for mark in OTHER_MARK}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def check_marks(cells: pd.Series, values: pd.Series, decimal: str, is_evident: bool) -> None:
    """Refuse a column in which cells such as 2,514 may have been misread a thousandfold.

    The column's other numbers are the witnesses: beside 980, that cell is hardly 2.514.
    """
    text = written(cells)
    if text.empty:
        return
    text = text[values.reindex(text.index).notna().to_numpy()]
    for mark in OTHER_MARK:
        ambiguous = text.str.fullmatch(_either_way(mark)).to_numpy()
        has_mark = text.str.contains(mark, regex=False).to_numpy()
        if not ambiguous.any() or (has_mark & ~ambiguous).any():
            continue
        marked = text[ambiguous]
        others = values.drop(marked.index).dropna().abs()
        as_fraction = values[marked.index].abs().median() / (1 if mark == decimal else 1000)
        looks_like_thousands = others.quantile(0.9) > 10 * as_fraction
        if mark == decimal:
            doubtful = looks_like_thousands
        else:
            could_be_a_slip = (others % 1 > 0).any() or not is_evident
            doubtful = could_be_a_slip and not looks_like_thousands
        if doubtful:
            raise InputError(
                f"In column '{cells.name}', row {marked.index[0] + 1} holds '{marked.iloc[0]}', "
                f"where '{mark}' could be a decimal mark or could separate thousands. Give "
                f"--decimal '{mark}' if it is the first, or --decimal '{OTHER_MARK[mark]}' if not."
            )


def _either_way(mark: str) -> str:
    return rf"{_AROUND}[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}{_AROUND}"


def _count_evidence(text: pd.Series, mark: str) -> int:
    """Count the cells such as 0.5, 1,250.5 and 1,250,000, which all show the mark to be a point."""
    other = OTHER_MARK[mark]
    groups = rf"[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+"
    fraction = rf"([0-9]*|{groups})[{mark}][0-9]+([eE][-+]?[0-9]+)?"
    millions = rf"[1-9][0-9]{{0,2}}([{other}][0-9]{{3}}){{2,}}"
    shows = text.str.fullmatch(f"{_AROUND}({fraction}|{millions}){_AROUND}")
    return int((shows & ~text.str.fullmatch(_either_way(mark))).sum())
