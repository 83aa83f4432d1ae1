"""Rows grouped by which of their cells are observed."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array

type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]


def distinct_patterns(x: Array) -> tuple[Mask, Indices]:
    """Return each distinct mask of observed cells, and which of them each row has."""
    observed = ~np.isnan(x)
    # Sorting rows as packed byte strings is many times faster than np.unique(axis=0).
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return observed[first], which


def by_pattern(x: Array) -> Iterator[tuple[Mask, Indices]]:
    """Yield each mask of observed cells with the positions of the rows that have it."""
    masks, which = distinct_patterns(x)
    rows = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which)))
    return zip(masks, rows[:-1], strict=True)
