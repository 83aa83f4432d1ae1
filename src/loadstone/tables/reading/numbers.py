"""From cells of text to numbers: the decimal mark, and the ways of saying "missing"."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.core.errors import InputError

NUMBER = r"[-+−]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)"
MISSING = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null")

_COMMON_CODES = (-9999, -999, -99, -88, -9, 88, 99, 999, 9999)


class Parsed(NamedTuple):
    """A column as numbers, and those of its cells that are neither numbers nor missing."""

    values: pd.Series
    words: pd.Series

    @property
    def is_text(self) -> bool:
        """Whether this is a column of text, and not one of numbers with some stray words."""
        numbers = int(self.values.count())
        return len(self.words) > numbers and (numbers == 0 or self.words.nunique() > 3)


def parse(cells: pd.Series, decimal: str, codes: tuple[str, ...]) -> Parsed:
    """Read a column, in which the usual markers and the user's codes mean missing."""
    codes = tuple(code.strip().replace("−", "-") for code in codes)
    numeric_codes = pd.to_numeric(pd.Series(codes, dtype=str).str.replace(",", "."), "coerce")
    if cells.dtype.kind in "fiu":
        values, words = cells.astype(float), cells.iloc[:0]
    else:
        text = cells.str.replace("−", "-").str.strip('"')
        absent = text.str.lower().isin([*MISSING, *map(str.lower, codes)])
        if decimal == ",":  # Swapping the marks makes a point in a number stand out as a word.
            text = text.str.replace(".", "·").str.replace(",", ".")
        is_number = text.str.fullmatch(NUMBER) & ~absent
        values = text.where(is_number).astype("float64[pyarrow]").astype(float)
        words = cells[~is_number & ~absent]
    return Parsed(values.mask(values.isin(numeric_codes.dropna())), words)


def decimal_mark(cells: pd.DataFrame, separator: str | None) -> str:
    """Tell the decimal mark from the cells, unless it could as well separate thousands."""
    columns = [column for _, column in cells.items() if column.dtype.kind not in "fiu"]
    text = pd.concat([pd.Series([], dtype=str), *columns])
    commas, points = (
        text[text.str.fullmatch(rf"[-+−]?\d*{mark}\d+([eE][-+]?\d+)?")] for mark in (",", r"\.")
    )
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    unusual = (mark == ",") != (separator == ";")
    if unusual and len(marked) and marked.str.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}").all():
        raise InputError(
            f"In '{marked.iloc[0]}', '{mark}' could be a decimal mark or could separate thousands. "
            f"Give --decimal '{mark}' if it is the first; if not, save the numbers without it."
        )
    return mark


def likely_code(values: pd.Series) -> float | None:
    """Return a value such as −99 that lies so far from all the others that it may mean missing."""
    suspect = values.isin(_COMMON_CODES)
    others = values[~suspect].dropna()
    if len(others) >= 10 and (span := others.max() - others.min()):
        for code in np.unique(values[suspect]):
            if not others.min() - span < code < others.max() + span:
                return float(code)
    return None
