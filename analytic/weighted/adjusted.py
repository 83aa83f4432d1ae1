"""Standard errors and tests for diagonally weighted least squares, as lavaan's WLSMV has them.

The weights W ignore that the statistics covary, so the discrepancy is no chi-square. With V their
covariance and U = W − WD(DᵀWD)⁻¹DᵀW, its mean is tr(UV) and its variance 2 tr(UVUV). It is scaled
and shifted to the mean and variance of a chi-square (Asparouhov and Muthén 2010).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.structural.effects import axes_of
from loadstone.analytic.weighted.least_squares import LeastSquares, least_squares
from loadstone.core.arrays import Array, row_blocks

_HELD_CELLS = 2**23
_NO_VARIANCE = 1e-12
_EXACT = 1e-7  # A discrepancy, for each row.


class Discrepancy(NamedTuple):
    """A test statistic that is a weighted sum of chi-squares, with the sum of its weights."""

    statistic: float
    df: int
    trace: float
    trace_of_square: float

    @property
    def scaling_factor(self) -> float:
        """What divides the statistic."""
        return float(np.sqrt(self.trace_of_square / self.df))

    @property
    def scaled(self) -> float:
        """The statistic, with the mean and variance of a chi-square if the model holds."""
        return (self.statistic - self.trace) / self.scaling_factor + self.df


@dataclass(frozen=True, eq=False)
class Adjusted:
    """An optimum of least squares, and how it would vary from sample to sample."""

    objective: LeastSquares
    point: Array

    @property
    def statistic(self) -> float:
        """The discrepancy. As in lavaan, it counts one row fewer."""
        residuals = self.objective.residuals(self.point)
        return float(self._less_one * self.objective.weights @ residuals**2)

    @property
    def srmr(self) -> float:
        """The root mean square of the known residual covariances, in the responses' sds."""
        objective = self.objective
        scale = objective.influence.margins.scale
        residuals = objective.residuals(self.point)[objective.of_covariance] / np.outer(
            scale, scale
        )
        is_known = np.tril(objective.weights[objective.of_covariance] > 0)
        return float(np.sqrt(np.mean(residuals[is_known] ** 2)))

    def error_axes(self) -> ErrorAxes:
        """Return the axes of the sandwich covariance of the unknowns, and then the thresholds."""
        n_thresholds = self.objective.n_thresholds
        unit = np.append(
            np.ones(len(self._firm)), np.full(n_thresholds, self.objective.n_rows**-0.5)
        )
        values, vectors = np.linalg.eigh(self._covariance / np.outer(unit, unit) / self._less_one)
        kept = values > _NO_VARIANCE
        moves = (vectors[:, kept] * np.sqrt(values[kept])).T * unit
        along_axes, thresholds = np.hsplit(moves, [len(self._firm)])
        level = np.pad(self._axes.directions[self._axes.is_level], ((0, 0), (0, n_thresholds)))
        directions = np.vstack([level, np.hstack([along_axes @ self._firm, thresholds])])
        return ErrorAxes(directions, np.arange(len(directions)) < len(level))

    def test(self, df: int) -> Discrepancy:
        """Test the model against free correlations."""
        influence = self.objective.influence
        weights = self._weights
        taken = self._among_axes
        between = 0.0
        for some in row_blocks(len(self._firm), len(weights), _HELD_CELLS // len(weights)):
            carried = influence.times(self._pulls @ self._firm[some].T)
            between += np.einsum("s,sa,sa->", weights, carried, carried)
        square = self._trace_of_square - 2 * between + np.sum(taken**2)
        trace = np.count_nonzero(weights) - np.trace(taken)
        return Discrepancy(self.statistic, df, float(trace), float(square))

    def baseline(self) -> Discrepancy:
        """Test that no two responses correlate, unless both are covariates."""
        objective = self.objective
        given = objective.is_covariate
        pairs = objective.of_covariance[np.triu(~np.outer(given, given), 1)]
        weights = np.zeros_like(self._weights)
        weights[pairs] = self._weights[pairs]
        square = self._trace_of_square
        if (weights != self._weights).any():
            square = objective.influence.trace_of_square(weights)
        statistic = self._less_one * weights @ objective.statistics[: len(weights)] ** 2
        df = int(np.count_nonzero(weights))
        return Discrepancy(float(statistic), df, df, square)

    def difference(self, smaller: "Adjusted", df: int) -> Discrepancy:
        """Test a smaller model of the same statistics against this one (Satorra 2000).

        Its weights are the variances along the directions that only this model can move in.
        """
        own, others = (each._jacobian @ each._firm.T for each in (self, smaller))
        shared = np.linalg.lstsq(own, others)[0]
        extra = linalg.svd(shared)[0][:, -df:]
        covariance = extra.T @ self._among_axes @ extra
        statistic = smaller.statistic - self.statistic
        return Discrepancy(statistic, df, np.trace(covariance), np.sum(covariance**2))

    def can_reproduce(self, smaller: "Adjusted") -> bool:
        """Tell whether another model is nested in this one, which can then fit it exactly."""
        misses = smaller.objective.residuals(smaller.point)
        found = least_squares(replace(self.objective, less=misses), [self.point])
        return -2 * found.height < _EXACT * self.objective.n_rows

    @cached_property
    def _axes(self) -> ErrorAxes:
        """Along these, DᵀWD is the identity."""
        return axes_of(self.objective.information(self.point), self.objective.table.is_mean)

    @property
    def _firm(self) -> Array:
        return np.asarray(self._axes.directions[~self._axes.is_level])

    @cached_property
    def _jacobian(self) -> sparse.csr_array:
        return self.objective.jacobian(self.point)

    @property
    def _weights(self) -> Array:
        """Those of the statistics that vary from sample to sample."""
        return self.objective.weights[: len(self.objective.influence.statistics)]

    @cached_property
    def _pulls(self) -> sparse.csr_array:
        """WD: how each statistic pulls on each unknown."""
        return sparse.csr_array(
            sparse.diags_array(self._weights) @ self._jacobian[: len(self._weights)]
        )

    @cached_property
    def _covariance(self) -> Array:
        """The covariance of the estimate's moves along the axes, and then of the thresholds."""
        influence = self.objective.influence
        firm = self._firm
        total = np.zeros((len(firm) + self.objective.n_thresholds,) * 2)
        for strip in map(influence.of_rows, influence.strips()):
            moves = np.hstack(
                [strip @ self._pulls @ firm.T, strip[:, : self.objective.n_thresholds]]
            )
            total += moves.T @ moves
        return total

    @property
    def _among_axes(self) -> Array:
        count = np.sum(~self._axes.is_level)
        return self._covariance[:count, :count]

    @cached_property
    def _trace_of_square(self) -> float:
        return self.objective.influence.trace_of_square(self._weights)

    @property
    def _less_one(self) -> float:
        return 1 - 1 / self.objective.n_rows
