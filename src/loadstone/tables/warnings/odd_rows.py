"""Rows that are unlike the others: those that hold their totals, and those that lie far out."""

from typing import NamedTuple

import numpy as np

from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array, row_blocks

_LONGEST_FOOTER = 6
_SHORTEST_BODY = 5
_ROWS_FOR_SD = 1000
_LEAST_CELLS = 3
_LEAST_SHARE = 0.75  # A row of totals may hold something else under a column or two.
_MOST_DECIMALS = 8

_FAR_CELL = 12  # In sds of the bulk of a column.
_FAR_ROW = 6  # The same, as a root mean square over a row.
_LEAST_OF_VARIANCE = 0.2
_LEAST_FOR_BULK = 10
_DECILE_RANGE = 2.563  # From the first decile of a Gaussian to the last, in sds.


class Totals(NamedTuple):
    """A row that summarises the others."""

    position: int
    kind: str
    """Either "sums" or "means"."""
    block: range
    """The rows that it stands among, which it does not summarise: a row of sds, say."""


def find_totals(x: Array) -> Totals | None:
    """Find, by its values alone, a row of sums or means: the first row, or one of the last few."""
    n = len(x)
    longest = min(_LONGEST_FOOTER, n - _SHORTEST_BODY)
    if longest < 1:
        return None
    sd = np.ma.masked_invalid(x[1 : n - longest][:_ROWS_FOR_SD]).std(axis=0).filled(0)
    all_sums, all_counts = _sums_and_counts(x)
    footers = [range(n - length, n) for length in range(1, longest + 1)]
    for block in (*footers, range(1)):
        block_sums, block_counts = _sums_and_counts(x[block])
        sums = all_sums - block_sums
        counts = all_counts - block_counts
        for position in block:
            if kind := _kind(x[position], sums, sums / counts.clip(1), sd):
                return Totals(position, kind, block)
    return None


def _sums_and_counts(x: Array) -> tuple[Array, Array]:
    seen = np.isfinite(x)
    return x.sum(axis=0, where=seen), seen.sum(axis=0)


def _kind(row: Array, sums: Array, means: Array, sd: Array) -> str | None:
    """Say whether a row holds these sums or these means, if it holds either."""
    unit = _last_digit(row)
    slack = np.maximum(0.51 * unit, 1e-4 * sd)
    # An answer of 3 on a rating scale equals a rounded mean by chance, and so tells nothing.
    precise: Mask = unit < sd / 5
    remote: Mask = np.abs(row - means) > 2 * sd
    # A sum may have been taken before its terms were rounded.
    is_sum = (np.abs(row - sums) <= slack + 1e-3 * np.abs(sums)) & (precise | remote)
    is_mean = (np.abs(row - means) <= slack) & precise
    judged = np.isfinite(row) & (sd > 0)
    n_matches = np.sum((is_sum | is_mean) & judged)
    if n_matches < max(_LEAST_CELLS, _LEAST_SHARE * judged.sum()):
        return None
    return "sums" if is_sum.sum() >= is_mean.sum() else "means"


def _last_digit(row: Array) -> Array:
    """Return the place of each number's last digit: 1 for 12, and 0.01 for 3.25."""
    unit = np.zeros_like(row)
    for decimals in range(_MOST_DECIMALS, -1, -1):
        unit[row.round(decimals) == row] = 10.0**-decimals
    return unit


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
    if shares.max() < _LEAST_OF_VARIANCE:
        return None
    return Outliers(positions, int(shares.argmax()), float(shares.max()))


def _bulk(column: Array) -> tuple[float, float]:
    """Return a centre and an sd that far cells cannot move; NaN if nearly all cells are equal."""
    seen = column[np.isfinite(column)]
    if len(seen) < _LEAST_FOR_BULK:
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
