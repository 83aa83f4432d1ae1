"""Rows that lie so far from the others that they drive the result."""

from typing import NamedTuple

import numpy as np

from loadstone.analytic.patterns import Indices
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array, row_blocks

_FAR_CELL = 12  # In sds of the bulk of a column.
_FAR_ROW = 6  # The same, as a root mean square over a row.
_LEAST_SHARE = 0.2
_LEAST_CELLS = 10
_DECILE_RANGE = 2.563  # From the first decile of a Gaussian to the last, in sds.


class Outliers(NamedTuple):
    """Far rows, and the column that they weigh on most."""

    positions: Indices
    """The farthest first."""
    column: int
    share: float
    """The share of that column's variance that comes from these rows."""


def find_outliers(x: Array, statistics: Statistics, sample: Array) -> Outliers | None:
    """Find far rows, if together they make up much of some column's variance.

    The bulk of each column is judged from `sample`. A column that is empty there is passed over.
    """
    center, sd = np.transpose([_bulk(column) for column in sample.T])
    candidates = _rows_outside(x, center - _FAR_ROW * sd, center + _FAR_ROW * sd)
    distances = np.abs(x[candidates] - center) / sd
    farthest = np.nanmax(distances, axis=1)
    typical = np.sqrt(np.nansum(distances**2, axis=1) / x.shape[1])
    far = (farthest > _FAR_CELL) | (typical > _FAR_ROW)
    positions = candidates[far][np.argsort(-farthest[far], kind="stable")]

    judged = np.isfinite(sd)
    squares = np.nansum((x[positions] - statistics.mean) ** 2, axis=0)
    all_squares = statistics.counts * statistics.variance
    shares = np.divide(
        squares, all_squares, out=np.zeros_like(sd), where=judged & (all_squares > 0)
    )
    if shares.max() < _LEAST_SHARE:
        return None
    return Outliers(positions, int(shares.argmax()), float(shares.max()))


def _bulk(column: Array) -> tuple[float, float]:
    """Return a centre and an sd that far cells cannot move; NaN if nearly all cells are equal."""
    seen = column[np.isfinite(column)]
    if len(seen) < _LEAST_CELLS:
        return np.nan, np.nan
    low, high = np.quantile(seen, [0.1, 0.9], method="nearest")
    if low == high:
        return np.nan, np.nan
    # Where most cells lie at a floor, as blank pixels do, the other values show the true spread.
    quartiles = np.quantile(np.unique(seen), [0.25, 0.75], method="lower")
    width = max(high - low, float(np.ptp(quartiles)))
    return (low + high) / 2, width / _DECILE_RANGE


def _rows_outside(x: Array, low: Array, high: Array) -> Indices:
    outside = np.empty(len(x), dtype=bool)
    for block in row_blocks(*x.shape):
        outside[block] = ((x[block] < low) | (x[block] > high)).any(axis=1)
    return np.flatnonzero(outside)
