"""Fit a table of parameters to polychoric correlations, by diagonally weighted least squares.

The discrepancy is Σ (s − σ(θ))² / Var(s), over the covariances s of the columns' responses and the
continuous columns' means (Muthén 1984). The thresholds are free, and so equal the table's own.

An ordinal response must have the variance 1, which is taken as one more statistic. Usually the
column's residual variance meets it exactly, at no cost to the others. If that variance is fixed or
shared, or reaches other columns, the statistic gets so great a weight that it is met all the same.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from loadstone.analytic.ordinal.influence import Influence
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.structural.cells import matrices_at
from loadstone.analytic.structural.effects import Effects
from loadstone.analytic.structural.equations import Matrices
from loadstone.analytic.structural.search import Optimum, search
from loadstone.core.arrays import Array
from loadstone.core.structural.scaling import for_data
from loadstone.core.structural.syntax import COVARIANCE, LOADING, SLOPE
from loadstone.core.structural.table import FIXED, ParameterTable, Places

# A search can follow a stiff constraint only from nearby, so it is tightened in steps.
_STIFFNESSES = (1.0, 1e2, 1e4, 1e6)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Minus half the discrepancy, as an `Objective`.

    Its statistics are those of `influence`, and then the variance of each ordinal response.
    """

    table: ParameterTable
    influence: Influence
    stiffness: float = _STIFFNESSES[-1]
    less: Array | float = 0.0
    """What to take from the statistics. With another model's residuals, that model is fitted."""

    @property
    def n_rows(self) -> int:
        """The number of rows behind the statistics."""
        return int(self.influence.n_rows)

    @cached_property
    def statistics(self) -> Array:
        """What the model is to reproduce. A threshold, which may be infinite, stands as zero."""
        statistics = np.append(self.influence.statistics, np.ones(self._is_ordinal.sum()))
        statistics[: self.n_thresholds] = 0
        return statistics - self.less

    @cached_property
    def weights(self) -> Array:
        """The weight of each statistic. A threshold has none, nor has an unknown correlation."""
        of_variances = self.n_rows * np.where(self.is_constrained, self.stiffness, 1)
        weights = np.append(1 / self.influence.variance, of_variances[self._is_ordinal])
        weights[: self.n_thresholds] = 0
        return weights

    @property
    def n_thresholds(self) -> int:
        """How many of the statistics are thresholds. They come first."""
        return len(self.influence.margins.categories.column_of_threshold)

    @cached_property
    def is_constrained(self) -> Mask:
        """The ordinal columns whose variance of 1 constrains more than their residual variance."""
        op, _, row, column, unknown, _ = self.table.places
        is_alone = (unknown != FIXED) & (np.bincount(unknown + 1)[unknown + 1] == 1)
        absorbing = row[(op == COVARIANCE) & (row == column) & is_alone]
        return self._is_ordinal & (~self._among(absorbing) | self._among(self._paths.column))

    @property
    def is_covariate(self) -> Mask:
        """The columns that predict, and that nothing predicts."""
        return self._among(self._paths.column) & ~self._among(self._paths.row)

    @cached_property
    def of_covariance(self) -> Indices:
        """Where each cell of the responses' covariance matrix stands among the statistics."""
        is_ordinal = self._is_ordinal
        p, n_continuous = len(is_ordinal), np.sum(~is_ordinal)
        first_pair = self.n_thresholds + 2 * n_continuous
        upper = np.triu_indices(p, 1)
        places = np.empty((p, p), dtype=np.intp)
        places[upper] = places.T[upper] = first_pair + np.arange(len(upper[0]))
        places[~is_ordinal, ~is_ordinal] = self._of_means + n_continuous
        places[is_ordinal, is_ordinal] = first_pair + len(upper[0]) + np.arange(p - n_continuous)
        return places

    def residuals(self, point: Array) -> Array:
        """Return the statistics less the model's."""
        mean, covariance = self._model(point).marginal(len(self.table.factors))
        implied = self.statistics.copy()
        implied[self._of_means] = mean[~self._is_ordinal]
        implied[self.of_covariance] = covariance
        return self.statistics - implied

    def jacobian(self, point: Array) -> sparse.csr_array:
        """Return the slope of each of the model's statistics in each unknown. Most are zero."""
        cells = self.table.places.at(self.table.places.unknown != FIXED)
        u, v, w = Effects.of(cells, self._model(point), len(self.table.factors))
        # A cell changes the covariance by uvᵀ + vuᵀ, and few entries of its u are not zero.
        i, cell = np.nonzero(u)
        products = u[i, cell, None] * v.T[cell]
        products[np.arange(len(i)), i] *= 2
        entry, j = np.nonzero(products)
        on_means = w[~self._is_ordinal]
        mean, moving = np.nonzero(on_means)
        values = np.append(products[entry, j], on_means[mean, moving])
        rows = np.append(self.of_covariance[i[entry], j], self._of_means[mean])
        columns = cells.unknown[np.append(cell[entry], moving)]
        return sparse.csr_array((values, (rows, columns)), (len(self.weights), len(point)))

    def heights_and_slopes(self, unknowns: Array) -> tuple[Array, Array]:
        """Return minus half the discrepancy, and its gradient, at each row of unknowns."""
        heights = np.empty(len(unknowns))
        slopes = np.empty_like(unknowns)
        for k, point in enumerate(unknowns):
            residuals = self.residuals(point)
            heights[k] = -self.weights @ residuals**2 / 2
            slopes[k] = self.jacobian(point).T @ (self.weights * residuals)
        return heights, slopes

    def information(self, point: Array, among: Mask | None = None) -> Array:
        """Return DᵀWD, for the Jacobian D and the weights W."""
        jacobian = self.jacobian(point)
        return np.asarray((jacobian.T @ sparse.diags_array(self.weights) @ jacobian).toarray())

    def _model(self, point: Array) -> Matrices:
        return matrices_at(self.table, point[None])[0, 0]

    def _among(self, variables: Indices) -> Mask:
        """Mark the columns that are among these entries of v."""
        return np.isin(len(self.table.factors) + np.arange(len(self.table.columns)), variables)

    @property
    def _paths(self) -> Places:
        return self.table.places.at(np.isin(self.table.places.op, [LOADING, SLOPE]))

    @property
    def _is_ordinal(self) -> Mask:
        return self.influence.margins.categories.is_ordinal

    @property
    def _of_means(self) -> Indices:
        return self.n_thresholds + np.arange(np.sum(~self._is_ordinal))


def objective_of(table: ParameterTable, influence: Influence) -> LeastSquares:
    """Return the objective of a table, which gets the units of the columns' responses."""
    margins = influence.margins
    means = np.where(margins.categories.is_ordinal, 0, margins.mean)
    covariance = influence.correlations.covariance
    return LeastSquares(for_data(table, [means], [covariance], may_anchor=False), influence)


def least_squares(objective: LeastSquares, starts: Iterable[Array]) -> Optimum:
    """Return the best optimum found from these starts."""
    for stiffness in _STIFFNESSES if objective.is_constrained.any() else _STIFFNESSES[-1:]:
        found = search(replace(objective, stiffness=stiffness), starts)
        starts = [found.point]
    return found
