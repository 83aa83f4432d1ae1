"""The type of our arrays, and how to work through a long one: in pieces, or by a sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating[Any]]


_BLOCK_CELLS = 2**17  # a megabyte, which stays in the processor's cache


def row_blocks(n_rows: int, width: int, least: int = 1) -> Iterator[slice]:
    """Cut rows of `width` numbers each into blocks small enough to work on at once."""
    step = max(least, _BLOCK_CELLS // max(width, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def spaced(items: np.ndarray, most: int) -> np.ndarray:
    """Return at most this many of the items, evenly spaced."""
    return items if len(items) <= most else items[np.arange(most) * len(items) // max(most, 1)]
