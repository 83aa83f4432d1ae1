"""The Gaussian likelihood of a table, as a function of the mean and covariance of its rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from loadstone.analytic.estimation.unrestricted import em_step
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array


def precision_of(covariance: Array) -> Array:
    """Invert a covariance matrix, or a stack, as accurately in mixed units as in equal ones."""
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    units = sd[..., :, None] * sd[..., None, :]
    return np.asarray(np.linalg.inv(covariance / units) / units)


def log_det(covariance: Array) -> Array:
    """Return the log-determinant. Raise `LinAlgError` unless the matrix is positive definite."""
    root = np.linalg.cholesky(covariance)
    return np.asarray(2 * np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1))


def moment_gradient(
    mean: Array, covariance: Array, statistics: Statistics
) -> tuple[Array, Array, Array]:
    """Return the log-likelihood and its gradients in μ and in Σ, for a stack of those.

    With d the rows' mean less μ, and C their covariance, the gradients are NΣ⁻¹d and
    N/2 · Σ⁻¹(C + ddᵀ − Σ)Σ⁻¹. With missing cells, d and C are their expectations given the rest.
    """
    n = statistics.n_rows
    constant = mean.shape[-1] * LOG_2PI + log_det(covariance)
    precision = precision_of(covariance)
    if statistics.total:
        steps = map(partial(em_step, statistics), mean, covariance)
        offset, spread, heights = map(np.array, zip(*steps, strict=True))
        scatter = spread + offset[:, :, None] * offset[:, None, :]
    else:
        offset = statistics.complete.mean - mean
        scatter = statistics.complete.covariance + offset[:, :, None] * offset[:, None, :]
        heights = -n / 2 * (constant + np.sum(precision * scatter, axis=(1, 2)))
    by_covariance = n / 2 * precision @ (scatter - covariance) @ precision
    return heights, n * np.matvec(precision, offset), by_covariance


def over_rows(
    function: Callable[[Array], Array], covariance: Array, statistics: Statistics
) -> Array:
    """Add up a function of each row's precision: Σ⁻¹ over its observed cells, else zero."""

    def of_pattern(seen: Array, count: float) -> Array:
        cells = np.ix_(seen > 0, seen > 0)
        precision = np.zeros_like(covariance)
        precision[cells] = precision_of(covariance[cells])
        return count * function(precision)

    def of_block(block: Block) -> Array:
        return np.asarray(sum(map(of_pattern, block.masks, block.counts)))

    complete = statistics.complete.count * function(precision_of(covariance))
    return complete + statistics.total(of_block) if statistics.total else complete
