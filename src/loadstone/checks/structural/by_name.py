"""All that a structural fit reports, worked out a second time, from the names of its cells.

The fit's own code numbers the cells, and converts them to the anchored table. This does neither, so
that a slip there cannot pass on both sides. An anchor only gives its factors their unit and sign.
"""

import numpy as np

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.structural.scaling import scales
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, Cell, ParameterTable


class ByName:
    """A table at some draws of its unknowns. Each array begins with the axes (draw, group)."""

    def __init__(self, table: ParameterTable, unknowns: Array) -> None:
        self._table = table
        self._at = {name: i for i, name in enumerate(table.variables)}
        self._values = {
            cell: np.full(len(unknowns), cell.value)
            if cell.unknown == FIXED
            else unknowns[:, cell.unknown]
            for cell in table.cells
        }
        size = len(table.variables)
        shape = len(unknowns), len(table.groups), size
        self._intercepts = np.zeros(shape)
        self._paths, self._residuals = np.zeros((2, *shape, size))
        for cell, value in self._values.items():
            g, (i, j) = cell.group, self._ends(cell)
            if cell.op == MEAN:
                self._intercepts[:, g, i] = value
            elif cell.op == COVARIANCE:
                self._residuals[:, g, i, j] = self._residuals[:, g, j, i] = value
            else:
                self._paths[:, g, i, j] = value
        equations = np.eye(size) - self._paths
        self.mean = np.linalg.solve(equations, self._intercepts[..., None])[..., 0]
        self.covariance = np.linalg.solve(equations, np.linalg.solve(equations, self._residuals).mT)
        self._variance = np.diagonal(self.covariance, axis1=2, axis2=3)
        self._anchoring = self._to_anchored(shape)
        self._sign = np.sign(self._anchoring)
        self._sd: Array = self._sign * np.sqrt(np.where(self._variance > 0, self._variance, np.nan))

    @property
    def units_of_scores(self) -> Array:
        """Each factor's sd in the first group, on the anchored scale; or 1 if it has none."""
        sd = (self._sd * self._anchoring)[:, 0, : len(self._table.factors)]
        return np.asarray(np.nan_to_num(sd, nan=1))

    def variables(self) -> dict[str, Array]:
        """Return the variables of a fit's `idata`. Defined parameters have no axis for groups."""
        q = len(self._table.factors)
        sd = self._sd
        loadings = self._paths[..., q:, :q]
        standardized = np.where(loadings == 0, 0, loadings * sd[..., None, :q] / sd[..., q:, None])
        correlation = self.covariance / sd[..., :, None] / sd[..., None, :]
        shares = (standardized * correlation[..., q:, :q])[..., ~self._table.is_covariate, :]
        noise = np.diagonal(self._residuals, axis1=2, axis2=3)[..., q:]
        units = self.units_of_scores[:, None] / self._anchoring[..., :q]
        return {
            names.DEFINED: self.rows()[:, len(self._values) :],
            names.LOADINGS: loadings * units[..., None, :],
            names.STANDARDIZED_LOADINGS: standardized,
            names.NOISE_VARIANCE: noise,
            names.UNIQUENESS: noise / self._variance[..., q:],
            names.COMMUNALITY: 1 - noise / self._variance[..., q:],
            names.VARIANCE_EXPLAINED: shares.mean(axis=2),
            names.INTERCEPT: self._intercepts[..., q:],
            names.FACTOR_CORRELATION: correlation[..., *np.triu_indices(q, 1)],
        }

    def rows(self, standardized: bool = False) -> Array:
        """Return each cell and then each defined parameter, as (draw, row)."""
        with np.errstate(all="ignore"):
            values = {
                cell: np.where(value == 0, 0, value / self._unit(cell)) if standardized else value
                for cell, value in self._values.items()
            }
            known = {cell.label: value for cell, value in reversed(values.items())}
            for definition in self._table.definitions:
                known[definition.name] = definition.value(known, np)
        defined = (known[each.name] for each in self._table.definitions)
        rows = np.column_stack(np.broadcast_arrays(*values.values(), *defined))
        return np.where(np.isfinite(rows), rows, np.nan)

    def _to_anchored(self, shape: tuple[int, int, int]) -> Array:
        """Return what multiplies each variable, if the anchors are to set the factors' scales."""
        table = self._table
        ratios = np.ones(shape)
        for anchor, value in table.anchors:
            (scale,) = (each for each in scales(table) if anchor in each.loadings)
            for cell, power in zip(table.cells, scale.powers, strict=True):
                if cell.is_variance and power:
                    ratio = self._values[table.cells[anchor]] / value
                    ratios[:, cell.group, self._at[cell.lhs]] = ratio
        return ratios

    def _ends(self, cell: Cell) -> tuple[int, int]:
        """Return the variable that a cell leads to, and the one that it comes from."""
        left = self._at[cell.lhs]
        right = left if cell.op == MEAN else self._at[cell.rhs]
        return (right, left) if cell.op == LOADING else (left, right)

    def _unit(self, cell: Cell) -> Array:
        """Return what standardises a cell."""
        g, (i, j) = cell.group, self._ends(cell)
        if cell.op == MEAN:
            return self._sd[:, g, i]
        if cell.is_variance:
            return np.square(self._sd[:, g, i])
        if cell.op == COVARIANCE:
            product = self._residuals[:, g, i, i] * self._residuals[:, g, j, j]
            return np.asarray(self._sign[:, g, i] * self._sign[:, g, j] * np.sqrt(np.abs(product)))
        return self._sd[:, g, i] / self._sd[:, g, j]
