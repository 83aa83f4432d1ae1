"""Which rows of a file are observations, and what labels them."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from loadstone.core.errors import InputError
from loadstone.tables.reading.choice import EXCLUDED, Choice
from loadstone.tables.reading.header import UNNAMED
from loadstone.tables.reading.numbers import Parsed
from loadstone.tables.warnings.odd_rows import find_totals

_TOTAL = re.compile(
    r"(?i)(grand )?(totals?|sum|mean|average|median|minimum|maximum|variance"
    r"|std|stdev|std\.? dev\.?|standard deviation):?"
)
_SUMMARY_OR_NAME = re.compile(r"(?i)sd|min|max|n|count")
_ID = re.compile(r"(?i:^(id|uid|uuid|unnamed: 0|\.\.\.1|row_?names?)$|[ _.-]id$)|[a-z]I[dD]$")
_PERHAPS_ID = re.compile(
    r"(?i)^(case|subj(ect)?|participant|respondent|person|pupil|student|patient|record|row|index"
    r"|obs|serial|key|code|p|s)?[ _.-]?(id|no|nr|num|number|#)?\.?$|^id[ _.-]"
)
_MOST_WORDS_IN_A_NAME = 4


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
    labels: pd.Index = pd.Index(ids, name="row" if id_column == UNNAMED else id_column)
    return labels


def id_columns(columns: Mapping[str, Parsed], choice: Choice) -> list[str]:
    """Return the columns that say who or what a row is, beginning with the one that labels it."""
    first = next(iter(columns), "")
    free = [name for name in columns if name not in choice.chosen]
    ids = [name for name in free if _is_id(name, columns[name], name == first)]
    if choice.id_column:
        return [choice.id_column, *ids]
    # A column that was excluded may have been so for privacy, and is not made the label.
    allowed = [name for name in free if choice.left_out.get(name) != EXCLUDED]
    return ids or [name for name in allowed if _holds_names(columns[name])][:1]


def _is_id(name: str, column: Parsed, is_first: bool) -> bool:
    if name == UNNAMED:
        return True
    if column.is_text:
        return bool(_ID.search(name)) or (is_first and _mostly_distinct(column.words))
    values = column.values.dropna()
    if values.empty or (values % 1).any():
        return False
    # The last column of a triangle holds a lone 1, which is distinct for want of others.
    distinct = values.is_unique and len(values) >= min(2, len(column.values))
    steps = np.diff(values)
    # "lipid" is a measurement; but whole numbers that never repeat in many rows hardly are.
    many_distinct = len(values) >= 50 and distinct and name.lower().endswith("id")
    counts_rows = len(values) >= 10 and (steps == 1).all()
    climbs = len(values) >= 10 and is_first and (steps > 0).all()
    named_so = _ID.search(name) or (_PERHAPS_ID.match(name) and distinct)
    return bool(named_so or many_distinct or counts_rows or climbs)


def _holds_names(column: Parsed) -> bool:
    """Tell whether a column gives each row a name: not a date, and not a comment."""
    words = column.words
    if len(words) < max(3, 0.9 * len(column.values)) or not _mostly_distinct(words):
        return False
    short = words.str.count(" ") < _MOST_WORDS_IN_A_NAME
    dated = words.str.contains("^[0-9]|[0-9], [0-9]{4}")
    return bool((short & ~dated).mean() > 0.9)


def _mostly_distinct(words: pd.Series) -> bool:
    return bool(words.nunique() > 0.9 * len(words))
