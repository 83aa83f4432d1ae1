"""Maxima of the likelihood when some loadings are held at zero."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimation.em import Climb, best_first, expect
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import Gradient
from loadstone.analytic.parameters import Parameters, factor_root, implied_variance
from loadstone.analytic.patterns import Mask
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.structure import Structure

MOST_CORRELATION = 0.999  # Past this, two factors count as one.

_LEAST_EIGENVALUE = 1e-4  # Of Φ, so that it stays positive definite.
_RANDOM_STARTS = 8
_MOST_RIVALS = 4
_CLEAR_LOADING = 0.3  # Standardised.
_CLEAR_NOISE = 0.05
_CLEAR_ROWS = 100
_STATIONARY = 1e-5  # The largest slope, for each row, at which a search has converged.


def climbs(
    statistics: Statistics, family: Family, structure: Structure, thorough: bool
) -> list[Climb]:
    """Return local maxima, the best first. With missing cells, pairwise moments lead there."""
    exact = FreeParameters(structure.free, structure.correlated, family, statistics)
    rough = replace(exact, statistics=Statistics(statistics.pairwise))
    starts = _starts(rough, structure)
    found = [climb_from(next(starts), rough)]
    if thorough and not _is_clear(found[0], rough):
        found = best_first([*found, *(climb_from(start, rough) for start in starts)])
    if statistics.total:
        heights = np.round([each.history[-1] for each in found], 1)
        distinct = np.sort(np.unique(heights, return_index=True)[1])[:_MOST_RIVALS]
        found = best_first([climb_from(found[i].parameters, exact) for i in distinct])
    return [each._replace(parameters=_signed(each.parameters, structure)) for each in found]


def _is_clear(climb: Climb, unknowns: FreeParameters) -> bool:
    """Tell whether an optimum leaves no room for a rival.

    A rival gives a factor to other columns. That takes few rows, or columns which load on several
    factors, or which share nearly as much beside their factor as through it.
    """
    parameters = climb.parameters
    is_simple = unknowns.free.sum(axis=1).max() == 1
    if not (climb.converged and is_simple and unknowns.statistics.n_rows >= _CLEAR_ROWS):
        return False
    sd = np.sqrt(implied_variance(parameters))
    if (parameters.noise_variance / sd**2).min() < _CLEAR_NOISE or merged_pairs(parameters).any():
        return False
    observed = unknowns.statistics.complete.covariance
    residuals = (observed - marginal_covariance(parameters)) / np.outer(sd, sd)
    for own, loadings in zip(unknowns.free.T, parameters.loadings.T / sd, strict=True):
        left = np.linalg.norm(residuals[own], ord=2)
        if np.sum(np.abs(loadings) > _CLEAR_LOADING) < 3 or left > loadings @ loadings / 2:
            return False
    return True


def _starts(unknowns: FreeParameters, structure: Structure) -> Iterator[Parameters]:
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
    for size in np.linspace(0, 0.5, 1 + _RANDOM_STARTS):
        moved = loadings + size * unknowns.free * rng.standard_normal(loadings.shape)
        noise = variance / 2 * unknowns.scale**2
        yield Parameters(moved * unknowns.scale[:, None], noise, statistics.mean)


def climb_from(start: Parameters, unknowns: FreeParameters) -> Climb:
    """Climb to a local maximum by L-BFGS."""
    n = unknowns.statistics.n_rows
    search = _Search(replace(unknowns, correlated=False), unknowns.correlated)
    vector = search.vector(start)
    bounds = search.bounds()
    height, _ = search.height_and_slope(vector)

    def loss(point: Array) -> tuple[float, Array]:
        value, slope = search.height_and_slope(point)
        return (height - value) / n, -slope / n

    result = optimize.minimize(
        loss,
        vector,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 3000, "ftol": 1e-15, "gtol": _STATIONARY / 100, "maxcor": 30},
    )
    unblocked = np.clip(result.x - np.asarray(result.jac), bounds.lb, bounds.ub) - result.x
    (parameters,) = search.point(result.x)
    if not unknowns.correlated:
        parameters = replace(parameters, factor_correlation=None)
    return Climb(parameters, [height - result.fun * n], bool(np.abs(unblocked).max() < _STATIONARY))


def merged_pairs(parameters: Parameters) -> Mask:
    """Mark the pairs of factors that share in a linear dependence, if Φ is all but singular."""
    values, vectors = np.linalg.eigh(ParameterDraws.of(parameters).factor_correlation[0])
    dependences = vectors[:, values < 3 * (1 - MOST_CORRELATION)]
    dependences[np.linalg.norm(dependences, axis=1) < 0.1] = 0
    return np.asarray(np.abs(dependences @ dependences.T) > 0.01)


@dataclass(frozen=True, eq=False)
class _Search:
    """The vector that a search moves: all parameters but Φ, and then a direction for each factor.

    Φ holds the cosines between the directions. A singular Φ is then an ordinary point, which the
    search reaches quickly. In partial correlations it lies at infinity, and the search crawls.
    """

    others: FreeParameters
    correlated: bool

    def vector(self, parameters: Parameters) -> Array:
        others = self.others.vectors(ParameterDraws.of(parameters))[0]
        return np.append(others, factor_root(parameters)) if self.correlated else others

    def point(self, vector: Array) -> ParameterDraws:
        point = self.others.draws(vector[None, : self.others.size])
        if not self.correlated:
            return point
        directions, _ = self._directions(vector)
        correlation = (1 - _LEAST_EIGENVALUE) * directions @ directions.T
        np.fill_diagonal(correlation, 1)
        return replace(point, factor_correlation=correlation[None])

    def bounds(self) -> optimize.Bounds:
        others = self.others
        family = others.family
        noise = others.parts[2]
        floors = family.floors(others.statistics.variance) / others.scale**2
        highest = np.full(others.size + self.correlated * others.free.shape[1] ** 2, np.inf)
        lowest = -highest
        lowest[noise] = np.log(family.pooled(floors) / family.pooled(np.ones_like(floors)))
        highest[noise] = 10
        return optimize.Bounds(lowest, highest)

    def height_and_slope(self, vector: Array) -> tuple[float, Array]:
        """Return the log-likelihood and, by Fisher's identity, its gradient, from one E step."""
        point = self.point(vector)
        noise = point.noise_variance[0]
        uncorrelated = Parameters(point.uncorrelated_loadings[0], noise, point.intercept[0])
        sums = expect(self.others.statistics, uncorrelated)
        by_regression = sums.cross[None] / noise[:, None]
        by_noise = (sums.squares[None] / noise - sums.counts) / 2
        gradient = Gradient(by_regression[..., :-1], by_noise, by_regression[..., -1])
        slope = self.others.slopes(point, gradient)[0]
        if self.correlated:
            slope = np.append(slope, self._by_directions(vector, point, gradient))
        return sums.log_likelihood, slope

    def _by_directions(self, vector: Array, point: ParameterDraws, gradient: Gradient) -> Array:
        directions, lengths = self._directions(vector)
        root = np.linalg.cholesky(point.factor_correlation[0])
        by_cosines = point.loadings[0].T @ gradient.loadings[0] @ np.linalg.inv(root)
        pull = (1 - _LEAST_EIGENVALUE) * by_cosines @ directions
        along = np.sum(pull * directions, axis=1, keepdims=True)
        return np.asarray((pull - along * directions) / lengths)

    def _directions(self, vector: Array) -> tuple[Array, Array]:
        """Return the directions as rows of unit length, and the lengths that they had."""
        q = self.others.free.shape[1]
        rows = vector[self.others.size :].reshape(q, q)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return rows / lengths, lengths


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
