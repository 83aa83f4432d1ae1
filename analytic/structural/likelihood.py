"""The likelihood of a table of parameters: its height, its gradient and its information."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.measures.indices import saturated_log_likelihood
from loadstone.analytic.patterns import Mask
from loadstone.analytic.structural.cells import gradient_at, matrices_at, summed_by_unknown
from loadstone.analytic.structural.effects import Effects, axes_of
from loadstone.analytic.structural.equations import Matrices
from loadstone.analytic.structural.moments import moment_gradient, over_rows
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.structural.table import FIXED, ParameterTable, Places

_STEP = 1e-4  # In standard errors.
_LEVEL = 1e-6  # The observed information along an axis, as a share of that of complete rows.
_SADDLE = -1e-3


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Equation 3.6, summed over the observed cells of each group, and given any covariates."""

    table: ParameterTable
    groups: Sequence[Statistics]

    @property
    def n_rows(self) -> int:
        """The number of rows in all groups."""
        return sum(each.n_rows for each in self.groups)

    @property
    def has_missing_cells(self) -> bool:
        """Whether any row is incomplete."""
        return any(each.total for each in self.groups)

    @cached_property
    def of_covariates(self) -> float:
        """The log-likelihood of the covariates, which no unknown changes."""
        given = self._q + np.flatnonzero(self.table.is_covariate)
        models = matrices_at(self.table, np.zeros((1, len(self.table.firsts))))[0]
        among = models.covariance[:, given][:, :, given]  # They are fixed at the data's.
        return sum(map(saturated_log_likelihood, among, (each.n_rows for each in self.groups)))

    @cached_property
    def as_if_complete(self) -> Self:
        """The likelihood of complete rows with the same pairwise moments."""
        return replace(self, groups=[Statistics(each.pairwise) for each in self.groups])

    def heights_and_slopes(self, unknowns: Array) -> tuple[Array, Array]:
        """Return the log-likelihood and its gradient in the unknowns, for each row of those.

        Raise `LinAlgError` if one gives the columns no positive definite covariance.
        """
        heights = np.empty(len(unknowns))
        slopes = np.empty_like(unknowns)
        width = len(self.groups) * len(self.table.variables) ** 2
        for some in row_blocks(len(unknowns), width):
            heights[some], gradient = self.gradient(matrices_at(self.table, unknowns[some]))
            by_cell = gradient_at(self.free, gradient)
            slopes[some] = summed_by_unknown(self.free, by_cell, unknowns.shape[1])
        return heights, slopes

    def gradient(self, models: Matrices) -> tuple[Array, Matrices]:
        """Return the log-likelihood, and its gradient in every cell of the matrices."""
        means, covariances = (each.swapaxes(0, 1) for each in models.marginal(self._q))
        by_group = map(moment_gradient, means, covariances, self.groups)
        heights, by_mean, by_covariance = (
            np.stack(each, 1) for each in zip(*by_group, strict=True)
        )
        return heights.sum(axis=1) - self.of_covariates, models.gradient(by_mean, by_covariance)

    def information(self, point: Array, among: Mask | None = None) -> Array:
        """Return the expected information on the unknowns; or on some, with zero for the rest."""
        cells = self.free if among is None else self.free.at(among[self.free.unknown])
        by_cell = self.between(point, cells, cells)
        return summed_by_unknown(cells, summed_by_unknown(cells, by_cell, len(point)).T, len(point))

    def between(self, point: Array, rows: Places, columns: Places) -> Array:
        """Return the expected information on some cells with others, as if each were free."""
        models = matrices_at(self.table, point[None])[0]
        information = np.zeros((len(rows.op), len(columns.op)))
        for group in np.intersect1d(rows.group, columns.group).tolist():
            model = models[group]
            one = Effects.of(rows.at(rows.group == group), model, self._q)
            other = Effects.of(columns.at(columns.group == group), model, self._q)
            information[np.ix_(rows.group == group, columns.group == group)] = over_rows(
                partial(one.information, other), model.marginal(self._q)[1], self.groups[group]
            )
        return information

    def error_axes(self, point: Array, observed: bool = False) -> ErrorAxes | None:
        """Return the axes of an estimate's covariance, or None if the estimate is no maximum.

        As in lavaan, the information is the expected one, unless cells are missing or the
        `observed` one is asked for.
        """
        expected = axes_of(self.as_if_complete.information(point), self.table.is_mean)
        return (
            self.observed_axes(point, expected) if observed or self.has_missing_cells else expected
        )

    def observed_axes(self, point: Array, rough: ErrorAxes) -> ErrorAxes | None:
        """Return the axes of the observed information, by differences along rough ones."""
        moves = _STEP * rough.directions
        _, slopes = self.heights_and_slopes(point + np.vstack([moves, -moves]))
        ahead, behind = np.split(slopes @ rough.directions.T, 2)
        curvature = (behind - ahead) / (2 * _STEP)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        if values[0] < _SADDLE:
            return None
        is_level = values < _LEVEL
        lengths = 1 / np.sqrt(np.where(is_level, 1, values))
        return ErrorAxes((vectors * lengths).T @ rough.directions, is_level)

    @cached_property
    def free(self) -> Places:
        """The cells that are unknown."""
        return self.table.places.at(self.table.places.unknown != FIXED)

    @property
    def _q(self) -> int:
        return len(self.table.factors)
