"""The maximum-likelihood Gaussian of a table with many patterns of missing cells.

`Gaussian.fit` takes the patterns one by one. Here rows that lack equally many cells go together.
With K = Σ⁻¹, a row's missing cells m have covariance (Kₘₘ)⁻¹ and mean μₘ − (Kₘₘ)⁻¹ Kₘₒ (xₒ − μₒ).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.sufficient.moments import correlation_of, inverses
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array

_MAX_STEPS = 2000
_SETTLED = 1e-9
_SINGULAR = 1e-6


class Unrestricted(NamedTuple):
    """A mean and a full covariance matrix, and their log-likelihood."""

    mean: Array
    covariance: Array
    log_likelihood: float


def unrestricted(statistics: Statistics) -> Unrestricted | None:
    """Run EM. Return None if it does not settle, or if the likelihood has no maximum."""
    p = len(statistics.mean)
    if statistics.n_rows <= p or not statistics.variance.all():
        return None
    mean = statistics.mean
    covariance = np.diag(statistics.variance)
    for _ in range(_MAX_STEPS):
        step, following, log_likelihood = em_step(statistics, mean, covariance)
        if np.linalg.eigvalsh(correlation_of(following))[0] < _SINGULAR:
            return None
        sd = np.sqrt(np.diag(following))
        change = np.vstack([step, (following - covariance) / sd[:, None]]) / sd
        if np.abs(change).max() < _SETTLED:
            return Unrestricted(mean, covariance, log_likelihood)
        mean = mean + step
        covariance = following
    return None


def em_step(statistics: Statistics, mean: Array, covariance: Array) -> tuple[Array, Array, float]:
    """Return the mean's step, the next covariance, and the log-likelihood of the present ones."""
    n = statistics.n_rows
    sd = np.sqrt(np.diag(covariance))
    correlation = correlation_of(covariance)
    precision = np.linalg.inv(correlation)
    complete = statistics.complete
    offset = np.append((complete.mean - mean) / sd, 1)
    sums = complete.count * np.outer(offset, offset)
    sums[:-1, :-1] += complete.root.T @ complete.root / np.outer(sd, sd)
    expected = _Sums(sums, np.zeros_like(precision), 0.0)
    if statistics.total:
        expected += statistics.total(partial(_of_block, mean, sd, precision))

    products = expected.products[:-1, :-1]
    log_det = n * np.linalg.slogdet(correlation)[1] + expected.log_det
    constant = statistics.counts @ (LOG_2PI + 2 * np.log(sd))
    log_likelihood = -float(constant + log_det + np.sum(precision * products)) / 2
    step = expected.products[:-1, -1] / n
    following = (products + expected.spread) / n - np.outer(step, step)
    return step * sd, (following + following.T) / 2 * np.outer(sd, sd), log_likelihood


@dataclass(frozen=True)
class _Sums:
    """Over rows: wwᵀ for w = (the filled row, 1), and (Kₘₘ)⁻¹ and log det Kₘₘ."""

    products: Array
    spread: Array
    log_det: float

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.products + other.products, self.spread + other.spread, self.log_det + other.log_det
        )


def _of_block(mean: Array, sd: Array, precision: Array, block: Block) -> _Sums:
    p = len(mean)
    filled = (block.values - mean) / sd * block.seen
    pull = filled @ precision
    lacking = p - block.masks.sum(axis=1).astype(int)
    spread = np.zeros(p * p)
    log_det = 0.0
    for size in np.unique(lacking[lacking < p]):
        patterns = np.flatnonzero(lacking == size)
        cells = np.nonzero(block.masks[patterns] == 0)[1].reshape(-1, size).T
        pairs = cells[:, None] * p + cells
        covariance, log_dets = inverses(precision.take(pairs))
        counts = block.counts[patterns]
        spread += np.bincount(pairs.ravel(), (covariance * counts).ravel(), p * p)
        log_det += float(counts @ log_dets)

        rows = np.flatnonzero(lacking[block.which] == size)
        own = np.searchsorted(patterns, block.which[rows])
        missing = rows, cells[:, own]
        filled[missing] = -np.einsum("jkn,kn->jn", covariance.take(own, axis=2), pull[missing])
    w = np.column_stack([filled, lacking[block.which] < p])
    return _Sums(w.T @ w, spread.reshape(p, p), log_det)
