"""Which rows of a file are observations, and what labels them."""

import re
from collections.abc import Mapping

import pandas as pd

from loadstone.core.errors import InputError
from loadstone.tables.reading.header import UNNAMED
from loadstone.tables.reading.numbers import Parsed
from loadstone.tables.warnings.totals import find_totals

_TOTAL = re.compile(
    r"(?i)(grand )?(totals?|sum|mean|average|median|minimum|maximum|variance"
    r"|std|stdev|std\.? dev\.?|standard deviation):?"
)
_SUMMARY_OR_NAME = re.compile(r"(?i)sd|min|max|n|count")


def row_of_totals(columns: Mapping[str, Parsed]) -> tuple[int, str] | None:
    """Return the position of a lone row of totals, and whether it holds sums or means."""
    numbers = pd.DataFrame({name: c.values for name, c in columns.items() if not c.is_text})
    numbers = numbers.dropna(how="all")
    if len(numbers) == len(numbers.columns):
        return None  # In a covariance matrix, the row of a total score is such a sum.
    totals = find_totals(numbers.to_numpy())
    if totals is None:
        return None
    position = int(numbers.index[totals.position])
    if len(totals.block) > 1:
        raise InputError(
            f"Row {position + 1} holds the {totals.kind} of the rows above row "
            f"{numbers.index[totals.block.start] + 1}. Remove it, and any other summary beside it."
        )
    return position, totals.kind


def doubt_about_last(labels: pd.Index) -> list[str]:
    """Return a note if the last row's label may be a summary's, or as well a name such as Max."""
    if len(labels) and _SUMMARY_OR_NAME.fullmatch(str(labels[-1])):
        return ["The last row is labelled like a summary, but was read. If it is one, remove it."]
    return []


def without_blank_rows(cells: pd.DataFrame, id_column: str | None) -> pd.DataFrame:
    """Drop blank rows. With no IDs, one between others may be a row of no answers, and stays."""
    filled = (cells != "").any(axis=1)
    if id_column:
        return cells[filled]
    has_more_below = filled[::-1].cummax()[::-1]
    return cells[has_more_below]


def row_labels(cells: pd.DataFrame, id_column: str | None) -> pd.Index:
    """Label the rows by their IDs, or else number them from 1."""
    if id_column is None:
        return pd.RangeIndex(1, len(cells) + 1, name="row")
    ids = cells[id_column]
    if ids.dtype == object:
        ids = ids.astype(str)
    elif ids.dtype.kind == "f" and (ids % 1 == 0).all() and (ids.abs() < 2**63).all():
        ids = ids.astype("int64")  # SPSS stores every number as a float.
    if len(ids) and _TOTAL.fullmatch(str(ids.iloc[-1])):
        raise InputError(f"The last row, '{ids.iloc[-1]}', looks like a summary. Remove it.")
    return pd.Index(ids, name="row" if id_column == UNNAMED else id_column)
