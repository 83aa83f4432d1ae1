"""The gradient of the log-posterior in closed form, for many draws of the parameters at once.

By Fisher's identity, the likelihood's gradient is that of log p(x | z), averaged over equation 3.7.
With the noise ε = x − μ − Λz, and sums over a feature's observed cells, it is

    Σ E[εz] / ψ  in Λ,      Σ (E[ε²] / ψ − 1) / 2  in log ψ,      Σ E[ε] / ψ  in μ.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.patterns import Indices
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array, row_blocks


@dataclass(frozen=True, eq=False)
class Gradient:
    """A gradient at each draw. The loadings are those of uncorrelated factors, Λ·chol(Φ)."""

    loadings: Array
    log_noise_variance: Array
    intercept: Array

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.loadings + other.loadings,
            self.log_noise_variance + other.log_noise_variance,
            self.intercept + other.intercept,
        )


def likelihood_gradient(draws: ParameterDraws, statistics: Statistics) -> Gradient:
    """Return the gradient of equation 3.6, summed over a table's observed cells."""
    gradient = _of_moments(draws, statistics.complete)
    if statistics.total:
        gradient += statistics.total(partial(_of_block, draws, statistics.mean))
    return gradient


def likelihood_gradient_without_intercept(
    draws: ParameterDraws, moments: Moments, prior_sd: Array
) -> Gradient:
    """Return the gradient with μ ~ N(x̄, prior_sd²) integrated out, as in a fit of a matrix.

    The scatter then counts for N − 1 rows, and x̄ is one more row, of covariance Σ/N + prior_sd².
    """
    n = moments.count
    p = len(prior_sd)
    zeros = np.zeros_like(draws.noise_variance)
    centred = replace(draws, intercept=zeros)
    of_scatter = _of_moments(centred, Moments(n - 1, np.zeros(p), moments.root))
    noise_of_mean = draws.noise_variance / n + prior_sd**2
    mean_draws = replace(
        centred, loadings=draws.loadings / np.sqrt(n), noise_variance=noise_of_mean
    )
    of_mean = _of_moments(mean_draws, Moments(1, np.zeros(p), np.zeros((0, p))))
    return of_scatter + Gradient(
        of_mean.loadings / np.sqrt(n),
        of_mean.log_noise_variance * draws.noise_variance / (n * noise_of_mean),
        zeros,
    )


def loadings_prior_gradient(loadings: Array) -> Array:
    """Return the gradient of the default prior, −(p + q + 3)/2 · log det(I + ΛᵀΛ).

    Like the other default priors, it is for standardised columns.
    """
    p, q = loadings.shape[-2:]
    inverse: Array = np.linalg.inv(np.eye(q) + loadings.mT @ loadings)
    return np.asarray(-(p + q + 3) * loadings @ inverse)


def intercept_prior_gradient(intercept: Array) -> Array:
    """Return the gradient of the default prior, which is standard normal."""
    return -intercept


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows y, measured from `center` and zero where missing, with deviations y − weight · μ."""

    center: Array
    values: Array
    weights: Array
    pattern: Indices
    masks: Array
    counts: Array
    """The number of real rows with each mask."""


def _of_moments(draws: ParameterDraws, moments: Moments) -> Gradient:
    # The scatter's root stands in for the deviations, and one weighted row for the mean.
    center = moments.mean if moments.count else draws.intercept[0]
    values = np.vstack([moments.root, np.zeros_like(center)])
    weights = np.append(np.zeros(len(moments.root)), np.sqrt(moments.count))
    pattern = np.zeros(len(values), dtype=np.intp)
    masks = np.ones((1, len(center)))
    return _of_rows(
        draws, _Rows(center, values, weights, pattern, masks, np.array([moments.count]))
    )


def _of_block(draws: ParameterDraws, center: Array, block: Block) -> Gradient:
    values = (block.values - center) * block.seen
    weights = np.ones(len(values))
    return _of_rows(draws, _Rows(center, values, weights, block.which, block.masks, block.counts))


def _of_rows(draws: ParameterDraws, rows: _Rows) -> Gradient:
    q = draws.loadings.shape[2]
    width = max(len(rows.values), len(rows.center)) * q**2
    parts = [_of_few_draws(draws[some], rows) for some in row_blocks(len(draws), width, least=4)]
    return Gradient(
        np.concatenate([part.loadings for part in parts]),
        np.concatenate([part.log_noise_variance for part in parts]),
        np.concatenate([part.intercept for part in parts]),
    )


def _of_few_draws(draws: ParameterDraws, rows: _Rows) -> Gradient:
    """Factors are the first axes here, so that each step is one long product or sum."""
    loadings = np.ascontiguousarray(draws.uncorrelated_loadings.transpose(2, 0, 1))
    noise = draws.noise_variance
    shift = draws.intercept - rows.center
    seen = rows.masks[rows.pattern]
    weighted_seen = rows.weights[:, None] * seen

    # Equation 3.7: a covariance for each pattern, and a mean for each row.
    scaled = loadings / noise
    covariance = _inverse_of_identity_plus(_times(scaled[:, None] * loadings, rows.masks.T))
    pull = _times(scaled, rows.values.T) - _times(scaled * shift, weighted_seen.T)
    mean = np.einsum("jkdn,kdn->jdn", covariance[..., rows.pattern], pull)

    # Sums over each feature's observed cells, with d = x − μ.
    cells = rows.counts @ rows.masks
    totals = rows.weights @ rows.values
    sum_z = _times(mean, weighted_seen)
    sum_dz = _times(mean, rows.values) - shift * sum_z
    sum_dd = np.sum(rows.values**2, axis=0) - 2 * shift * totals + cells * shift**2
    sum_zz = _times(mean[:, None] * mean, seen)
    sum_zz += _times(covariance, rows.counts[:, None] * rows.masks)

    noise_times_z = sum_dz - np.einsum("jkdi,kdi->jdi", sum_zz, loadings)
    noise_squared = sum_dd - np.sum(loadings * (sum_dz + noise_times_z), axis=0)
    noise_total = totals - cells * shift - np.sum(loadings * sum_z, axis=0)
    return Gradient(
        (noise_times_z / noise).transpose(1, 2, 0),
        (noise_squared / noise - cells) / 2,
        noise_total / noise,
    )


def _times(stack: Array, matrix: Array) -> Array:
    """Multiply along the last axis, as a single matrix product."""
    return np.tensordot(stack, matrix, axes=1)


def _inverse_of_identity_plus(matrices: Array) -> Array:
    """Invert I + A for each A of shape (q, q, ...), growing the inverse by a row at a time.

    LAPACK takes the matrices one by one, which for millions of small ones is ten times slower.
    """
    inverse = np.zeros_like(matrices)
    for k in range(len(matrices)):
        column = matrices[:k, k]
        slope = np.einsum("jk...,k...->j...", inverse[:k, :k], column)
        inverse[k, k] = 1 / (1 + matrices[k, k] - np.einsum("j...,j...->...", column, slope))
        inverse[k, :k] = inverse[:k, k] = -slope * inverse[k, k]
        inverse[:k, :k] -= slope[:, None] * inverse[k, :k]
    return inverse
