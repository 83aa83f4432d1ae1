"""The default priors of a table's unknowns, as far as their gradient needs them.

Each unknown follows from a raw one. A covariance is a raw correlation times its two sds, and any
other unknown is a centre plus a unit times raw. Then, with R each group's S scaled to a unit
diagonal,

    log prior = − Σ raw²/8 (paths) − Σ raw (variances) − Σ raw²/(2s²) (means) + Σ log det R
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.structural.cells import (
    cells_at,
    gradient_at,
    matrices_at,
    summed_by_unknown,
)
from loadstone.analytic.structural.equations import Matrices
from loadstone.analytic.structural.moments import precision_of
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.names import INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.structural.scaling import units_of_unknowns
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, Cell, ParameterTable

COVARIANCES = "covariances"

_VARIANCES = (NOISE_VARIANCE, "factor_variance")
_MEANS = (INTERCEPT, "factor_mean")
_SD_OF_PATHS = 2


@dataclass(frozen=True, eq=False)
class DefaultPriors:
    """The priors of a table that has its units. Draws lie along the first axis."""

    table: ParameterTable

    @cached_property
    def kinds(self) -> dict[str, Indices]:
        """The unknowns of each kind. One that is shared goes by its first variance, if any."""
        deciding: dict[int, Cell] = {}
        for cell in sorted(self.table.cells, key=lambda cell: not cell.is_variance):
            deciding.setdefault(cell.unknown, cell)
        kinds = [self._kind_of(deciding[unknown]) for unknown in range(len(self.table.firsts))]
        return {kind: np.flatnonzero(np.array(kinds) == kind) for kind in dict.fromkeys(kinds)}

    def allows(self, unknowns: Array) -> bool:
        """Tell whether S is positive definite in every draw, but for variances fixed at zero."""
        try:
            for some in row_blocks(len(unknowns), self._varies.size * self._varies.shape[1]):
                np.linalg.cholesky(self._residuals(unknowns[some]))
        except np.linalg.LinAlgError:
            return False
        return bool(np.isfinite(unknowns).all())

    def raw(self, unknowns: Array, gradient: Array) -> tuple[Array, Array]:
        """Return the raw unknowns, and the gradient in those of some function plus Σ log det R."""
        places = self.table.places
        center, unit = units_of_unknowns(self.table)
        is_mean = np.zeros(len(center), dtype=bool)
        for kind in self.kinds.keys() & _MEANS:
            is_mean[self.kinds[kind]] = True
        unit = np.tile(unit, (len(unknowns), 1))
        if COVARIANCES in self.kinds:
            gradient = gradient + self._log_det_gradient(unknowns)
            covariances = self.kinds[COVARIANCES]
            variances = cells_at(self.table, unknowns)[:, self._ends]
            unit[:, covariances] = np.sqrt(variances.prod(axis=1))
            # At a fixed correlation, a covariance grows as the root of each of its variances.
            pulls = (gradient * unknowns)[:, None, covariances] / (2 * variances)
            is_free = places.unknown[self._ends] != FIXED
            free = places.at(self._ends[is_free])
            gradient += summed_by_unknown(free, pulls[:, is_free], len(center))
        return (unknowns - center * is_mean) / unit, gradient * unit

    def unbounded(self, kind: str, raw: Array, gradient: Array) -> tuple[Array, Array]:
        """Add one kind's prior to a gradient in its raw unknowns, and take both off their bounds.

        A variance becomes its logarithm, and a correlation its inverse hyperbolic tangent.
        """
        if kind in _VARIANCES:
            return np.log(raw), (gradient - 1) * raw + 1
        if kind == COVARIANCES:
            return np.arctanh(raw), gradient * (1 - raw**2) - 2 * raw
        sd_of_means = 10 * (1 + np.max(np.abs(self.table.centers) / self.table.units))
        return raw, gradient - raw / (sd_of_means if kind in _MEANS else _SD_OF_PATHS) ** 2

    def _kind_of(self, cell: Cell) -> str:
        is_factor = cell.lhs in self.table.factors
        if cell.op == COVARIANCE:
            return _VARIANCES[is_factor] if cell.is_variance else COVARIANCES
        if cell.op == MEAN:
            return _MEANS[is_factor]
        return LOADINGS if cell.op == LOADING else "slopes"

    @cached_property
    def _ends(self) -> Indices:
        """The cells of the two variances of each covariance, as (end, covariance)."""
        cells = self.table.cells
        variance = {(cell.lhs, cell.group): i for i, cell in enumerate(cells) if cell.is_variance}
        firsts = [cells[i] for i in self.table.firsts[self.kinds[COVARIANCES]]]
        return np.array([[variance[c.lhs, c.group], variance[c.rhs, c.group]] for c in firsts]).T

    @cached_property
    def _varies(self) -> Mask:
        """Which variables have a residual of the model's own, as (group, variable)."""
        varies = matrices_at(self.table, np.ones((1, len(self.table.firsts)))).covariance[0] != 0
        is_given = np.isin(self.table.variables, self.table.covariates)
        return np.asarray(np.diagonal(varies, axis1=1, axis2=2) & ~is_given)

    def _residuals(self, unknowns: Array) -> Array:
        """Return S, with the identity's rows and columns for the other variables."""
        covariance = matrices_at(self.table, unknowns).covariance
        is_kept = self._varies[:, :, None] & self._varies[:, None, :]
        return np.where(is_kept, covariance, np.eye(covariance.shape[-1]))

    def _log_det_gradient(self, unknowns: Array) -> Array:
        """Differentiate log det R, which is log det S − Σ log Sᵢᵢ."""
        covariance = self._residuals(unknowns)
        variances = np.diagonal(covariance, axis1=2, axis2=3)
        by_covariance = (
            precision_of(covariance) - np.eye(covariance.shape[-1]) / variances[..., None]
        )
        gradient = Matrices(np.zeros_like(covariance), by_covariance, np.zeros_like(variances))
        free = self.table.places.at(self.table.places.unknown != FIXED)
        return summed_by_unknown(free, gradient_at(free, gradient), unknowns.shape[1])
