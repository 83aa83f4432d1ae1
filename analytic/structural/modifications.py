"""Score tests: how much better a model would fit if a fixed or shared parameter were set free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations, product

import numpy as np

from loadstone.analytic.structural.cells import gradient_at, matrices_at, summed_by_unknown
from loadstone.analytic.structural.effects import axes_of
from loadstone.analytic.structural.equations import Matrices
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.core.arrays import Array
from loadstone.core.structural.syntax import COVARIANCE, LOADING, SLOPE
from loadstone.core.structural.table import FIXED, Cell, ParameterTable

_AT_ONCE = 300
_UNIDENTIFIED = 1e-9  # The share of a cell's information that the free parameters do not take.


def candidates(table: ParameterTable) -> list[Cell]:
    """Return the cells that are not free, and that it would make sense to free.

    They are the table's fixed cells, and the loadings, slopes and covariances that it lacks.
    """
    held = [c for c in table.cells if c.unknown == FIXED and c.lhs not in table.covariates]
    has = {(c.lhs, c.op, c.rhs) for c in table.cells}
    has |= {(rhs, op, lhs) for lhs, op, rhs in has if op == COVARIANCE}
    has |= {(rhs, SLOPE, lhs) for lhs, op, rhs in has if op == LOADING}
    has |= {(rhs, LOADING, lhs) for lhs, op, rhs in has if op == SLOPE}
    absent = [each for each in _sensible(table) if each not in has]
    return held + [Cell(*each, group) for group in range(len(table.groups)) for each in absent]


def _sensible(table: ParameterTable) -> Iterator[tuple[str, str, str]]:
    indicators = {cell.rhs for cell in table.cells if cell.op == LOADING}
    in_regressions = {name for cell in table.cells if cell.op == SLOPE for name in cell[:3:2]}
    modelled = [name for name in table.columns if name not in table.covariates]
    for factor, column in product(table.factors, modelled):
        if column in indicators:
            yield factor, LOADING, column
    for one, other in (*combinations(modelled, 2), *combinations(table.factors, 2)):
        yield one, COVARIANCE, other
    for outcome, predictor in permutations(table.variables, 2):
        if {outcome, predictor} <= in_regressions and outcome not in table.covariates:
            yield outcome, SLOPE, predictor


@dataclass(frozen=True, eq=False)
class ScoreTests:
    """Tests at a maximum of the likelihood, by its expected information."""

    likelihood: Likelihood
    point: Array

    def singly(self, cells: Sequence[Cell]) -> tuple[Array, Array]:
        """Return each cell's modification index, and how far it would move if it alone were freed.

        Both are NaN if it would not be identified.
        """
        indices, changes = np.empty((2, len(cells)))
        for start in range(0, len(cells), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            slope, information, unit = self._if_freed(cells[some])
            left = np.diag(information)
            change = slope / np.where(left > _UNIDENTIFIED, left, np.nan)
            indices[some], changes[some] = slope * change, change / unit
        return indices, changes

    def together(self, cells: Sequence[Cell]) -> tuple[float, int]:
        """Return the chi-square for freeing all these cells, and its degrees of freedom."""
        slope, information, _ = self._if_freed(cells)
        values, vectors = np.linalg.eigh(information)
        kept = values > _UNIDENTIFIED
        return float(np.sum((slope @ vectors[:, kept]) ** 2 / values[kept])), int(kept.sum())

    def _if_freed(self, cells: Sequence[Cell]) -> tuple[Array, Array, Array]:
        """Return the cells' gradient, and the information that the unknowns leave to them.

        Each cell is measured in the unit, also returned, in which its whole information is 1.
        """
        likelihood = self.likelihood
        places = replace(likelihood.table, cells=tuple(cells)).places
        whole = likelihood.between(self.point, places, places)
        by_cell = likelihood.between(self.point, places, likelihood.free)
        taken = summed_by_unknown(likelihood.free, by_cell, len(self.point)) @ self._axes.T
        unit = np.sqrt(np.diag(whole).clip(1e-300))
        (slope,) = gradient_at(places, self._gradient)
        return slope / unit, (whole - taken @ taken.T) / np.outer(unit, unit), unit

    @cached_property
    def _gradient(self) -> Matrices:
        return self.likelihood.gradient(matrices_at(self.likelihood.table, self.point[None]))[1]

    @cached_property
    def _axes(self) -> Array:
        information = self.likelihood.information(self.point)
        directions, is_level = axes_of(information, self.likelihood.table.is_mean)
        return np.asarray(directions[~is_level])
