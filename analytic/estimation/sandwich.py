"""Standard errors and a test for maximum likelihood that do not take the rows to be Gaussian.

With A the observed information and B the sum of squares of the rows' gradients, the estimate has
the covariance A⁻¹BA⁻¹. The likelihood ratio of two nested models has about the mean by which their
tr(A⁻¹B) differ (Yuan and Bentler 2000). Both are as in lavaan's MLR.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.patterns import by_pattern
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array, row_blocks

_STEP = 1e-3  # In standard errors.
_HELD_CELLS = 2**22


class Sandwich(NamedTuple):
    """The covariance of an estimate, whatever the distribution of the rows."""

    axes: ErrorAxes
    trace: float
    """tr(A⁻¹B). For Gaussian rows it is about the number of parameters."""

    @classmethod
    def of(
        cls,
        center: Array,
        observed: ErrorAxes,
        models: Callable[[Array], ModelDraws],
        groups: Sequence[Array],
    ) -> Self:
        """Take the axes of A⁻¹, the models that some vectors stand for, and each group's rows."""
        firm = observed.directions[~observed.is_level]
        near = models(center + _STEP * np.vstack([firm, -firm]))
        squares = np.zeros((len(firm), len(firm)))
        for group, x in enumerate(groups):
            for rows in row_blocks(len(x), len(near), _HELD_CELLS // len(near)):
                ahead, behind = np.split(near.in_group(group).log_likelihoods(x[rows]), 2)
                slopes = (ahead - behind) / (2 * _STEP)
                squares += slopes @ slopes.T
        values, vectors = np.linalg.eigh(squares)
        directions = observed.directions.copy()
        directions[~observed.is_level] = (vectors * np.sqrt(values.clip(1e-20))).T @ firm
        return cls(ErrorAxes(directions, observed.is_level), float(values.sum()))


def unrestricted_trace(x: Array, mean: Array, covariance: Array) -> float:
    """Return tr(A⁻¹B) for a Gaussian with a full covariance, at the maximum of its likelihood."""
    z = (x - mean) / np.sqrt(np.diag(covariance))
    correlation = correlation_of(covariance)
    if np.isnan(z).any():
        return _with_missing_cells(z, correlation)
    distances = np.vecdot(z @ np.linalg.inv(correlation), z)
    return float(np.mean(distances**2) + len(mean)) / 2


def independent_trace(x: Array) -> float:
    """Return the same for independent columns. It depends only on their kurtoses."""
    z = (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)
    return float(np.sum(np.nanmean(z**4, axis=0) + 1)) / 2


def _with_missing_cells(z: Array, covariance: Array) -> float:
    """Add up A and B by pattern, for the means and then the upper triangle of Σ.

    With K a row's precision and g = Kz, its gradient is g in μ, and ggᵀ − K in a covariance.
    """
    p = len(covariance)
    i, j = np.triu_indices(p)
    pulls, precisions, spreads, counts = [], [], [], []
    squares = np.zeros((p + len(i),) * 2)
    for seen, rows in by_pattern(z):
        precision = np.zeros((p, p))
        precision[np.ix_(seen, seen)] = np.linalg.inv(covariance[np.ix_(seen, seen)])
        g = np.nan_to_num(z[rows]) @ precision
        for some in row_blocks(len(g), len(i), least=256):
            slopes = np.hstack([g[some], g[some, i] * g[some, j] - precision[i, j]])
            squares += slopes.T @ slopes
        pulls.append(g.sum(axis=0))
        precisions.append(precision[i, j])
        spreads.append((g.T @ g - len(g) * precision / 2)[i, j])
        counts.append(len(g))

    cell = np.empty((p, p), dtype=int)
    cell[i, j] = cell[j, i] = np.arange(len(i))
    by_cell = np.transpose(precisions)
    of_means = (by_cell @ np.array(counts))[cell]
    pulled = by_cell @ np.array(pulls)
    between = pulled[cell[:, i], j] + pulled[cell[:, j], i]
    products = by_cell @ np.array(spreads)
    products += products.T
    of_covariances = products[cell[np.ix_(i, i)], cell[np.ix_(j, j)]]
    of_covariances += products[cell[np.ix_(i, j)], cell[np.ix_(j, i)]]
    information = np.block([[of_means, between], [between.T, of_covariances]])
    return float(np.trace(np.linalg.solve(information, squares)))
