"""Climb to a structural model's optimum, by Fisher's scoring with Marquardt's damping."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from loadstone.analytic.patterns import Mask
from loadstone.analytic.structural.cells import cells_at, matrices_at
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.starts import starts
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array
from loadstone.core.structural.scaling import scales, units_of_unknowns
from loadstone.core.structural.table import ParameterTable

_FIRST_STEPS = 80
_LAST_STEPS = 400
_STEPS_WITH_GAPS = 2000  # The more information is missing, the shorter each step falls.
# The squared distance from the optimum, in standard errors: to aim at, and to count as converged.
_CLOSE = 1e-11
_CONVERGED = 1e-6
_ROUNDING = 1e-13  # Of the height.
_LEAST_DAMPING, _SOME_DAMPING, _MOST_DAMPING = 1e-10, 1e-3, 1e6
_RUNAWAY = 1e4  # In an unknown's own unit.


class Objective(Protocol):
    """A function to maximise, on the scale of a log-likelihood."""

    @property
    def table(self) -> ParameterTable:
        """The model."""

    @property
    def n_rows(self) -> int:
        """The number of rows behind it."""

    def heights_and_slopes(self, unknowns: Array) -> tuple[Array, Array]:
        """Return it and its gradient at each row of unknowns, or raise `LinAlgError`."""

    def information(self, point: Array, among: Mask | None = None) -> Array:
        """Return its expected curvature. Only that `among` some unknowns may be needed."""


class Optimum(NamedTuple):
    """Where a search ended."""

    point: Array
    height: float
    converged: bool


def maximum_likelihood(likelihood: Likelihood) -> Optimum:
    """Return the best optimum found. With missing cells, the pairwise moments lead there."""
    rough = likelihood.as_if_complete
    covariance = np.mean([each.complete.covariance for each in rough.groups], axis=0)
    best = search(rough, starts(likelihood.table, correlation_of(covariance)))
    if likelihood.has_missing_cells:
        best = _climb(
            likelihood, rough, best.point, _STEPS_WITH_GAPS if best.converged else _LAST_STEPS
        )
    return best


def search(objective: Objective, points: Iterable[Array]) -> Optimum:
    """Climb from one start after another, until one leads to an optimum that a model could have."""
    found = []
    for start in points:
        found.append(_climb(objective, objective, start, _FIRST_STEPS))
        if found[-1].converged and _is_proper(objective.table, found[-1].point):
            break
    best = max(found, key=lambda each: each.height + _CONVERGED * each.converged)
    if not best.converged:
        best = _climb(objective, objective, best.point, _LAST_STEPS)
    return best._replace(point=_signed(objective.table, best.point))


def _climb(objective: Objective, guide: Objective, start: Array, most_steps: int) -> Optimum:
    """Take steps of the length that the `guide`'s information suggests."""
    center, unit = units_of_unknowns(objective.table)
    is_mean = objective.table.is_mean
    brakes = objective.n_rows * np.diag(np.where(is_mean, 1e-8, 1))

    def step(information: Array, slope: Array, damping: float) -> Array:
        curvature = information * np.outer(unit, unit) + damping * brakes
        return np.asarray(unit * np.linalg.solve(curvature, slope * unit))

    point, height, slope = _settled(objective, guide, start)
    damping = _SOME_DAMPING
    information = guide.information(point)
    for _ in range(most_steps):
        distance = slope @ step(information, slope, _LEAST_DAMPING)
        has_run_away = np.abs((point - center) / unit)[~is_mean].max(initial=0) > _RUNAWAY
        if distance < _CLOSE or damping > _MOST_DAMPING or has_run_away:
            break
        move = step(information, slope, damping)
        trial = _settled(objective, guide, point + move)
        is_good = trial[1] - height > slope @ move / 4
        damping = max(damping / 5, _LEAST_DAMPING) if is_good else max(4 * damping, _SOME_DAMPING)
        if trial[1] > height:
            point, height, slope = trial
            information = guide.information(point)
        elif distance < _ROUNDING * abs(height):
            break
    converged = distance < _CONVERGED + _ROUNDING * abs(height) and not has_run_away
    return Optimum(point, height, bool(converged))


def _settled(objective: Objective, guide: Objective, point: Array) -> tuple[Array, float, Array]:
    """Move the intercepts and means to their best values. Return the point, height and slope.

    Otherwise a covariate far from zero would make a narrow, curved ridge.
    """
    is_mean = objective.table.is_mean
    try:
        (height,), (slope,) = objective.heights_and_slopes(point[None])
        if is_mean.any():
            information = guide.information(point, is_mean)[np.ix_(is_mean, is_mean)]
            information += np.diag(1e-13 * np.diag(information) + 1e-300)
            point = point.copy()
            point[is_mean] += np.linalg.solve(information, slope[is_mean])
            (height,), (slope,) = objective.heights_and_slopes(point[None])
    except np.linalg.LinAlgError:
        return point, -np.inf, np.zeros_like(point)
    return point, float(height), slope


def _is_proper(table: ParameterTable, point: Array) -> bool:
    """Tell whether S is a covariance matrix in every group."""
    models = matrices_at(table, point[None]).in_units(np.array(table.units))
    return bool(np.linalg.eigvalsh(models.covariance).min() > -1e-9)


def _signed(table: ParameterTable, point: Array) -> Array:
    """Where the data cannot tell a factor's sign, make its first free loading positive."""
    (cells,) = cells_at(table, point[None])
    for scale in scales(table):
        if scale.is_reversible and (cells[scale.loadings[:1]] < 0).any():
            cells = cells * (-1.0) ** scale.powers
    return np.asarray(cells[table.firsts])
