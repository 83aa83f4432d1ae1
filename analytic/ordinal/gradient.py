"""The gradient of an ordinal model's log-posterior, with z integrated out.

By Fisher's identity, the likelihood's gradient is that of log p(y | z), averaged over z given y.
Under a link with the cdf F and the density f, a cell between the cuts a and b has the probability
P = F(b − λᵀz) − F(a − λᵀz), and the gradient

    −f(a − λᵀz) / P  in a,     f(b − λᵀz) / P  in b,     and −z times their sum in λ.
"""

from typing import NamedTuple

import numpy as np

from loadstone.analytic.ordinal.draws import OrdinalDraws, Part
from loadstone.analytic.ordinal.link import Link
from loadstone.analytic.ordinal.quadrature import Rule
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories


class OrdinalGradient(NamedTuple):
    """The log-likelihood's gradient. The standardised thresholds stay fixed as the others move."""

    loadings: Array
    """In the loadings of uncorrelated factors, Λ·chol(Φ)."""
    thresholds: Array
    """In the standardised thresholds, column after column."""
    log_noise_variance: Array
    """For continuous columns; zero for the others."""
    intercept: Array
    """Likewise."""


def likelihood_gradient(
    draws: OrdinalDraws, x: Array, rule: Rule, rng: np.random.Generator
) -> OrdinalGradient:
    """Return the gradient at each draw, summed over the rows."""
    categories = draws.categories
    is_ordinal = categories.is_ordinal
    codes = categories.codes(x)[:, is_ordinal]
    by_slopes = np.zeros_like(draws.slopes)
    by_cuts = np.zeros_like(draws.cuts)
    by_noise = np.zeros_like(draws.intercept)
    by_intercept = np.zeros_like(draws.intercept)
    for part in draws.parts(x, rule, rng):
        slopes, cuts = _of_ordinal_cells(draws.link, part, codes[part.rows], by_cuts.shape[2])
        by_slopes[part.draws, is_ordinal] += slopes
        by_cuts[part.draws, is_ordinal] += cuts
        slopes, noise, intercept = _of_continuous_cells(part, draws[part.draws], x[part.rows])
        by_slopes[part.draws, ~is_ordinal] += slopes
        by_noise[part.draws, ~is_ordinal] += noise
        by_intercept[part.draws, ~is_ordinal] += intercept

    # A cut is its standardised threshold times s = √(1 + ‖slope‖²).
    s = np.sqrt(1 + np.sum(draws.slopes**2, axis=2, keepdims=True))
    by_s = np.sum(by_cuts * categories.by_column(draws.thresholds, 0), axis=2, keepdims=True)
    by_slopes += by_s * draws.slopes / s
    sd = np.sqrt(draws.noise_variance)
    by_thresholds = (by_cuts * s)[:, categories.has_threshold]
    return OrdinalGradient(by_slopes / sd[..., None], by_thresholds, by_noise, by_intercept / sd)


def thresholds_prior_gradient(draws: OrdinalDraws) -> tuple[Array, Array]:
    """Return the gradient of the thresholds' log prior, in Λ·chol(Φ) and in the thresholds.

    The T cuts c = τs are t with 4 degrees of freedom and the scale matrix (I + XXᵀ)/2, where a
    cut's row of X is (1, λ). Each threshold adds log s, for its Jacobian.
    """
    has = draws.categories.has_threshold
    slopes = draws.slopes[:, draws.categories.column_of_threshold]
    s = np.sqrt(1 + np.sum(slopes**2, axis=2))
    cuts = draws.cuts[:, has]
    design = np.dstack([np.ones_like(cuts), slopes])
    solver = design @ np.linalg.inv(np.eye(design.shape[2]) + design.mT @ design)
    coefficients = np.vecmat(cuts, solver)
    residuals = cuts - np.matvec(design, coefficients)
    by_cuts = -residuals * (has.sum() + 4) / (2 + np.linalg.vecdot(cuts, residuals))[:, None]
    by_design = -by_cuts[..., None] * coefficients[:, None] - solver
    by_slopes = by_design[..., 1:] + ((by_cuts * cuts + 1) / s**2)[..., None] * slopes
    by_loadings = draws.categories.by_column(by_slopes.mT, 0).sum(axis=3).mT
    return by_loadings, by_cuts * s


def unbounded_thresholds(
    thresholds: Array, gradient: Array, categories: Categories
) -> tuple[Array, Array]:
    """Return each column's first threshold and log gaps, and a log-density's gradient in them."""
    has = categories.has_threshold
    is_gap = np.nonzero(has)[1] > 0
    gaps = np.where(is_gap, np.diff(thresholds, prepend=0), 1)
    by_column = categories.by_column(gradient, 0)
    of_all_later = np.flip(np.cumsum(np.flip(by_column, -1), axis=-1), -1)[..., has]
    of_jacobian = is_gap
    return np.where(is_gap, np.log(gaps), thresholds), of_all_later * gaps + of_jacobian


def _of_ordinal_cells(
    link: Link, part: Part, codes: np.ndarray, n_cuts: int
) -> tuple[Array, Array]:
    nodes = part.nodes
    count, _, _, q = nodes.z.shape
    at_lower, at_upper = link.edges(*nodes.cells)
    pushes = (at_lower - at_upper).reshape(count, -1, codes.shape[1])
    by_slopes = pushes.mT @ (nodes.z * nodes.weights[..., None]).reshape(count, -1, q)
    is_below = codes[..., None] == np.arange(n_cuts)
    is_above = codes[..., None] == np.arange(n_cuts) + 1
    by_cuts = np.einsum("dnj,njk->djk", nodes.mean_of(at_upper), is_below)
    by_cuts -= np.einsum("dnj,njk->djk", nodes.mean_of(at_lower), is_above)
    return by_slopes, by_cuts


def _of_continuous_cells(part: Part, draws: OrdinalDraws, x: Array) -> tuple[Array, Array, Array]:
    """Return the sums of E[εz], (E[ε²] − 1)/2 and E[ε], for the noise ε in units of its sd."""
    nodes = part.nodes
    columns = ~draws.categories.is_ordinal
    sd = np.sqrt(draws.noise_variance[:, None, columns])
    residuals = (x[:, columns] - draws.intercept[:, None, columns]) / sd
    seen = ~np.isnan(residuals[:, :, None])
    noise = np.where(seen, residuals[:, :, None] - nodes.z @ draws.slopes[:, None, columns].mT, 0)
    weighted = noise * nodes.weights[..., None]
    squares = np.sum(weighted * noise, axis=(1, 2))
    return (
        np.sum(weighted.mT @ nodes.z, axis=1),
        (squares - seen.sum(axis=(1, 2))) / 2,
        weighted.sum(axis=(1, 2)),
    )
