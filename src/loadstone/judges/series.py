"""The mean of a statistic over correlated draws, and its Monte Carlo error from batch means."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.wording import beside, counted
from loadstone.judges.convergence import mixing
from loadstone.judges.verdict import Check, judge

_BATCHES = 20

# Below these, twenty batches are too short for their means to be independent.
LEAST_DRAWS = 400
_LEAST_ESS = 200
_MOST_R_HAT = 1.05

_LEAST_DRAWS_IN_VARIANCE = 10


def batches(chains: int, length: int) -> Iterator[tuple[int, slice]]:
    """Yield the chain and the draws of about twenty batches."""
    in_each = min(-(-_BATCHES // chains), length)
    edges = np.linspace(0, length, in_each + 1).astype(int)
    for chain in range(chains):
        for start, stop in pairwise(edges):
            yield chain, slice(start, stop)


def doubts_of(watched: Array, divergences: int | None) -> list[str]:
    """Return the reasons, if any, why these chains are too poor to be judged.

    `watched` holds some quantities that should mix well, as (chain, draw, quantity).
    """
    of_chains = doubts_of_count(watched.shape[0] * watched.shape[1]) or doubts_of_mixing(watched)
    return [*doubts_of_divergences(divergences), *of_chains]


def doubts_of_divergences(divergences: int | None) -> list[str]:
    """Return a doubt if the sampler diverged."""
    if not divergences:
        return []
    return [
        f"The sampler reported {counted(divergences, 'divergence')}, so the draws may be "
        "biased. Raise target_accept."
    ]


def doubts_of_count(total: int) -> list[str]:
    """Return a doubt if there are too few draws."""
    if total >= LEAST_DRAWS:
        return []
    return [f"{total} draws are too few. Take at least {LEAST_DRAWS}."]


def doubts_of_mixing(watched: Array, names: Sequence[str] = ()) -> list[str]:
    """Return a doubt if some quantity, of shape (chain, draw, quantity), mixes poorly."""
    r_hat, ess = mixing(watched)
    if np.isnan(ess).any():
        return ["The chains are stuck, or too short to tell."]
    if r_hat.max() <= _MOST_R_HAT and ess.min() >= _LEAST_ESS:
        return []
    worst = beside(float(r_hat.max()), _MOST_R_HAT, 2)
    least = beside(float(ess.min()), _LEAST_ESS, 0)
    where = f" in {names[int(r_hat.argmax())]}" if names else ""
    advice = "Take more draws."
    if r_hat.max() > _MOST_R_HAT:
        advice = "More draws help slow chains, but not those that settled in different places."
    return [
        f"The chains mix too poorly: R-hat is {worst}{where} and the effective sample size "
        f"{least}, where at most {_MOST_R_HAT} and at least {_LEAST_ESS} are needed. {advice}"
    ]


def chunks(batch: slice, width: int, least: int = 1) -> Iterator[slice]:
    """Cut a batch of draws, of `width` numbers each, into pieces small enough to work on."""
    for block in row_blocks(batch.stop - batch.start, width, least):
        yield slice(batch.start + block.start, min(batch.start + block.stop, batch.stop))


class Series:
    """Running sums of a statistic's draws, from which batch means give its Monte Carlo error."""

    def __init__(self) -> None:
        self.count = 0
        self.batches = 0
        self._sum: Array = np.zeros(())
        self._squares: Array = np.zeros(())
        self._expected: Array = np.zeros(())
        self._between: Array = np.zeros(())
        self._batch_sum: Array = np.zeros(())
        self._batch_length = 0

    @classmethod
    def of(cls, values: Array, variance: Array | float = 0) -> Self:
        """Return the series of draws that are in memory, of shape (chain, draw, ...)."""
        series = cls()
        for chain, draws in batches(*values.shape[:2]):
            series.add(values[chain, draws], variance)
            series.close_batch()
        return series

    def add(self, values: Array, variance: Array | float) -> None:
        """Add some draws, with the variance that each should have."""
        self._batch_length += len(values)
        self._batch_sum = self._batch_sum + values.sum(axis=0)
        self._squares = self._squares + np.einsum("d...,d...->...", values, values)
        self._expected = self._expected + len(values) * variance

    def close_batch(self) -> None:
        """End a batch of successive draws."""
        self.count += self._batch_length
        self.batches += 1
        self._sum = self._sum + self._batch_sum
        self._between = self._between + self._batch_sum**2 / self._batch_length
        self._batch_sum = np.zeros(())
        self._batch_length = 0

    @property
    def mean(self) -> Array:
        """The mean over all draws."""
        return self._sum / self.count

    @property
    def variance(self) -> Array:
        """The variance over all draws."""
        return (self._squares / self.count - self.mean**2).clip(0)

    @property
    def ess(self) -> Array:
        """The effective number of draws; one for a statistic that never moves."""
        between = (self._between - self._sum * self.mean) / (self.batches - 1)
        return np.where(self._moves, self.count * self.variance / between.clip(1e-300), 1)

    @property
    def _moves(self) -> Mask:
        return self.variance > 1e-12 * self.mean**2

    @property
    def standard_error(self) -> Array:
        """The Monte Carlo error of the mean.

        A skewed statistic that happens to miss its rare large values has both a low mean and a
        low variance, which would raise false alarms. So the variance is never taken below what it
        should be.
        """
        return np.sqrt(np.maximum(self.variance, self._expected / self.count) / self.ess)

    def judge(self, name: str, unit: str, alpha: float) -> Check:
        """Test that every member of the statistic has mean zero."""
        return judge(name, unit, self.mean, self.standard_error, self.batches - 1, alpha)


class SkewedSeries(Series):
    """The same for a statistic of unknown shape, which its third and fourth moments describe."""

    def __init__(self) -> None:
        super().__init__()
        self._cubes: Array = np.zeros(())
        self._fourths: Array = np.zeros(())

    def add(self, values: Array, variance: Array | float) -> None:
        """Add some draws, with the least variance that each should have."""
        super().add(values, variance)
        squares = values * values
        self._cubes = self._cubes + np.einsum("d...,d...->...", squares, values)
        self._fourths = self._fourths + np.einsum("d...,d...->...", squares, squares)

    @property
    def is_heavy_tailed(self) -> Mask:
        """Whether the variance rests on a few draws, so that it may not even be finite."""
        return np.asarray(self._squares**2 < _LEAST_DRAWS_IN_VARIANCE * self._fourths)

    @property
    def standard_error(self) -> Array:
        """The Monte Carlo error that the mean would have if its expectation were zero.

        Draws that fell short in their long tail have too low a variance as well. Tilting them to a
        mean of zero restores it: to first order, by the mean times the third moment over the
        variance.
        """
        mean = self.mean
        variance = self.variance
        third = self._cubes / self.count - 3 * mean * variance - mean**3
        tilted = variance + (-mean * third / variance.clip(1e-300)).clip(0)
        ess = np.where(self._moves, self.ess, self.count)
        return np.asarray(np.sqrt(np.maximum(tilted, self._expected / self.count) / ess))
