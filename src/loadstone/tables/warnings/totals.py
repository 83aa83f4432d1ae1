"""Rows at either end of a table that hold the sums or the means of the others."""

from typing import NamedTuple

import numpy as np

from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array

_LONGEST_FOOTER = 6
_SHORTEST_BODY = 5
_ROWS_FOR_SD = 1000
_LEAST_CELLS = 3
_LEAST_SHARE = 0.75  # A row of totals may hold something else under a column or two.
_MOST_DECIMALS = 8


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
    sd = _sd(x[1 : n - longest][:_ROWS_FOR_SD])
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


def _sd(x: Array) -> Array:
    return np.asarray(np.ma.masked_invalid(x).std(axis=0).filled(0))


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
