"""x row by row, with z integrated out or explicit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from loadstone.core.arguments import Labels
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import OBS, X, Z
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.inputs import add_dimension
from loadstone.models.structural.matrices import Index, Matrices, log_det, over_observed
from loadstone.models.structural.moments import Moments
from loadstone.models.tensors import Dims, Tensor

_LOG_2_PI = np.log(2 * np.pi)


class _Patterns(NamedTuple):
    """The rows, sorted by their group and by which entries of v they have."""

    group: Index
    masks: Tensor
    of_row: Index

    @classmethod
    def of(cls, codes: Index, has: NDArray[np.bool_]) -> Self:
        found, of_row = np.unique(np.column_stack([codes, has]), axis=0, return_inverse=True)
        return cls(found[:, 0], pt.as_tensor(found[:, 1:].astype(float)), of_row)


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's data, in the order of its columns. NaN marks a missing cell."""

    table: ParameterTable
    values: Array
    codes: Index
    """The group of each row."""
    labels: Labels = None

    @cached_property
    def x(self) -> Array:
        """The columns that are modelled."""
        return self.values[:, ~self.table.is_covariate]

    @property
    def by_group(self) -> list[Array]:
        """The rows of each group."""
        return [self.values[self.codes == g] for g in range(len(self.table.groups))]

    @cached_property
    def moments(self) -> Moments:
        """All that the marginal likelihood needs of the rows."""
        return Moments.of(self.table, list(map(StandIns.of, self.by_group)))

    def observe(self, parameters: Tensor, dims: Dims, marginalize: bool) -> Tensor:
        """Add x to the current model, with any z, and return it."""
        add_dimension(OBS, self.labels, len(self.x))
        # In a tensor, PyMC does not impute NaN.
        options = {"observed": pt.constant(self.x), "dims": (OBS, dims.feature)}
        if marginalize or not self._q:
            return pm.CustomDist(
                X, parameters, dist=self._draw_x, logp=self._of_x, signature="(n)->(p)", **options
            )
        self._check_density()
        z = pm.CustomDist(
            Z,
            parameters,
            dist=self._draw_z,
            logp=self._of_z,
            support_point=lambda variable, *_: pt.zeros_like(variable),
            signature="(n)->(q)",
            dims=(OBS, dims.factor),
        )
        return pm.CustomDist(
            X,
            parameters,
            z,
            dist=self._draw_x_given_z,
            logp=self._of_x_given_z,
            signature="(n),(q)->(p)",
            **options,
        )

    def joint(self, parameters: Tensor, z: Tensor, x: Tensor) -> Tensor:
        """Return each row's log-density of z and x: that of u, times |det(I − A)|.

        This conditions on nothing, and so can be a check on equation 3.7.
        """
        matrices = self._matrices(parameters)
        steps = matrices.to_residuals
        weights = pt.as_tensor(pt.linalg.inv(matrices.residuals))
        v, has = self._as_v(z, x)
        u = _times(steps, self.codes, v) - _times(matrices.inputs, self.codes, self._given)
        weighted = _times(weights, self.codes, u)
        constants = log_det(matrices.residuals) - 2 * pt.log(pt.abs(pt.linalg.det(steps)))
        deviance = constants[self.codes] + has.sum(axis=1) * _LOG_2_PI + pt.sum(u * weighted, 1)
        if not has.all():  # The exponent is quadratic in the missing cells, which integrate out.
            gaps = _Patterns.of(self.codes, ~has)
            inverses, log_dets = over_observed((steps.mT @ weights @ steps)[gaps.group], gaps.masks)
            slopes = _times(steps.mT, self.codes, weighted)
            gain = pt.sum(slopes * _times(inverses, gaps.of_row, slopes), axis=1)
            deviance += log_dets[gaps.of_row] - gain
        return -deviance / 2

    def z_given_x(self, parameters: Tensor) -> tuple[Tensor, Tensor, Index]:
        """Return each row's mean of z, the covariances, and which is each row's (equation 3.7)."""
        return self._conditional(parameters, slice(self._q), *self._as_v(x=pt.constant(self.x)))

    def z_at(self, parameters: Tensor, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the z that lies so many sds from its mean given x, and the log-Jacobian."""
        mean, covariances, of_row = self.z_given_x(parameters)
        z = mean + _times(pt.linalg.cholesky(covariances), of_row, deviations)
        return z, pt.sum(np.bincount(of_row) * log_det(covariances)) / 2

    @property
    def _q(self) -> int:
        return len(self.table.factors)

    @cached_property
    def _given(self) -> Tensor:
        covariates = self.values[:, self.table.is_covariate]
        return pt.constant(np.insert(covariates, 0, 1, axis=1))

    def _matrices(self, parameters: Tensor) -> Matrices:
        return Matrices.of(self.table, parameters.ravel())  # PyMC adds an axis for the rows.

    def _as_v(
        self, z: Tensor | None = None, x: Tensor | None = None
    ) -> tuple[Tensor, NDArray[np.bool_]]:
        """Return v, with zeros for what is not given; and which of its entries are given."""
        n, p = self.x.shape
        has_x = np.full((n, p), x is not None)
        if isinstance(x, pt.TensorConstant):  # Only a constant can have missing cells.
            has_x = ~np.isnan(x.data)
            x = pt.constant(np.nan_to_num(x.data))
        parts = [np.zeros((n, self._q)) if z is None else z, np.zeros((n, p)) if x is None else x]
        has = np.column_stack([np.full((n, self._q), z is not None), has_x])
        return pt.concatenate(parts, axis=1), has

    def _marginal(self, parameters: Tensor, v: Tensor, has: NDArray[np.bool_]) -> Tensor:
        """Return each row's log-density of the entries of v that it has."""
        coefficients, covariances = self._matrices(parameters).implied()
        patterns = _Patterns.of(self.codes, has)
        precisions, log_dets = over_observed(covariances[patterns.group], patterns.masks)
        d = v - _times(coefficients, self.codes, self._given)
        quadratics = pt.sum(d * _times(precisions, patterns.of_row, d), axis=1)
        return -(has.sum(axis=1) * _LOG_2_PI + log_dets[patterns.of_row] + quadratics) / 2

    def _conditional(
        self, parameters: Tensor, part: slice, v: Tensor, has: NDArray[np.bool_]
    ) -> tuple[Tensor, Tensor, Index]:
        """Return the distribution of a part of v, given the entries that each row has."""
        coefficients, covariances = self._matrices(parameters).implied()
        patterns = _Patterns.of(self.codes, has)
        covariances = covariances[patterns.group]
        gains = covariances[:, part] @ over_observed(covariances, patterns.masks)[0]
        means = _times(coefficients, self.codes, self._given)
        mean = means[:, part] + _times(gains, patterns.of_row, v - means)
        return mean, covariances[:, part, part] - gains @ covariances[:, :, part], patterns.of_row

    def _draw(self, parameters: Tensor, part: slice, z: Tensor | None = None) -> Tensor:
        mean, covariances, of_row = self._conditional(parameters, part, *self._as_v(z))
        normals = pm.Normal.dist(shape=(len(self.x), mean.shape[1]))
        return mean + _times(pt.linalg.cholesky(covariances), of_row, normals)

    def _draw_x(self, parameters: Tensor, _size: Tensor) -> Tensor:
        return self._draw(parameters, slice(self._q, None))

    def _draw_z(self, parameters: Tensor, _size: Tensor) -> Tensor:
        return self._draw(parameters, slice(self._q))

    def _draw_x_given_z(self, parameters: Tensor, z: Tensor, _size: Tensor) -> Tensor:
        return self._draw(parameters, slice(self._q, None), z)

    def _of_x(self, x: Tensor, parameters: Tensor) -> Tensor:
        return self._marginal(parameters, *self._as_v(x=x))

    def _of_z(self, z: Tensor, parameters: Tensor) -> Tensor:
        return self._marginal(parameters, *self._as_v(z))

    def _of_x_given_z(self, x: Tensor, parameters: Tensor, z: Tensor) -> Tensor:
        """PyMC wants a density for each variable. That of z cancels, and the joint one is left."""
        return self.joint(parameters, z, x) - self._of_z(z, parameters)

    def _check_density(self) -> None:
        for cell in self.table.cells:
            is_zero = cell.is_variance and cell.unknown == FIXED and cell.value == 0
            if is_zero and cell.lhs not in self.table.covariates:
                raise InputError(
                    f"'{self.table.name_of(cell)}' is 0, so z and x have no joint density, and z "
                    "cannot be sampled. Use marginalize=True, or give it a positive value."
                )


def _times(matrices: Tensor, which: Index, vectors: Tensor) -> Tensor:
    """Multiply each row's vector by its own one of the matrices."""
    if not which.any():
        return vectors @ matrices[0].T
    return pt.sum(matrices[which] * vectors[:, None, :], axis=2)
