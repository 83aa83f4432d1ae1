"""A table reduced to the few rows that give the same marginal likelihood."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array, row_blocks


class StandIns(NamedTuple):
    """Stand-in rows, grouped by their pattern of observed cells.

    The n rows of one pattern enter the likelihood only through Σ (x − μ)(x − μ)ᵀ. That equals
    Σ (y − wμ)(y − wμ)ᵀ over at most p + 1 stand-ins: y = √n x̄ with w = √n, and the rows of a
    square root of the scatter matrix with w = 0.
    """

    rows: Array
    """The stand-ins y, with zeros in missing cells."""
    weights: Array
    """The weight w of each stand-in."""
    pattern: NDArray[np.intp]
    """The pattern of each stand-in, in ascending order."""
    masks: Array
    """For each pattern, one where a cell is observed and zero where it is missing."""
    counts: Array
    """The number of real rows with each pattern."""

    @classmethod
    def of(cls, x: Array) -> Self:
        """Summarise rows, in which NaN marks a missing cell."""
        incomplete = np.isnan(x).any(axis=1)
        complete = x[~incomplete]
        mean = complete.sum(axis=0) / max(len(complete), 1)
        root = np.zeros((0, x.shape[1]))
        for block in row_blocks(len(complete), x.shape[1], least=4 * x.shape[1]):
            root = np.linalg.qr(np.vstack([root, complete[block] - mean]), mode="r")
        return cls.of_parts(len(complete), mean, root, x[incomplete])

    @classmethod
    def of_parts(cls, count: int, mean: Array, root: Array, incomplete: Array) -> Self:
        """Summarise complete rows of this count, mean and scatter root, and some other rows."""
        masks, which = np.unique(~np.isnan(incomplete), axis=0, return_inverse=True)
        counts = np.bincount(which)
        weighted = np.column_stack([np.ones(len(which)), np.nan_to_num(incomplete)])
        groups = np.split(weighted[np.argsort(which, kind="stable")], np.cumsum(counts))[:-1]
        # QR keeps the products of the columns (1, x), and so all that the likelihood sees.
        groups = [np.linalg.qr(g, mode="r") if len(g) > g.shape[1] else g for g in groups]
        first = np.vstack([np.sqrt(count) * np.append(1, mean), np.insert(root, 0, 0, axis=1)])
        stacked = np.vstack([first, *groups])
        return cls(
            rows=stacked[:, 1:],
            weights=stacked[:, 0],
            pattern=np.repeat(np.arange(1 + len(groups)), [len(first), *map(len, groups)]),
            masks=np.vstack([np.ones(len(mean)), masks]),
            counts=np.append(float(count), counts),
        )
