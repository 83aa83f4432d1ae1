"""From a column of cells to numbers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.tables.reading.grid import written
from loadstone.tables.reading.notation import MISSING, Number, plain, read_number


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
    codes = tuple(code.strip().replace("−", "-").lower() for code in codes)
    column = _parse_cells(cells, decimal, (*MISSING, *codes))
    numbers = [read_number(code.replace(",", "."), ".") for code in codes]
    if numeric_codes := [number.value for number in numbers if number]:
        return column._replace(values=column.values.mask(column.values.isin(numeric_codes)))
    return column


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
