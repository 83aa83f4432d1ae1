"""Fisher's information at a maximum of the likelihood, and what follows from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.estimation import correlations
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.estimation.curvature import nearby_gradient
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import likelihood_gradient
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.patterns import Mask
from loadstone.analytic.sufficient.statistics import Block
from loadstone.core.arrays import Array

_STEP = 1e-5
_ROUNDING = 1e-12  # Of the information, once its diagonal is at most 1.
_UNCONVERGED = 1e-5  # For each row: the curvature that a search may leave along a level direction.
_SADDLE = -1e-3


class ErrorAxes(NamedTuple):
    """The axes of an estimate's covariance."""

    directions: Array
    """A row for each axis, one standard error long. A level axis has an arbitrary length."""
    is_level: Mask
    """Marks the axes along which the likelihood does not change."""

    def standard_error(self, slopes: Array) -> Array:
        """Return a quantity's standard error, given its slope along each axis.

        It is NaN if the quantity changes along a level axis, since the data then do not fix it.
        """
        error = np.linalg.norm(slopes[~self.is_level], axis=0)
        drift = np.linalg.norm(slopes[self.is_level], axis=0)
        return np.where(drift > 1e-3 * error, np.nan, error)

    def without_rotations(self, n_rotations: int) -> "ErrorAxes":
        """Leave out the level axes if all are rotations, along which nothing reported changes."""
        kept = ~self.is_level | (self.is_level.sum() != n_rotations)
        return ErrorAxes(self.directions[kept], self.is_level[kept])


def error_axes(
    unknowns: FreeParameters, estimate: Estimate, n_rotations: int, observed: bool = False
) -> ErrorAxes | None:
    """Return the axes of an estimate's covariance, or None if the estimate is no maximum.

    As in lavaan, the information is the expected one, unless cells are missing or the `observed`
    one is asked for. A parameter at its bound is held there. Rotations make `n_rotations` level
    axes.
    """
    n = unknowns.statistics.n_rows
    inform = _observed if observed or unknowns.statistics.total else _expected
    moving = ~_at_bounds(unknowns, estimate)
    information = inform(unknowns, estimate.parameters)[np.ix_(moving, moving)]
    unit = np.sqrt(np.diag(information).clip(n))
    values, vectors = np.linalg.eigh(information / np.outer(unit, unit))
    if values[0] < _SADDLE:
        return None
    directions = np.zeros((len(values), unknowns.size))
    directions[:, moving] = vectors.T / unit
    curvature = values / np.sum(directions**2, axis=1)
    is_level = (values < _ROUNDING) | (curvature < min(_UNCONVERGED * n, 1))
    is_level[:n_rotations] = True
    directions /= np.sqrt(np.where(is_level, 1, values))[:, None]
    return ErrorAxes(directions, is_level).without_rotations(n_rotations)


def modification_indices(unknowns: FreeParameters, estimate: Estimate) -> tuple[Array, Array]:
    """Return the score test of each loading held at zero, and the value it would take if freed.

    Both use the expected information. They are NaN for a free loading, and for one that could not
    be identified.
    """
    everything = replace(unknowns, free=np.ones_like(unknowns.free))
    point = ParameterDraws.of(estimate.parameters)
    slope = everything.slopes(point, likelihood_gradient(point, unknowns.statistics))[0]
    information = _expected(everything, estimate.parameters)
    fixed = np.zeros(everything.size, dtype=bool)
    fixed[everything.parts[0]] = ~unknowns.free.ravel()
    moving = ~fixed & ~_at_bounds(everything, estimate)
    cross = information[np.ix_(moving, fixed)]
    inverse = np.linalg.pinv(information[np.ix_(moving, moving)], hermitian=True)
    whole = np.diag(information)[fixed]
    left = whole - np.sum(cross * (inverse @ cross), axis=0)
    change = slope[fixed] / np.where(left > 1e-7 * whole, left, np.nan)
    indices, changes = np.full((2, *unknowns.free.shape), np.nan)
    indices[~unknowns.free] = slope[fixed] * change
    changes[~unknowns.free] = change
    return indices, changes * unknowns.scale[:, None]


def _at_bounds(unknowns: FreeParameters, estimate: Estimate) -> Mask:
    _, pairs, noise, _ = unknowns.parts
    floored = np.isin(np.arange(len(unknowns.scale)), estimate.at_floor)
    bound = np.zeros(unknowns.size, dtype=bool)
    if unknowns.correlated:
        merged = merged_pairs(estimate.parameters)
        bound[pairs] = merged[np.tril_indices_from(merged, -1)]
    bound[noise] = unknowns.family.pooled(floored.astype(float)) > 0
    return bound


def _observed(unknowns: FreeParameters, parameters: Parameters) -> Array:
    """Take the second derivatives into the vector's terms, by central differences."""
    point = ParameterDraws.of(parameters)
    center = unknowns.vectors(point)
    steps = _STEP * np.eye(unknowns.size)
    draws = unknowns.draws(np.vstack([center + steps, center - steps]))
    gradient = nearby_gradient(point, draws, unknowns.statistics)
    ahead, behind = np.split(unknowns.slopes(draws, gradient), 2)
    curvature = (behind - ahead) / (2 * _STEP)
    return np.asarray(curvature + curvature.T) / 2


def _expected(unknowns: FreeParameters, parameters: Parameters) -> Array:
    """Add up n/2 · tr(Σ⁻¹ dΣ Σ⁻¹ dΣ), and n Σ⁻¹ for μ, over the patterns of observed cells."""
    statistics = unknowns.statistics
    covariance = marginal_covariance(parameters) / np.outer(unknowns.scale, unknowns.scale)
    u, v = _directions(unknowns, parameters)
    p, k = u.shape

    def of_patterns(masks: Array, counts: Array) -> Array:
        total = np.zeros((k + p, k + p))
        for seen, count in zip(masks > 0, counts, strict=True):
            precision = np.linalg.inv(covariance[np.ix_(seen, seen)])
            left = u[seen].T @ precision
            mixed = left @ v[seen]
            squares = (left @ u[seen]) * (v[seen].T @ precision @ v[seen])
            total[:k, :k] += count * (squares + mixed * mixed.T)
            total[k:, k:][np.ix_(seen, seen)] += count * precision
        return total

    def of_block(block: Block) -> Array:
        return of_patterns(block.masks, block.counts)

    information = of_patterns(np.ones((1, p)), np.array([statistics.complete.count]))
    if statistics.total:
        information += statistics.total(of_block)
    for _ in range(2):  # Columns that share a noise variance add up, along both axes.
        others, noise, intercept = np.split(information, [k - p, k], axis=1)
        information = np.hstack([others, unknowns.family.pooled(noise), intercept]).T
    return information


def _directions(unknowns: FreeParameters, parameters: Parameters) -> tuple[Array, Array]:
    """Return u and v for each loading, correlation and column's noise: its dΣ is uvᵀ + vuᵀ."""
    p, q = unknowns.free.shape
    correlation = ParameterDraws.of(parameters).factor_correlation[0]
    loadings = parameters.loadings / unknowns.scale[:, None]
    rows, factors = np.nonzero(unknowns.free)
    u = [np.eye(p)[:, rows]]
    v = [(loadings @ correlation)[:, factors]]
    if unknowns.correlated:
        slopes = correlations.root_slopes(correlations.coordinates_of(correlation), q)
        u.append(loadings[:, np.tril_indices(q, -1)[0]])
        v.append(loadings @ np.linalg.cholesky(correlation) @ slopes.T)
    u.append(np.eye(p))
    v.append(np.diag(parameters.noise_variance / unknowns.scale**2) / 2)
    return np.hstack(u), np.hstack(v)
