"""Maxima of the likelihood when some loadings are held at zero."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import optimize

from loadstone.analytic.estimation.em import Climb, expect
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import Gradient
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.structure import Structure

MOST_CORRELATION = 0.999  # For each partial correlation, so that Φ stays positive definite.

_RANDOM_STARTS = 8
_MOST_RIVALS = 4
_STATIONARY = 1e-5  # The largest slope, for each row, at which a search has converged.


def climbs(
    statistics: Statistics, family: Family, structure: Structure, thorough: bool
) -> list[Climb]:
    """Return local maxima, the best first. With missing cells, pairwise moments lead there."""
    exact = FreeParameters(structure.free, structure.correlated, family, statistics)
    rough = replace(exact, statistics=Statistics(statistics.pairwise))
    found = _sorted([_climb(rough, start) for start in _starts(rough, structure, thorough)])
    if statistics.total:
        heights = np.round([each.history[-1] for each in found], 1)
        distinct = np.sort(np.unique(heights, return_index=True)[1])[:_MOST_RIVALS]
        found = _sorted([_climb(exact, found[i].parameters) for i in distinct])
    return [each._replace(parameters=_signed(each.parameters, structure)) for each in found]


def _starts(unknowns: FreeParameters, structure: Structure, thorough: bool) -> Iterator[Parameters]:
    """Yield each factor as its columns' first principal component, and then perturbations of it."""
    statistics = unknowns.statistics
    covariance = statistics.complete.covariance / np.outer(unknowns.scale, unknowns.scale)
    variance = np.diag(covariance).clip(0.01)
    loadings = np.zeros(unknowns.free.shape)
    # The widest factor goes first, and each other explains what is then left.
    for j in np.argsort(-unknowns.free.sum(axis=0), kind="stable"):
        own = list(structure.members[j])
        values, vectors = np.linalg.eigh((covariance - loadings @ loadings.T)[np.ix_(own, own)])
        loadings[own, j] = 0.8 * np.sqrt(max(values[-1], 0.01)) * vectors[:, -1]
    rng = np.random.default_rng(0)
    for size in np.linspace(0, 0.5, 1 + thorough * _RANDOM_STARTS):
        moved = loadings + size * unknowns.free * rng.standard_normal(loadings.shape)
        noise = variance / 2 * unknowns.scale**2
        yield Parameters(moved * unknowns.scale[:, None], noise, statistics.mean)


def _climb(unknowns: FreeParameters, start: Parameters) -> Climb:
    statistics = unknowns.statistics
    vector = unknowns.vectors(ParameterDraws.of(start))[0]
    bounds = _bounds(unknowns)
    height, _ = _height_and_slope(unknowns, vector)

    def loss(point: Array) -> tuple[float, Array]:
        value, slope = _height_and_slope(unknowns, point)
        return (height - value) / statistics.n_rows, -slope / statistics.n_rows

    options = {"maxiter": 3000, "ftol": 1e-15, "gtol": _STATIONARY / 100, "maxcor": 30}
    result = optimize.minimize(
        loss, vector, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    unblocked = np.clip(result.x - result.jac, bounds.lb, bounds.ub) - result.x
    (parameters,) = unknowns.draws(result.x[None])
    if not unknowns.correlated:
        parameters = replace(parameters, factor_correlation=None)
    final = height - result.fun * statistics.n_rows
    return Climb(parameters, [final], bool(np.abs(unblocked).max() < _STATIONARY))


def _bounds(unknowns: FreeParameters) -> optimize.Bounds:
    _, pairs, noise, _ = unknowns.parts
    family = unknowns.family
    floors = family.floors(unknowns.statistics.variance) / unknowns.scale**2
    lowest = np.full(unknowns.size, -np.inf)
    highest = np.full(unknowns.size, np.inf)
    highest[pairs] = np.arctanh(MOST_CORRELATION)
    lowest[pairs] = -highest[pairs]
    lowest[noise] = np.log(family.pooled(floors) / family.pooled(np.ones_like(floors)))
    highest[noise] = 10
    return optimize.Bounds(lowest, highest)


def _height_and_slope(unknowns: FreeParameters, vector: Array) -> tuple[float, Array]:
    """Return the log-likelihood and, by Fisher's identity, its gradient: both from one E step."""
    draws = unknowns.draws(vector[None])
    noise = draws.noise_variance[0]
    uncorrelated = Parameters(draws.uncorrelated_loadings[0], noise, draws.intercept[0])
    sums = expect(unknowns.statistics, uncorrelated)
    by_regression = sums.cross[None] / noise[:, None]
    by_noise = (sums.squares[None] / noise - sums.counts) / 2
    gradient = Gradient(by_regression[..., :-1], by_noise, by_regression[..., -1])
    return sums.log_likelihood, unknowns.slopes(draws, gradient)[0]


def _signed(parameters: Parameters, structure: Structure) -> Parameters:
    """Make each factor's first listed column load positively."""
    marked = parameters.loadings[structure.markers, range(parameters.n_factors)]
    signs = np.where(marked < 0, -1, 1)
    correlation = parameters.factor_correlation
    return replace(
        parameters,
        loadings=np.where(structure.free, parameters.loadings * signs, 0),
        factor_correlation=None if correlation is None else correlation * np.outer(signs, signs),
    )


def _sorted(found: list[Climb]) -> list[Climb]:
    return sorted(found, key=lambda climb: -climb.history[-1])
