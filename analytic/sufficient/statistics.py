"""A table reduced to what its likelihood depends on, whether it is held in memory or not."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import NoReturn, Protocol, Self

import numpy as np

from loadstone.analytic.patterns import Mask, distinct_patterns
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError


class Block:
    """Some incomplete rows, grouped by pattern, with zeros in their missing cells."""

    def __init__(self, x: Array) -> None:
        masks, self.which = distinct_patterns(x)
        self.masks = masks.astype(float)
        self.counts = np.bincount(self.which).astype(float)
        self.values = np.nan_to_num(x)

    @property
    def seen(self) -> Array:
        """One for each observed cell, and zero for each missing one."""
        return self.masks[self.which]

    def scaled(self, unit: Array) -> Self:
        """Return the block of x / unit."""
        block = copy(self)
        block.values = self.values / unit
        return block


class Total(Protocol):
    """Apply a function to every block of incomplete rows, and add up the results."""

    def __call__[T](self, function: Callable[[Block], T], /) -> T:
        """Return the sum."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """The moments of a table's complete rows, and a way to pass over the others.

    `total` is None if every row is complete.
    """

    complete: Moments
    total: Total | None = None

    @classmethod
    def of(cls, x: Array) -> Self:
        """Reduce a table that is in memory."""
        if x.size == 0 or not np.isnan(x.min()):
            return cls(Moments.of(x))
        parts = [split(x[rows]) for rows in row_blocks(len(x), x.shape[1], least=8 * x.shape[1])]
        incomplete = np.concatenate([rows for _, rows in parts])
        blocks = [Block(incomplete[rows]) for rows in row_blocks(*incomplete.shape)]
        return cls(reduce(add, (moments for moments, _ in parts)), partial(_total_of, blocks))

    def scaled(self, unit: Array) -> "Statistics":
        """Return the statistics of x / unit."""
        complete = self.complete.scaled(np.zeros_like(unit), unit)
        total = self.total
        if total is None:
            return Statistics(complete)
        return Statistics(complete, lambda function: total(lambda b: function(b.scaled(unit))))

    @cached_property
    def n_incomplete(self) -> int:
        """The number of rows with a missing cell."""
        return self.total(lambda block: len(block.values)) if self.total else 0

    @cached_property
    def n_rows(self) -> int:
        """The number of rows with at least one observed cell."""
        if self.total is None:
            return self.complete.count
        return self.complete.count + self.total(lambda block: int(block.seen.any(axis=1).sum()))

    @cached_property
    def counts(self) -> Array:
        """The number of observed cells in each column."""
        counts = np.full(len(self.complete.mean), float(self.complete.count))
        return counts + self.total(lambda b: b.counts @ b.masks) if self.total else counts

    @cached_property
    def mean(self) -> Array:
        """The mean of each column's observed cells."""
        if self.total is None:
            return self.complete.mean
        sums = self.complete.count * self.complete.mean + self.total(lambda b: b.values.sum(axis=0))
        return np.asarray(sums / self.counts.clip(1))

    @cached_property
    def variance(self) -> Array:
        """The variance of each column's observed cells: exactly zero if they are all equal."""
        mean = self.mean
        complete = self.complete
        squares = np.sum(complete.root**2, axis=0) + complete.count * (complete.mean - mean) ** 2
        if self.total:
            squares += self.total(lambda b: np.sum((b.values - mean) ** 2 * b.seen, axis=0))
        variance = squares / self.counts.clip(1)
        return np.where(variance > (1e-13 * mean) ** 2, variance, 0)

    @cached_property
    def pairwise(self) -> Moments:
        """Moments of a complete table that resembles this one; its own, if it is complete.

        Each covariance comes from the rows that have both cells. With no more rows than columns,
        missing cells count as the column's mean instead. Good for starts, and never for results.
        """
        if self.total is None:
            return self.complete
        mean = self.mean
        complete = self.complete
        n = self.n_rows
        root = np.vstack([complete.root, np.sqrt(complete.count) * (complete.mean - mean)])
        if n <= len(mean):
            root = np.vstack([root, *self.total(lambda b: [(b.values - mean) * b.seen])])
            return Moments(n, mean, root * np.sqrt(n / self.counts.clip(1)))

        def products(block: Block) -> Array:
            both = np.stack([(block.values - mean) * block.seen, block.seen])
            return both.mT @ both

        sums, pairs = self.total(products)
        covariance = (sums + root.T @ root) / (pairs + complete.count).clip(1)
        return Moments(n, mean, root_of(n * covariance))


class Remembered(Statistics):
    """The statistics of a table whose incomplete rows are gone, as after saving a Dask fit."""

    def __init__(
        self, pairwise: Moments, variance: Array, counts: Array, n_complete: int, n_incomplete: int
    ) -> None:
        super().__init__(replace(pairwise, count=n_complete), _gone)
        self.n_rows = pairwise.count
        self.n_incomplete = n_incomplete
        self.counts = counts
        self.mean = pairwise.mean
        self.variance = variance
        self.pairwise = pairwise


def _gone(_function: object) -> NoReturn:
    raise InputError("This needs the rows, which the saved fit does not hold.")


def _total_of[T](blocks: list[Block], function: Callable[[Block], T]) -> T:
    return reduce(add, map(function, blocks))


def split(x: Array) -> tuple[Moments, Array]:
    """Return the moments of the complete rows, and the other rows as they are."""
    incomplete = np.isnan(x).any(axis=1)
    return Moments.of(x[~incomplete]), x[incomplete]


def pairwise_of_each(tables: Iterable[Array], seen: Mask) -> Iterator[Moments]:
    """Yield `Statistics.pairwise` of each table's seen cells, without sorting rows by pattern."""
    n = int(seen.any(axis=1).sum())
    if n <= seen.shape[1]:
        yield from (Statistics.of(np.where(seen, x, np.nan)).pairwise for x in tables)
        return
    weights = seen.astype(float, order="C")
    pairs = (weights.T @ weights).clip(1)
    for x in tables:
        mean = np.einsum("ni,ni->i", x, weights) / np.diag(pairs)
        deviations = (x - mean) * weights
        yield Moments(n, mean, root_of(n * (deviations.T @ deviations) / pairs))
