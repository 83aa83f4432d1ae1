"""The mean of a statistic over correlated draws, and its Monte Carlo error from batch means."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from loadstone.core.arrays import Array
from loadstone.core.wording import beside, counted
from loadstone.judges.convergence import mixing
from loadstone.judges.verdict import Check, judge

_BATCHES = 20

# Below these, twenty batches are too short for their means to be independent.
LEAST_DRAWS = 400
_LEAST_ESS = 200
_MOST_R_HAT = 1.05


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
    doubts = []
    if divergences:
        doubts.append(
            f"The sampler reported {counted(divergences, 'divergence')}, so the draws may be "
            "biased. Raise target_accept."
        )
    if (total := watched.shape[0] * watched.shape[1]) < LEAST_DRAWS:
        return [*doubts, f"{total} draws are too few. Take at least {LEAST_DRAWS}."]
    r_hat, ess = mixing(watched)
    if np.isnan(ess).any():
        doubts.append("The chains are stuck, or too short to tell.")
    elif r_hat.max() > _MOST_R_HAT or ess.min() < _LEAST_ESS:
        worst = beside(float(r_hat.max()), _MOST_R_HAT, 2)
        least = beside(float(ess.min()), _LEAST_ESS, 0)
        doubts.append(
            f"The chains mix too poorly: R-hat is {worst} and the effective sample size {least}, "
            f"where at most {_MOST_R_HAT} and at least {_LEAST_ESS} are needed. Take more draws."
        )
    return doubts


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
        moves = self.variance > 1e-12 * self.mean**2
        return np.where(moves, self.count * self.variance / between.clip(1e-300), 1)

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
