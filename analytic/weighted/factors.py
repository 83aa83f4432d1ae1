"""Fit a factor model to ordinal columns by least squares, as a table of parameters.

As under maximum likelihood, the noise variances keep to their floor, and Φ to a correlation matrix.
An exploratory model has all its loadings free, since the search does not mind level directions.
"""

from dataclasses import replace

import numpy as np

from loadstone.analytic.draws import Draws
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.estimation.confirmatory import MOST_CORRELATION, merged_pairs
from loadstone.analytic.estimation.exploratory import unrotated
from loadstone.analytic.estimation.families import NOISE_FLOOR, SeparateNoise
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.influence import Influence
from loadstone.analytic.parameters import Parameters, implied_variance, rescaled
from loadstone.analytic.patterns import Mask
from loadstone.analytic.structural.cells import cells_at
from loadstone.analytic.sufficient.moments import Moments, correlation_of, root_of, with_floor
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.analytic.weighted.least_squares import LeastSquares, least_squares, objective_of
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.core.structural.defaults import completed
from loadstone.core.structural.responses import of_responses, with_cells
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable, Request

_MOST_STARTS = 4
_MOST_ROUNDS = 10
_LEAST_EIGENVALUE = 0.02  # Of a correlation matrix, at the start.


class FactorSearch:
    """A factor model, with the statistics that it is to fit."""

    def __init__(self, specification: Specification, influence: Influence) -> None:
        self.specification = specification
        self.influence = influence
        self._is_ordinal = influence.margins.categories.is_ordinal
        self._floors = NOISE_FLOOR * influence.margins.scale**2
        self.unbounded = objective_of(_as_table(specification, self._is_ordinal), influence)

    def estimate(self) -> Estimate:
        """Return the best optimum found. An ordinal column's loadings are those of its probit.

        In place of a log-likelihood, it has minus half the discrepancy.
        """
        best = max(map(self._climbed, self._starts()), key=lambda each: each.log_likelihood)
        parameters = best.parameters
        if self.specification.structure is None:
            parameters = unrotated(parameters, np.sqrt(implied_variance(parameters)))
        (probit,) = self.as_probit(ParameterDraws.of(parameters))
        correlation = parameters.factor_correlation
        return replace(best, parameters=replace(probit, factor_correlation=correlation))

    def at(self, estimate: Estimate) -> tuple[LeastSquares, Array]:
        """Return an objective that holds what an estimate has at a bound; and the point."""
        parameters = estimate.parameters
        p, q = parameters.loadings.shape
        sd = np.where(self._is_ordinal, np.sqrt(implied_variance(parameters)), 1)
        table = self.unbounded.table
        (values,), _ = ParameterDraws.of(rescaled(parameters, np.zeros(p), 1 / sd)).cells(table)
        is_bound = np.diag(np.isin(np.arange(-q, p), estimate.at_floor))
        is_bound[:q, :q] = merged_pairs(parameters) & ~np.eye(q, dtype=bool)
        op, _, row, column, _, _ = table.places
        is_held = (op == COVARIANCE) & is_bound[row, column]
        cells = [
            cell._replace(unknown=FIXED, value=float(value)) if held else cell
            for cell, value, held in zip(table.cells, values, is_held, strict=True)
        ]
        table = with_cells(table, cells)
        return LeastSquares(table, self.influence), values[table.firsts]

    def as_probit(self, draws: Draws) -> ParameterDraws:
        """Give each ordinal column's response the units in which its noise variance is 1."""
        variance = np.where(self._is_ordinal, draws.noise_variance, 1)
        return ParameterDraws(
            draws.loadings / np.sqrt(variance)[:, :, None],
            draws.noise_variance / variance,
            draws.intercept,
            draws.factor_correlation,
        )

    def _starts(self) -> list[Estimate]:
        """Return the maxima of the Gaussian likelihood of the responses' correlations."""
        margins = self.influence.margins
        n = self.influence.n_rows
        matrix = correlation_of(with_floor(self.influence.correlations.matrix, _LEAST_EIGENVALUE))
        mean = np.where(self._is_ordinal, 0, margins.mean)
        statistics = Statistics(Moments(n, mean, root_of(n * matrix) * margins.scale))
        best = structure_of(self.specification).estimate(statistics, SeparateNoise(), True)
        return list(map(_with_distinct_factors, [best, *best.rivals][:_MOST_STARTS]))

    def _climbed(self, estimate: Estimate) -> Estimate:
        """Climb with some parameters held at their bounds, until the right ones are held."""
        for _ in range(_MOST_ROUNDS):
            objective, start = self.at(estimate)
            point, height, converged = least_squares(objective, [start])
            found = factor_draws(objective.table, point[None])
            was_held = np.isin(np.arange(len(self._floors)), estimate.at_floor)
            is_pressed = objective.residuals(point)[np.diag(objective.of_covariance)] < 0
            is_held = np.where(was_held, is_pressed, found.noise_variance[0] < self._floors)
            is_proper = np.linalg.eigvalsh(found.factor_correlation).min() > 1e-6
            is_settled = bool(is_proper and (is_held == was_held).all())
            at_floor = tuple(np.flatnonzero(is_held).tolist())
            estimate = Estimate(self._bounded(found), height, converged and is_settled, at_floor)
            if is_settled:
                break
        return estimate

    def _bounded(self, found: Draws) -> Parameters:
        """Return the nearest parameters that a model can have."""
        correlation = found.factor_correlation[0]
        if np.linalg.eigvalsh(correlation)[0] <= 1e-6:
            correlation = correlation_of(with_floor(correlation, 1 - MOST_CORRELATION))
        loadings = found.loadings[0].copy()
        noise = found.noise_variance[0]
        is_low = noise < self._floors * (1 - 1e-9)
        common = np.vecdot(loadings @ correlation, loadings)[is_low]
        room = self.influence.margins.scale[is_low] ** 2 - self._floors[is_low]
        loadings[is_low] *= np.sqrt(room / common)[:, None]
        return Parameters(
            loadings,
            np.maximum(noise, self._floors),
            found.intercept[0],
            factor_correlation=correlation if structure_of(self.specification).correlated else None,
        )


def factor_draws(table: ParameterTable, unknowns: Array) -> ParameterDraws:
    """Undo `Draws.cells`, for a table that is a factor model."""
    op, _, row, column, _, _ = table.places
    p, q = len(table.columns), len(table.factors)
    values = cells_at(table, unknowns)
    loadings = np.zeros((len(values), p, q))
    noise, intercept = np.zeros((2, len(values), p))
    correlation = np.zeros((len(values), q, q))
    here = op == LOADING
    loadings[:, row[here] - q, column[here]] = values[:, here]
    here = (op == COVARIANCE) & (row < q)
    correlation[:, row[here], column[here]] = values[:, here]
    correlation[:, column[here], row[here]] = values[:, here]
    here = (op == COVARIANCE) & (row >= q)
    noise[:, row[here] - q] = values[:, here]
    here = (op == MEAN) & (row >= q)
    intercept[:, row[here] - q] = values[:, here]
    return ParameterDraws(loadings, noise, intercept, correlation)


def _with_distinct_factors(start: Estimate) -> Estimate:
    """Move Φ off its bound, where a search would hold it."""
    parameters = start.parameters
    if parameters.factor_correlation is None:
        return start
    correlation = correlation_of(with_floor(parameters.factor_correlation, _LEAST_EIGENVALUE))
    return replace(start, parameters=replace(parameters, factor_correlation=correlation))


def _as_table(specification: Specification, is_ordinal: Mask) -> ParameterTable:
    """Return the table of a factor model. Its variables are named by position, so none clash."""
    columns = [f"x{i}" for i in range(len(is_ordinal))]
    listed = specification.structure
    members = listed.members if listed else [range(len(columns))] * specification.n_factors
    factors = {f"z{j}": [columns[i] for i in own] for j, own in enumerate(members)}
    correlated = structure_of(specification).correlated
    table = completed(Request(factors, correlated=correlated, unit_variance=True), columns)
    return of_responses(table, {columns[i] for i in np.flatnonzero(is_ordinal)})
