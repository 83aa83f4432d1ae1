"""Each column taken alone: an ordinal one's thresholds, and a continuous one's mean and sd."""

from functools import cached_property
from itertools import compress

import numpy as np
from scipy import special

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

FAR = 1e3
"""Stands for an infinite bound. No density reaches it, and zero times it is still zero."""


def normal_density(x: Array) -> Array:
    """Return φ(x)."""
    return np.exp(-(x**2 + LOG_2PI) / 2)


class Margins:
    """The columns of a table, each with the normal response that best fits it alone.

    The arrays of cells have a row for each column of the table.
    """

    def __init__(self, x: Array, categories: Categories) -> None:
        varies = np.fmin.reduce(x, initial=np.inf) < np.fmax.reduce(x, initial=-np.inf)
        if constant := list(compress(categories.columns, ~varies)):
            raise InputError(
                f"A column needs two different values to correlate. Remove {listing(constant)}."
            )
        self.categories = categories
        self.seen = np.ascontiguousarray(~np.isnan(x).T)
        self.codes = np.ascontiguousarray(categories.codes(x).T)
        self.mean: Array = np.nanmean(x, axis=0)
        self.sd: Array = np.nanstd(x, axis=0)
        self.z: Array = np.ascontiguousarray(np.nan_to_num((x - self.mean) / self.sd).T)
        """The standardised cells, with 0 for a missing one."""
        # A continuous column has two parameters, so there is room for two thresholds at least.
        self.width = max(categories.values.shape[1], 3)
        self.counts = np.stack([np.sum(self.codes == k, axis=1) for k in range(self.width)], axis=1)
        """How many rows have each column's each category."""

    @cached_property
    def edges(self) -> Array:
        """The bounds of each ordinal column's categories: Φ⁻¹ of the share of rows below each."""
        below = np.pad(self.counts.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(special.ndtri(below / self.seen.sum(axis=1)[:, None]).clip(-FAR, FAR))

    @property
    def thresholds(self) -> Array:
        """The thresholds, column after column. One with no row beyond it is infinite."""
        edges = self.edges[self.categories.column_of_threshold, self.place_of_threshold + 1]
        return np.asarray(np.where(np.abs(edges) < FAR, edges, np.copysign(np.inf, edges)))

    @property
    def place_of_threshold(self) -> np.ndarray:
        """The position of each threshold among those of its column."""
        return np.nonzero(self.categories.has_threshold)[1]

    @property
    def scale(self) -> Array:
        """The sd of each response. That of an ordinal column is 1, by convention."""
        return np.where(self.categories.is_ordinal, 1, self.sd)

    @property
    def information(self) -> Array:
        """The share of each response's variance that its cells reveal. A missing one reveals none.

        Near zero, the correlation of two responses has the variance 1 / (N × both their shares).
        """
        observed = self.seen.mean(axis=1)
        shares = self.counts / self.seen.sum(axis=1)[:, None]
        drops = np.diff(normal_density(self.edges), axis=1)
        revealed = np.sum(drops**2 / np.where(shares > 0, shares, 1), axis=1)
        return np.asarray(observed * np.where(self.categories.is_ordinal, revealed, 1))

    @cached_property
    def tables(self) -> Array:
        """How many rows have category a of column i and category b of column j, at [i, a, j, b]."""
        p, n = self.codes.shape
        size = p * self.width
        counts = np.zeros((size, size))
        for rows in row_blocks(n, size, least=1000):
            chosen = self.codes[:, None, rows] == np.arange(self.width)[:, None]
            indicators = chosen.reshape(size, -1).astype(np.float32)
            counts += indicators @ indicators.T
        return counts.reshape(p, self.width, p, self.width)

    def influence(self, rows: slice) -> Array:
        """Return how far each of these rows moves each column's estimates, at [column, k, row].

        An ordinal column's estimates are its thresholds. A continuous column's are its mean, in
        sds, and the log of its variance.
        """
        inner = self.edges[:, 1:-1, None]
        is_below = self.codes[:, None, rows] <= np.arange(self.width - 1)[:, None]
        slope = self.seen.sum(axis=1)[:, None, None] * normal_density(inner)
        influence = (is_below - special.ndtr(inner)) / np.where(slope > 0, slope, np.inf)
        influence[~self.categories.is_ordinal, :2] = self._normal_inverse @ self._scores(rows)
        return np.asarray(influence * self.seen[:, None, rows])

    @cached_property
    def _normal_inverse(self) -> Array:
        scores = self._scores(slice(None))
        # In a column of two values, the variance follows from the mean.
        return np.linalg.pinv(scores @ scores.mT, rcond=1e-10, hermitian=True)

    def _scores(self, rows: slice) -> Array:
        """Return the slopes of each continuous cell's log-density, in its two estimates."""
        continuous = ~self.categories.is_ordinal
        z = self.z[continuous, rows]
        return np.stack([z, (z**2 - self.seen[continuous, rows]) / 2], axis=1)
