"""The columns that say who or what a row is, and measure nothing."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from loadstone.tables.reading.header import UNNAMED
from loadstone.tables.reading.numbers import Parsed

_ID = re.compile(r"(?i:^(id|uid|uuid|unnamed: 0|\.\.\.1|row_?names?)$|[ _.-]id$)|[a-z]I[dD]$")
_PERHAPS_ID = re.compile(
    r"(?i)^(case|subj(ect)?|participant|respondent|person|pupil|student|patient|record|row|index"
    r"|obs|serial|key|code|p|s)?[ _.-]?(id|no|nr|num|number|#)?\.?$|^id[ _.-]"
)
_MOST_WORDS_IN_A_NAME = 4


def identifiers(columns: Mapping[str, Parsed], first: str) -> list[str]:
    """Return the ID columns, in order. `first` is the name of the file's first column."""
    return [name for name, column in columns.items() if _is_id(name, column, name == first)]


def names_column(columns: Mapping[str, Parsed]) -> str | None:
    """Return the first column that gives each row a name: not a date, and not a comment."""
    return next((name for name, column in columns.items() if _holds_names(column)), None)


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
    words = column.words
    if len(words) < max(3, 0.9 * len(column.values)) or not _mostly_distinct(words):
        return False
    short = words.str.count(" ") < _MOST_WORDS_IN_A_NAME
    dated = words.str.contains("^[0-9]|[0-9], [0-9]{4}")
    return bool((short & ~dated).mean() > 0.9)


def _mostly_distinct(words: pd.Series) -> bool:
    return bool(words.nunique() > 0.9 * len(words))
