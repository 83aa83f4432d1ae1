"""Values such as 9 or −99 that may stand for a missing answer."""

import numpy as np

from loadstone.analytic.patterns import Indices
from loadstone.core.arrays import Array

_HIGH = (7, 8, 9, 66, 77, 88, 96, 97, 98, 99, 666, 777, 888, 996, 997, 998, 999)
_LONG = (7777, 8888, 9997, 9998, 9999, 99998, 99999, 999999, 9999999)
_USUAL = frozenset((*_HIGH, *_LONG, *range(-6, 0), *(-code for code in (*_HIGH, *_LONG))))

_LEAST_OTHERS = 10
_LEAST_NEAR = 5
_LEAST_PAIRS = 50


def likely_codes(x: Array) -> dict[float, list[int]]:
    """Return each value that looks like a code, with the positions of the columns that hold it."""
    found: dict[float, list[int]] = {}
    for position, column in enumerate(x.T):
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        for sign in (-1, 1):
            for code in _at_end(values[::sign], counts[::sign]):
                found.setdefault(float(code), []).append(position)
    return dict(sorted(found.items()))


def _at_end(values: Array, counts: Indices) -> Array:
    """Return the usual codes that end some sorted values, if a gap parts them from the rest."""
    first = len(values)
    while first > 2 and values[first - 1] in _USUAL:
        first -= 1
    for start in range(first, len(values)):
        gap = abs(values[start] - values[start - 1])
        depths = np.abs(values[:start] - values[start - 1])
        if _is_break(gap, depths, counts[:start], int(counts[start:].sum())):
            return values[start:]
    return values[:0]


def _is_break(gap: float, depths: Array, counts: Indices, n_beyond: int) -> bool:
    """Tell a break from the gaps in a thinning tail, by how crowded its two sides are.

    `depths` says how far each value lies behind the gap, and `counts` how often it occurs.
    """
    step = depths[-2]
    if gap < 1 or gap <= step or counts.sum() < _LEAST_OTHERS:
        return False
    if gap >= depths.max():
        return True
    n_near = counts[depths < gap / 2].sum()
    return bool(n_near >= _LEAST_NEAR and n_near * n_beyond >= _LEAST_PAIRS)
