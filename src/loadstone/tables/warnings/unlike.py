"""Columns unlike the rest, such as age, sex or a serial number among a questionnaire's items."""

import numpy as np

from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array

_LEAST_ROWS = 30
_MOST_SHARE = 0.4  # Past this, the table is a mixed one, and has no rest to be unlike.
_LONGEST_SCALE = 11
_LEAST_ON_SCALE = 0.1


def unlike_columns(x: Array, n_rows: int) -> dict[int, str]:
    """Return the position of each such column with what sets it apart, from a sample of n_rows."""
    if len(x) < _LEAST_ROWS:
        return {}
    columns = [column[np.isfinite(column)] for column in x.T]
    levels = [np.unique(column) for column in columns]
    scale = _shared_scale(levels)
    mostly_graded = np.median([len(each) for each in levels]) >= 4

    reasons = {}
    for position, (column, values) in enumerate(zip(columns, levels, strict=True)):
        if len(column) < _LEAST_ROWS or len(values) < 2:
            continue
        if len(values) == len(column) and _is_serial(values, n_rows):
            reasons[position] = "numbers the rows"
        elif len(values) == 2 and mostly_graded:
            reasons[position] = "has only two values"
        elif len(scale) and _is_off_scale(column, scale):
            reasons[position] = f"is not on their scale of {scale[0]:g} to {scale[-1]:g}"
    return reasons if len(reasons) <= _MOST_SHARE * len(columns) else {}


def _shared_scale(levels: list[Array]) -> Array:
    """Return the few whole numbers that most columns are rated on, or nothing if there are none."""
    ratings = [each for each in levels if len(each) <= _LONGEST_SCALE and _is_whole(each).all()]
    if len(ratings) <= len(levels) / 2:
        return np.empty(0)
    values, counts = np.unique(np.concatenate(ratings), return_counts=True)
    return np.asarray(values[counts > len(ratings) / 2])


def _is_serial(values: Array, n_rows: int) -> bool:
    """Tell whether distinct values are packed too closely to have been measured."""
    return bool(_is_whole(values).all() and np.ptp(values) < 3 * n_rows)


def _is_off_scale(column: Array, scale: Array) -> bool:
    return bool(np.isin(column, scale).mean() < _LEAST_ON_SCALE)


def _is_whole(values: Array) -> Mask:
    return np.asarray(values == values.round())
