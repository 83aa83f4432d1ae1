"""EM on the likelihood of the observed cells, plain and accelerated."""

from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.sufficient.moments import inverses
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array


class Climb(NamedTuple):
    """Where a search ended, and the log-likelihood after each of its steps."""

    parameters: Parameters
    history: list[float]
    converged: bool


def best_first(climbs: list[Climb]) -> list[Climb]:
    """Sort climbs by the height at which they ended."""
    return sorted(climbs, key=lambda climb: -climb.history[-1])


@dataclass(frozen=True)
class Expectations:
    """Sums over each feature's observed cells, expected under equation 3.7.

    With w = (z, 1) and the noise ε = x − μ − Λz, they are Σ wwᵀ, Σ εw and Σ ε².
    """

    log_likelihood: float
    regressors: Array
    cross: Array
    squares: Array

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def counts(self) -> Array:
        """The number of observed cells of each feature."""
        return self.regressors[:, -1, -1]


def expect(statistics: Statistics, parameters: Parameters) -> Expectations:
    """Take the E step: equation 3.7 for every row."""
    complete = statistics.complete
    # The scatter's root stands in for the deviations, and one weighted row for the mean.
    weights = np.append(np.zeros(len(complete.root)), np.sqrt(complete.count))
    deviations = np.vstack([complete.root, weights[-1] * (complete.mean - parameters.intercept)])
    mask = np.ones((1, parameters.n_features))
    which = np.zeros(len(weights), dtype=np.intp)
    sums = _expect(parameters, deviations, weights, mask, np.array([complete.count]), which)
    return sums + statistics.total(partial(_expect_block, parameters)) if statistics.total else sums


def maximise(parameters: Parameters, sums: Expectations, floor: Array, tied: bool) -> Parameters:
    """Take the M step: regress each feature on the expected z. `tied` keeps Ψ = σ²I."""
    step = np.linalg.solve(sums.regressors, sums.cross[..., None])[..., 0]
    squares = sums.squares - np.sum(step * sums.cross, axis=1)
    noise = squares.sum() / sums.counts.sum() if tied else squares / sums.counts
    return Parameters(
        parameters.loadings + step[:, :-1],
        np.maximum(noise, floor),
        parameters.intercept + step[:, -1],
    )


def plain_em(
    statistics: Statistics, start: Parameters, floor: Array, max_steps: int = 20_000
) -> Climb:
    """Alternate E and M steps for factor analysis. The likelihood never falls, but may crawl."""
    parameters = start
    sums = expect(statistics, start)
    history = [sums.log_likelihood]
    for _ in range(max_steps):
        last = parameters
        parameters = maximise(parameters, sums, floor, tied=False)
        sums = expect(statistics, parameters)
        history.append(sums.log_likelihood)
        moved = np.abs(parameters.noise_variance / last.noise_variance - 1).max()
        if moved < 1e-8 and history[-1] - history[-2] < 1e-12 * sums.counts.sum():
            return Climb(parameters, history, True)
    return Climb(parameters, history, False)


def accelerated_em(
    statistics: Statistics, start: Parameters, floor: Array, tied: bool, tolerance: float = 1e-12
) -> Climb:
    """Alternate an EM step with quasi-Newton steps, until they gain under `tolerance` a cell."""
    parameters = start
    sums = expect(statistics, start)
    history = [sums.log_likelihood]
    for _ in range(40):
        parameters = maximise(parameters, sums, floor, tied)
        parameters = _quasi_newton(statistics, parameters, floor, tied, tolerance, history[-1])
        sums = expect(statistics, parameters)
        history.append(sums.log_likelihood)
        if history[-1] - history[-2] < 10 * tolerance * sums.counts.sum():
            return Climb(parameters, history, True)
    return Climb(parameters, history, False)


def _expect_block(parameters: Parameters, block: Block) -> Expectations:
    deviations = block.values - parameters.intercept
    deviations *= block.seen
    weights = np.ones(len(deviations))
    return _expect(parameters, deviations, weights, block.masks, block.counts, block.which)


def _expect(
    parameters: Parameters,
    deviations: Array,
    weights: Array,
    masks: Array,
    counts: Array,
    which: np.ndarray,
) -> Expectations:
    loadings = parameters.loadings
    noise = parameters.noise_variance
    q = parameters.n_factors
    scaled = loadings / noise[:, None]
    seen = masks[which]
    cells = counts @ masks
    precision = np.eye(q)[..., None] + np.tensordot(_products(scaled.T, loadings.T), masks.T, 1)
    covariance, log_dets = inverses(precision)
    mean = np.einsum("jkn,kn->jn", covariance.take(which, axis=2), scaled.T @ deviations.T)
    residual = deviations - mean.T @ loadings.T
    residual *= seen
    squares = np.einsum("ni,ni->i", residual, residual)
    log_det = counts @ log_dets + cells @ np.log(noise)
    quadratic = squares @ (1 / noise) + np.sum(mean**2)

    w = np.vstack([mean, weights])
    regressors = _summed(_products(w, w), seen)
    cross = (w @ residual).T
    # The uncertainty of z adds to each of the three sums.
    spread = _summed(covariance * counts, masks)
    leak = np.einsum("ijk,ik->ij", spread, loadings)
    regressors[:, :q, :q] += spread
    cross[:, :q] -= leak
    log_likelihood = -float(cells.sum() * LOG_2PI + log_det + quadratic) / 2
    return Expectations(log_likelihood, regressors, cross, squares + np.sum(leak * loadings, 1))


def _products(one: Array, other: Array) -> Array:
    """Return the outer product of each pair of columns, stacked along the last axis."""
    return one[:, None, :] * other[None, :, :]


def _summed(matrices: Array, seen: Array) -> Array:
    """Add up, for each feature, the matrices of the rows in which it is observed."""
    return np.moveaxis(np.tensordot(matrices, seen, axes=1), -1, 0)


def _quasi_newton(
    statistics: Statistics,
    start: Parameters,
    floor: Array,
    tied: bool,
    tolerance: float,
    reference: float,
) -> Parameters:
    """Climb by L-BFGS from a height near `reference`. The E step holds the gradient (Fisher).

    The coordinates make the information at `start` nearly the identity: (Λ, μ) moves in units of
    a square root of ΛΛᵀ + Ψ, and ψᵢ in units of feature i's variance given the others.
    """
    p, q = start.loadings.shape
    sd = np.sqrt(start.noise_variance)[:, None]
    basis, singular, _ = np.linalg.svd(start.loadings / sd, full_matrices=False)
    stretch = basis * (np.sqrt(1 + singular**2) - 1)
    unit = start.noise_variance / (1 - basis**2 @ (singular**2 / (1 + singular**2)))
    if tied:
        unit = start.noise_variance[:1] / np.sqrt(p)
    k = len(unit)
    origin = np.column_stack([start.loadings, start.intercept])

    def at(point: Array) -> Parameters:
        move = point[k:].reshape(p, q + 1)
        both = origin + sd * (move + stretch @ (basis.T @ move))
        noise = np.maximum(start.noise_variance + point[:k] * unit, floor)
        return Parameters(both[:, :q], noise, both[:, q])

    def loss(point: Array) -> tuple[float, Array]:
        parameters = at(point)
        sums = expect(statistics, parameters)
        noise = parameters.noise_variance
        by_noise = (sums.squares / noise - sums.counts) / (2 * noise)
        by_move = sd * sums.cross / noise[:, None]
        by_move += stretch @ (basis.T @ by_move)
        slope = np.append((by_noise.sum() if tied else by_noise) * unit, by_move)
        return (reference - sums.log_likelihood) / statistics.n_rows, -slope / statistics.n_rows

    lowest = np.full(k + origin.size, -np.inf)
    lowest[:k] = (np.maximum(floor, start.noise_variance / 100) - start.noise_variance)[:k] / unit
    result = optimize.minimize(
        loss,
        np.zeros(len(lowest)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lowest, np.inf),
        options={"maxiter": 60, "ftol": tolerance / 10, "gtol": np.sqrt(tolerance) / 100},
    )
    return at(result.x)
