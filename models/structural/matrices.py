"""A table's cells as matrices, and the distribution that those imply."""

from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from loadstone.core.structural.syntax import COVARIANCE, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable, Places
from loadstone.models.tensors import Tensor

type Index = NDArray[np.intp]


class Matrices(NamedTuple):
    """v = Mw + Av + u, with u ~ N(0, S). The first axis of each matrix is the group.

    The model is conditional on the covariates. So v holds the factors and then the other columns,
    and w holds a one and then the covariates.
    """

    paths: Tensor
    """A."""
    residuals: Tensor
    """S."""
    inputs: Tensor
    """M: the intercepts, and then the slopes on the covariates."""

    @classmethod
    def of(cls, table: ParameterTable, unknowns: Tensor) -> Self:
        """Return the matrices at these values of a table's unknowns."""
        is_given = np.isin(table.variables, table.covariates)
        in_v = np.cumsum(~is_given) - 1
        in_w = np.cumsum(is_given)
        places = table.places.at(~is_given[table.places.row])
        is_mean = places.op == MEAN
        is_input = is_mean | is_given[places.column]
        column = np.select([is_mean, is_input], [0, in_w[places.column]], in_v[places.column])
        places = places._replace(row=in_v[places.row], column=column)
        in_s = places.op == COVARIANCE
        shape = len(table.groups), int(np.sum(~is_given))
        return cls(
            _filled(places.at(~in_s & ~is_input), (*shape, shape[1]), unknowns),
            _filled(_mirrored(places.at(in_s)), (*shape, shape[1]), unknowns),
            _filled(places.at(is_input), (*shape, 1 + len(table.covariates)), unknowns),
        )

    @property
    def to_residuals(self) -> Tensor:
        """I − A."""
        return pt.eye(self.paths.shape[-1]) - self.paths

    def implied(self) -> tuple[Tensor, Tensor]:
        """Return the coefficients of w in the mean of v, and the covariance of v."""
        effects = pt.as_tensor(pt.linalg.inv(self.to_residuals))
        return effects @ self.inputs, effects @ self.residuals @ effects.mT


def cells_at(places: Places, unknowns: Tensor) -> Tensor:
    """Return the values of some cells."""
    return pt.where(places.unknown == FIXED, places.value, unknowns[places.unknown])


def over_observed(matrices: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the inverse and the log-determinant of the part of each matrix that a mask keeps.

    The matrices are positive definite. Outside that part, the inverse is zero.
    """
    kept = masks[:, :, None] * masks[:, None, :]
    padded = matrices * kept + pt.eye(masks.shape[1]) * (1 - kept)
    return pt.linalg.inv(padded) * kept, log_det(padded)


def log_det(matrices: Tensor) -> Tensor:
    """Return the log-determinants of positive definite matrices, and NaN for any other."""
    return 2 * pt.log(pt.diagonal(pt.linalg.cholesky(matrices), axis1=-2, axis2=-1)).sum(axis=-1)


def _mirrored(places: Places) -> Places:
    """Add the cells on the other side of the diagonal."""
    apart = places.at(places.row != places.column)
    others = apart._replace(row=apart.column, column=apart.row)
    return Places._make(map(np.concatenate, zip(places, others, strict=True)))


def _filled(places: Places, shape: tuple[int, ...], unknowns: Tensor) -> Tensor:
    fixed = np.zeros(shape)
    fixed[places.group, places.row, places.column] = places.value
    free = places.at(places.unknown != FIXED)
    if not len(free.unknown):
        return pt.as_tensor(fixed)
    return pt.as_tensor(fixed)[free.group, free.row, free.column].set(unknowns[free.unknown])
