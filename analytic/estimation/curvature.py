"""The likelihood's gradient close to one point, from its second derivatives there.

Take one row, with w = (z, 1) and its loadings (Λ, μ). Let P be Σ⁻¹ over its observed cells, and
zero elsewhere; m and C the mean and covariance of w under equation 3.7; a = P(x − μ); and
K = P(Λ, 0). The row's gradient in the loadings is G = amᵀ − K, and its observed information is

    Pᵢₖ (C + mmᵀ)ⱼₗ + aₖ (mⱼ Kᵢₗ − aᵢ Cⱼₗ) + Kₖⱼ Gᵢₗ     for the loadings (i, j) and (k, l),
    ψᵢ (Pᵢₖ Gᵢₗ + aᵢ aₖ Kᵢₗ)                             for log ψᵢ and the loading (k, l),
    ψᵢ ψₖ Pᵢₖ (aᵢ aₖ − Pᵢₖ / 2) − δᵢₖ gᵢ                 for log ψᵢ and log ψₖ,

where gᵢ = ψᵢ (aᵢ² − Pᵢᵢ) / 2 is its gradient in log ψᵢ.
"""

from functools import partial

import numpy as np

from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import Gradient, likelihood_gradient
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array


def nearby_gradient(
    point: ParameterDraws, draws: ParameterDraws, statistics: Statistics
) -> Gradient:
    """Return `likelihood_gradient` to first order, without a pass over the rows for each draw."""
    gradient = likelihood_gradient(draws, Statistics(statistics.complete))
    if statistics.total:
        moves = _by_column(draws) - _by_column(point)
        slopes = statistics.total(partial(_of_block, point, moves))
        gradient += Gradient(slopes[..., :-2], slopes[..., -1], slopes[..., -2])
    return gradient


def _by_column(draws: ParameterDraws) -> Array:
    """Return (Λ, μ, log Ψ), as (draw, column, q + 2)."""
    return np.dstack([draws.uncorrelated_loadings, draws.intercept, np.log(draws.noise_variance)])


def _of_block(point: ParameterDraws, moves: Array, block: Block) -> Array:
    rows = _Rows(point, block)
    slopes = np.empty_like(moves)
    for i in range(moves.shape[1]):
        gradient, information = rows.derivatives(i)
        slopes[:, i] = gradient - np.tensordot(moves, information, axes=2)
    return slopes


class _Rows:
    """The terms of the formulas, with the rows along the first axis."""

    def __init__(self, point: ParameterDraws, block: Block) -> None:
        loadings = np.pad(point.uncorrelated_loadings[0], ((0, 0), (0, 1)))
        self.noise = point.noise_variance[0]
        self.weights = block.seen / self.noise
        self.loadings = loadings
        scaled = self.weights[:, :, None] * loadings
        deviations = block.values - point.intercept[0]
        self.c = np.linalg.inv(np.eye(loadings.shape[1]) + loadings.T @ scaled)
        self.c[:, -1, -1] = 0
        self.k = scaled @ self.c
        self.m = np.einsum("ni,nij->nj", deviations, self.k)
        self.m[:, -1] = 1
        self.a = self.weights * (deviations - self.m @ loadings.T)
        self.g = self.a[:, :, None] * self.m[:, None] - self.k
        self.second_moment = self.c + self.m[:, :, None] * self.m[:, None]

    def derivatives(self, i: int) -> tuple[Array, Array]:
        """Return the gradient in column i's parameters, and the information of all with those."""
        a, k, g, noise = self.a, self.k, self.g, self.noise
        precision = -self.weights[:, i, None] * np.tensordot(k, self.loadings[i], axes=1)
        precision[:, i] += self.weights[:, i]
        products = a[:, i, None] * a
        by_noise = noise[i] * np.sum(products[:, i] - precision[:, i]) / 2

        _, p, width = k.shape
        information = np.empty((p, width + 1, width + 1))  # As (k, l, j).
        beside_a = k[:, i, :, None] * self.m[:, None] - a[:, i, None, None] * self.c
        information[:, :-1, :-1] = (
            _summed(precision, self.second_moment) + _summed(a, beside_a) + _summed(k, g[:, i]).mT
        )
        information[:, :-1, -1] = noise[i] * (precision.T @ g[:, i] + products.T @ k[:, i])
        information[:, -1, :-1] = noise[:, None] * (
            np.einsum("nk,nkj->kj", precision, g) + np.einsum("nk,nkj->kj", products, k)
        )
        information[:, -1, -1] = (
            noise[i] * noise * np.sum(precision * (products - precision / 2), 0)
        )
        information[i, -1, -1] -= by_noise
        return np.append(g[:, i].sum(axis=0), by_noise), information


def _summed(one: Array, other: Array) -> Array:
    """Return the sum over rows of the outer products."""
    return np.tensordot(one, other, axes=(0, 0))
