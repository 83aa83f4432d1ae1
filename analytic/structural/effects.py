"""What a change in each cell does to the mean and covariance of x, and the information in that."""

from typing import NamedTuple, Self

import numpy as np

from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.patterns import Mask
from loadstone.analytic.structural.equations import Matrices
from loadstone.core.arrays import Array
from loadstone.core.structural.syntax import COVARIANCE, MEAN
from loadstone.core.structural.table import Places

_LEVEL = 1e-11  # An eigenvalue of the information, once its diagonal is 1.
_CANCELLED = 1e-4  # Of an unknown's information, what the means may leave before rounding matters.


class Effects(NamedTuple):
    """A column for each cell. It changes the covariance by uvᵀ + vuᵀ, and the mean by w."""

    u: Array
    v: Array
    w: Array

    @classmethod
    def of(cls, places: Places, model: Matrices, q: int) -> Self:
        """Return the effects of some cells of one group's model, which has q factors."""
        op, _, row, column, _, _ = places
        kinds = [op == MEAN, op == COVARIANCE]
        u = model.total[q:, row]
        of_covariance = model.total[q:, column] * np.where(row == column, 0.5, 1)
        v = np.select(kinds, [0 * u, of_covariance], model.joint_covariance[q:, column])
        return cls(u, v, u * np.select(kinds, [1.0, 0.0], model.joint_mean[column]))

    def information(self, other: "Effects", precision: Array) -> Array:
        """Return tr(Σ⁻¹ dΣ Σ⁻¹ dΣ) / 2 + dμᵀ Σ⁻¹ dμ, for each cell with each of the other's."""
        u, v, w = (each.T @ precision for each in self)
        return (u @ other.u) * (v @ other.v) + (u @ other.v) * (v @ other.u) + w @ other.w


def axes_of(information: Array, is_mean: Mask) -> ErrorAxes:
    """Return the axes of the inverse of an information matrix.

    A covariate far from zero all but ties its slopes to the intercepts, which would pass for a
    level axis. So the intercepts and means get axes of their own, and follow along all the others.
    """
    among_means = information[np.ix_(is_mean, is_mean)]
    among_others = information[np.ix_(~is_mean, ~is_mean)]
    between = information[np.ix_(is_mean, ~is_mean)]
    means = _whitened(among_means, np.diag(among_means))
    firm = means.directions[~means.is_level]
    following = -firm.T @ (firm @ between)
    left = among_others + between.T @ following
    others = _whitened(left, np.maximum(np.diag(left), _CANCELLED * np.diag(among_others)))

    directions = np.zeros_like(information)
    directions[np.ix_(is_mean, is_mean)] = means.directions
    directions[np.ix_(~is_mean, ~is_mean)] = others.directions
    directions[np.ix_(~is_mean, is_mean)] = others.directions @ following.T
    is_level = np.empty_like(is_mean)
    is_level[is_mean], is_level[~is_mean] = means.is_level, others.is_level
    return ErrorAxes(directions, is_level)


def _whitened(information: Array, sizes: Array) -> ErrorAxes:
    unit = np.sqrt(np.where(sizes > 0, sizes, 1))
    values, vectors = np.linalg.eigh(information / np.outer(unit, unit))
    is_level = values < _LEVEL
    return ErrorAxes((vectors / np.sqrt(np.where(is_level, 1, values))).T / unit, is_level)
