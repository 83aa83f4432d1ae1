"""Integrals over z given a row with ordinal cells, by adaptive importance sampling.

z given y is log-concave, but not Gaussian. Newton's method finds its mode and curvature. Sobol
points, through the quantiles of a stretched logistic, are placed around that mode and weighted by
the density. Their tails are the heavier, so the weights are bounded. With one factor the points
come from an even grid, and the error falls faster than any power of their number.

Each set of points is shifted at random, so it gives the likelihood without bias, and the spread
between sets states the error.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.ordinal.link import Link
from loadstone.core.arrays import Array

FAR = 1e8
"""Stands for an infinite bound, which times a density of zero would be NaN."""

_STRETCH = 0.25  # Beside a steep wall the mode is narrow, but the other tail is the prior's.
_MOST_STEPS = 100
_DAMPING = 0.8
_SETTLED = 1e-6
_CLOSE = 1e-4  # The squared distance from the mode, in sds, at which a row stops.


class Rule(NamedTuple):
    """How many points an integral takes."""

    n_sets: int
    n_points: int
    """In each set: a power of two."""

    @property
    def size(self) -> int:
        """The number of points in all."""
        return self.n_sets * self.n_points


class Mode(NamedTuple):
    """Laplace's approximation for each draw and row."""

    z: Array
    root: Array
    """A square root of the covariance."""
    log_density: Array
    """That of the row, with z integrated out."""


class Cells(NamedTuple):
    """The bounds of ε in each ordinal cell at some points, with the probability between them."""

    lower: Array
    upper: Array
    log_probability: Array


class Nodes(NamedTuple):
    """Weighted points that stand for z given y, as (draw, row, point, factor)."""

    z: Array
    weights: Array
    log_density: Array
    """That of the row, with z integrated out."""
    error: Array
    """The standard error of `log_density`."""
    cells: Cells

    def mean_of(self, values: Array) -> Array:
        """Return the expectation of values whose first axes are (draw, row, point)."""
        flat = values.reshape(*self.weights.shape, -1)
        return (self.weights[:, :, None] @ flat).reshape(values.shape[:2] + values.shape[3:])

    @property
    def products(self) -> Array:
        """The expectation of zzᵀ."""
        return np.asarray((self.z * self.weights[..., None]).mT @ self.z)


@dataclass(frozen=True, eq=False)
class Integrand:
    """p(row, z) for some draws and rows, in uncorrelated factors.

    It is exp(constant + pullᵀz − zᵀ·precision·z/2), which holds the prior of z and any continuous
    cells, times P(lower < λᵀz + ε < upper) for each ordinal cell, with ε from the link.
    """

    link: Link
    loadings: Array
    """Of shape (draw, ordinal column, factor). All others begin with (draw, row)."""
    lower: Array
    upper: Array
    constant: Array
    pull: Array
    precision: Array

    @classmethod
    def of(
        cls,
        link: Link,
        loadings: Array,
        lower: Array,
        upper: Array,
        slopes: Array,
        residuals: Array,
    ) -> Self:
        """Join the ordinal cells with continuous ones, whose residuals are slopes·z + N(0, 1)."""
        q = loadings.shape[2]
        seen = ~np.isnan(residuals)
        residuals = np.where(seen, residuals, 0)
        constant = -(np.sum(residuals**2 + seen * LOG_2PI, axis=2) + q * LOG_2PI) / 2
        precision = np.eye(q) + _weighted_products(seen, slopes)
        return cls(link, loadings, lower, upper, constant, residuals @ slopes, precision)

    def at(self, z: Array) -> tuple[Array, Cells]:
        """Return log p(row, z) and the cells, at points of shape (draw, row, point, factor)."""
        mean = (z.reshape(len(z), -1, z.shape[3]) @ self.loadings.mT).reshape(*z.shape[:3], -1)
        bounds = self.lower[:, :, None] - mean, self.upper[:, :, None] - mean
        cells = Cells(*bounds, self.link.log_probability(*bounds))
        slope = self.pull[:, :, None] - z @ self.precision / 2
        gaussian = self.constant[..., None] + np.linalg.vecdot(slope, z)
        return gaussian + cells.log_probability.sum(axis=3), cells

    def mode(self, start: Array) -> Mode:
        """Climb by Newton's method, halving any step that leads down. Each row stops by itself."""
        z = np.broadcast_to(start, self.pull.shape)
        height, step, curvature, distance = self._newton(z)
        for _ in range(_MOST_STEPS):
            if not (moving := distance > _CLOSE).any():
                break
            trial = z + step * moving[..., None]
            new_height, new_step, new_curvature, new_distance = self._newton(trial)
            rose = new_height >= height
            z = np.where(rose[..., None], trial, z)
            height = np.where(rose, new_height, height)
            step = np.where(rose[..., None], new_step, step / 2)
            curvature = np.where(rose[..., None, None], new_curvature, curvature)
            distance = np.where(rose, new_distance, distance)
        root = np.linalg.inv(np.linalg.cholesky(curvature)).mT
        volume = _log_det(root) + z.shape[2] * LOG_2PI / 2
        return Mode(z + step, root, height + distance / 2 + volume)

    def matched(self, mode: Mode) -> Mode:
        """Return a Gaussian with very nearly the mean and covariance of z, for the probit link.

        It is found by expectation propagation (Minka 2001). Each cell stands as a Gaussian term in
        λᵀz, which is changed until it does to the mean and variance what the cell itself would.
        """
        loadings = self.loadings
        mean = mode.z @ loadings.mT
        slopes, weights = self._slopes_and_bends(mean, np.ones_like(mean))
        pulls = slopes + weights * mean
        z = mode.z
        for _ in range(_MOST_STEPS):
            precision = self.precision + _weighted_products(weights, loadings)
            covariance = np.linalg.inv(precision)
            last, z = z, np.matvec(covariance, self.pull + pulls @ loadings)
            variance = np.einsum("dnjk,dij,dik->dni", covariance, loadings, loadings, optimize=True)
            # The distribution of λᵀz without the cell's own term.
            left = 1 - weights * variance
            mean, variance = (z @ loadings.mT - pulls * variance) / left, variance / left
            slopes, bends = self._slopes_and_bends(mean, np.sqrt(1 + variance))
            change = bends / (1 - bends * variance) - weights
            weights = weights + _DAMPING * change
            pulls += _DAMPING * ((slopes + bends * mean) / (1 - bends * variance) - pulls)
            if max(np.abs(z - last).max(), np.abs(change * variance * left).max()) < _SETTLED:
                break
        return Mode(z, np.linalg.inv(np.linalg.cholesky(precision)).mT, mode.log_density)

    def nodes(self, mode: Mode, rule: Rule, shifts: Array) -> Nodes:
        """Integrate around the mode. `shifts` are uniform, as (draw, row or 1, set, factor)."""
        q = mode.z.shape[2]
        uniform = ((_sobol(rule.n_points, q) + shifts[..., None, :]) % 1).clip(1e-12, 1 - 1e-12)
        uniform = uniform.reshape(*shifts.shape[:2], rule.size, q)
        # In few dimensions the points are dense, and can afford to reach far into the tails.
        reach = 0.58 + 0.12 * np.log2(rule.n_points) / q**1.5
        stretched = _STRETCH * reach * special.logit(uniform)
        z = mode.z[:, :, None] + np.sinh(stretched) / _STRETCH @ mode.root.mT
        log_volumes = np.log(reach * np.cosh(stretched) / (uniform * (1 - uniform))).sum(axis=3)
        log_density, cells = self.at(z)
        log_weights = log_density + log_volumes + _log_det(mode.root)[..., None]

        largest = log_weights.max(axis=2)
        weights = np.exp(log_weights - largest[..., None])
        by_set = weights.reshape(*largest.shape, *rule).sum(axis=3)
        mean = by_set.mean(axis=2)
        error = by_set.std(axis=2, ddof=1) / (mean * np.sqrt(rule.n_sets))
        weights *= np.repeat(_normalisers(by_set), rule.n_points, axis=2)
        return Nodes(z, weights, largest + np.log(mean / rule.n_points), error, cells)

    def _slopes_and_bends(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """Return the slope and curvature of each cell's log-probability, in its response's mean."""
        lower, upper = (self.lower - mean) / sd, (self.upper - mean) / sd
        edges = self.link.edges(lower, upper, self.link.log_probability(lower, upper))
        return (edges[0] - edges[1]) / sd, self.link.curvature(lower, upper, *edges) / sd**2

    def _newton(self, z: Array) -> tuple[Array, Array, Array, Array]:
        """Return the log-density, Newton's step, the curvature, and the step's squared length."""
        height, cells = self.at(z[:, :, None])
        lower, upper, log_p = (each[:, :, 0] for each in cells)
        at_lower, at_upper = self.link.edges(lower, upper, log_p)
        slopes = at_lower - at_upper
        bends = self.link.curvature(lower, upper, at_lower, at_upper)
        gradient = self.pull - np.matvec(self.precision, z) + slopes @ self.loadings
        curvature = self.precision + _weighted_products(bends, self.loadings)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        return height[..., 0], step, curvature, np.linalg.vecdot(step, gradient)


def _normalisers(by_set: Array) -> Array:
    """Return what multiplies each set's weights.

    Dividing by their sum would bias an expectation by one part in the number of points, and in a
    sum over many rows that would show. The jackknife over the sets removes that term.
    """
    count = by_set.shape[-1]
    total = by_set.sum(axis=-1, keepdims=True)
    without_one = 1 / (total - by_set).clip(total * 1e-3)
    with_this_one = without_one.sum(axis=-1, keepdims=True) - without_one
    factors = count / total - (count - 1) / count * with_this_one
    return np.asarray(factors / np.sum(factors * by_set, axis=-1, keepdims=True))


def _weighted_products(weights: Array, loadings: Array) -> Array:
    """Return Σ w λλᵀ over the columns, for each draw and row."""
    count, p, q = loadings.shape
    products = (loadings[..., None] * loadings[..., None, :]).reshape(count, p, q * q)
    return np.asarray(weights @ products).reshape(count, -1, q, q)


def _log_det(triangles: Array) -> Array:
    return np.asarray(np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1))


@cache
def _sobol(count: int, q: int) -> Array:
    from scipy.stats import qmc  # It is slow to import.

    return np.asarray(qmc.Sobol(q, scramble=False).random(count))


def normal_points(count: int, q: int) -> Array:
    """Return evenly spread points that have the standard normal's mean and covariance exactly."""
    points = special.ndtri(_sobol(count, q) + 0.5 / count)
    return np.asarray(points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / count)).T)
