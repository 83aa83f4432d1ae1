"""The likelihood of a pair of columns in the correlation ρ of their responses, given the margins.

Each class holds many pairs of one kind, along the first axis of its arrays. Along the second lie
a pair's *cases*: the cells of its table if both columns are ordinal, and otherwise the rows.
A *score* is the slope of a case's log-likelihood.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from loadstone.analytic.ordinal.link import PROBIT
from loadstone.analytic.ordinal.margins import FAR, Margins, normal_density
from loadstone.analytic.patterns import Indices, Mask
from loadstone.core.arrays import Array, row_blocks

_ALL = slice(None)
_ROUNDING = 1e-13
"""A cell's probability is a difference of larger ones, and is known to no less than this.

A row in a cell that is less likely still has no pull on the correlation.
"""


@dataclass(frozen=True, eq=False)
class Pairs(ABC):
    """Pairs of one kind, by the positions of their columns."""

    margins: Margins
    first: Indices
    second: Indices

    @property
    def counts(self) -> Array:
        """How many rows each case stands for."""
        return self._shared(_ALL).astype(float)

    @property
    def smoothed_counts(self) -> Array:
        """The counts from which to estimate ρ."""
        return self.counts

    @abstractmethod
    def scores(self, rho: Array) -> Array:
        """Return each case's score in ρ."""

    @abstractmethod
    def row_scores(self, rho: Array) -> Callable[[slice], Array]:
        """Return a function that gives some rows' scores in ρ: 0 where a row lacks the pair."""

    @abstractmethod
    def margin_scores(self, rho: Array, weights: Array) -> tuple[Array, Array]:
        """Return the cases' weighted sums of scores in the estimates of each of the two margins."""

    def _shared(self, rows: slice) -> Mask:
        return self.margins.seen[self.first, rows] & self.margins.seen[self.second, rows]


class Polychoric(Pairs):
    """Two ordinal columns. A cell's probability is that of a rectangle under a bivariate normal."""

    @property
    def counts(self) -> Array:
        return self._tables.reshape(len(self.first), -1)

    @property
    def smoothed_counts(self) -> Array:
        """Put half a row into the empty cells of each table whose likelihood would rise to ±1.

        That is a table in which no two rows are ordered alike by the two columns, or no two
        oppositely. It is moved toward independence, which keeps its margins, and never past it.
        """
        tables = self._tables
        is_extreme = ~_has_concordant_rows(tables) | ~_has_concordant_rows(tables[:, ::-1])
        total = tables.sum(axis=(1, 2), keepdims=True).clip(1)
        independent = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True) / total
        in_empty_cells = independent.sum(axis=(1, 2), where=tables == 0)
        share = is_extreme * 0.5 / in_empty_cells.clip(0.5)
        moved = tables + share[:, None, None] * (independent - tables)
        return np.asarray(moved.reshape(len(tables), -1))

    def scores(self, rho: Array) -> Array:
        slopes = self._over_cells(_bivariate_density, rho)
        return (slopes / self._probabilities(rho)).reshape(len(rho), -1)

    def row_scores(self, rho: Array) -> Callable[[slice], Array]:
        # A missing cell's code is −1, which picks the zeros that are added at the end.
        cells = np.pad(self.scores(rho).reshape(self._tables.shape), ((0, 0), (0, 1), (0, 1)))
        return partial(self._of_rows, cells)

    def margin_scores(self, rho: Array, weights: Array) -> tuple[Array, Array]:
        pulls = weights.reshape(self._tables.shape) / self._probabilities(rho)
        one, other = self.margins.edges[self.first], self.margins.edges[self.second]
        return _by_threshold(one, other, rho, pulls), _by_threshold(other, one, rho, pulls.mT)

    def _of_rows(self, cells: Array, rows: slice) -> Array:
        pair = np.arange(len(cells))[:, None]
        codes = self.margins.codes
        return cells[pair, codes[self.first, rows], codes[self.second, rows]]

    @cached_property
    def _tables(self) -> Array:
        return self.margins.tables[self.first, :, self.second]

    def _probabilities(self, rho: Array) -> Array:
        shares = np.diff(special.ndtr(self.margins.edges), axis=1)
        independent = shares[self.first, :, None] * shares[self.second, None, :]
        return np.asarray((independent + self._over_cells(_dependence, rho)).clip(0) + _ROUNDING)

    def _over_cells(self, function: Callable[[Array, Array, Array], Array], rho: Array) -> Array:
        """Difference a function over each cell's four corners. It must vanish at infinite ones."""
        edges = self.margins.edges
        h, k, r = np.broadcast_arrays(
            edges[self.first, :, None], edges[self.second, None, :], rho[:, None, None]
        )
        is_finite = np.abs(edges) < FAR
        inner = is_finite[self.first, :, None] & is_finite[self.second, None, :]
        corners = np.zeros(h.shape)
        corners[inner] = function(h[inner], k[inner], r[inner])
        return np.diff(np.diff(corners, axis=1), axis=2)


class Polyserial(Pairs):
    """A continuous column z, and then an ordinal one, whose response given z is N(ρz, 1 − ρ²)."""

    def scores(self, rho: Array, rows: slice = _ALL) -> Array:
        lower, upper, at_lower, at_upper = self._given_first(rho, rows)
        r = rho[:, None]
        z = self.margins.z[self.first, rows]
        slopes = at_upper * (r * upper - z) - at_lower * (r * lower - z)
        return np.asarray(self._shared(rows) * slopes / (1 - r**2))

    def row_scores(self, rho: Array) -> Callable[[slice], Array]:
        return partial(self.scores, rho)

    def margin_scores(self, rho: Array, weights: Array) -> tuple[Array, Array]:
        _, _, at_lower, at_upper = self._given_first(rho, _ALL)
        z = self.margins.z[self.first]
        codes = self.margins.codes[self.second]
        by_threshold = [
            np.vecdot(weights, at_upper * (codes == k) - at_lower * (codes == k + 1))
            for k in range(self.margins.width - 1)
        ]
        falls = z + rho[:, None] * (at_upper - at_lower)
        return _by_mean_and_variance(z, falls, weights), np.stack(by_threshold, axis=1)

    def _given_first(self, rho: Array, rows: slice) -> tuple[Array, Array, Array, Array]:
        """Return each row's two thresholds, and the density at each over the row's probability."""
        codes = self.margins.codes[self.second, rows]
        is_seen = self.margins.seen[self.second, rows]
        lower = np.where(is_seen, self.margins.edges[self.second[:, None], codes], -FAR)
        upper = np.where(is_seen, self.margins.edges[self.second[:, None], codes + 1], FAR)
        mean = rho[:, None] * self.margins.z[self.first, rows]
        sd = np.sqrt(1 - rho**2)[:, None]
        bounds = (lower - mean) / sd, (upper - mean) / sd
        at_lower, at_upper = PROBIT.edges(*bounds, PROBIT.log_probability(*bounds))
        return lower, upper, at_lower / sd, at_upper / sd


class Pearson(Pairs):
    """Two continuous columns. If neither lacks a cell, the best ρ is Pearson's correlation."""

    def scores(self, rho: Array, rows: slice = _ALL) -> Array:
        r = rho[:, None]
        u, v = self.margins.z[self.first, rows], self.margins.z[self.second, rows]
        slopes = r / (1 - r**2) + (u - r * v) * (v - r * u) / (1 - r**2) ** 2
        return np.asarray(self._shared(rows) * slopes)

    def row_scores(self, rho: Array) -> Callable[[slice], Array]:
        return partial(self.scores, rho)

    def margin_scores(self, rho: Array, weights: Array) -> tuple[Array, Array]:
        r = rho[:, None]
        u, v = self.margins.z[self.first], self.margins.z[self.second]
        return (
            _by_mean_and_variance(u, (u - r * v) / (1 - r**2), weights),
            _by_mean_and_variance(v, (v - r * u) / (1 - r**2), weights),
        )


def pairs_of(margins: Margins, wanted: Mask) -> Iterator[Pairs]:
    """Yield the pairs that a symmetric mask marks, in blocks of one kind."""
    ordinal = margins.categories.is_ordinal
    n_rows = margins.seen.shape[1]
    kinds: list[tuple[Callable[[Margins, Indices, Indices], Pairs], Mask, int]] = [
        (Polychoric, np.triu(np.outer(ordinal, ordinal), 1), margins.width**2),
        (Polyserial, np.outer(~ordinal, ordinal), n_rows),
        (Pearson, np.triu(np.outer(~ordinal, ~ordinal), 1), n_rows),
    ]
    for kind, is_of_kind, n_cases in kinds:
        first, second = np.nonzero(is_of_kind & wanted)
        for block in row_blocks(len(first), n_cases):
            yield kind(margins, first[block], second[block])


def _dependence(h: Array, k: Array, rho: Array) -> Array:
    """Return P(u ≤ h, v ≤ k) − Φ(h)Φ(k) for a standard bivariate normal, by Owen's T function."""
    # The formula divides by each bound, and holds in the limit at zero.
    h, k = np.where(h == 0, 1e-100, h), np.where(k == 0, 1e-100, k)
    sd = np.sqrt(1 - rho**2)
    wedges = special.owens_t(h, (k / h - rho) / sd) + special.owens_t(k, (h / k - rho) / sd)
    below_h, below_k = special.ndtr(h), special.ndtr(k)
    return np.asarray((below_h + below_k - (h * k < 0)) / 2 - wedges - below_h * below_k)


def _bivariate_density(h: Array, k: Array, rho: Array) -> Array:
    """Return the density at (h, k), which is also the slope in ρ of P(u ≤ h, v ≤ k)."""
    sd = np.sqrt(1 - rho**2)
    return np.asarray(normal_density(h) * normal_density((k - rho * h) / sd) / sd)


def _has_concordant_rows(tables: Array) -> Mask:
    """Tell for each table whether some row lies above another in both columns."""
    below = tables.cumsum(axis=1).cumsum(axis=2)
    return np.asarray(np.any(tables[:, 1:, 1:] * below[:, :-1, :-1], axis=(1, 2)))


def _by_threshold(own: Array, other: Array, rho: Array, pulls: Array) -> Array:
    """Sum the pulls times the slopes of the cells' probabilities in each of `own` thresholds.

    As a threshold rises, the density along it passes from the cells above to the cells below.
    """
    r = rho[:, None, None]
    thresholds = own[:, 1:-1, None]
    below = special.ndtr((other[:, None, :] - r * thresholds) / np.sqrt(1 - r**2))
    along = normal_density(thresholds) * np.diff(below, axis=2)
    return np.asarray(np.vecdot(along, -np.diff(pulls, axis=1)))


def _by_mean_and_variance(z: Array, falls: Array, weights: Array) -> Array:
    """Sum the scores in a column's mean and log variance, given how the likelihood `falls` in z."""
    return np.stack([np.vecdot(weights, falls), np.vecdot(weights, z * falls - 1) / 2], axis=1)
