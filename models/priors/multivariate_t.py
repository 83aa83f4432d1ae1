"""Two kinds of multivariate t: the default priors of the loadings and of Φ's coordinates."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy import special

from loadstone.core.arrays import Array
from loadstone.models.tensors import Tensor

DEGREES_OF_FREEDOM = 4


def matrix_t(scale: Array, q: int) -> Tensor:
    """Return the prior of Λ, whose density is proportional to det(I + ΛᵀΛ)^(−(p + q + 3)/2).

    The rows are normal with one unknown q × q covariance, which has an inverse-Wishart prior and
    is integrated out. Each loading is Student-t with 4 degrees of freedom and scale ½. A normal
    prior of fixed scale would, with more columns than rows, set the size of the factors itself.
    """
    p = len(scale)
    nu = q + DEGREES_OF_FREEDOM - 1
    halves = (nu - np.arange(q)) / 2
    constant = np.sum(special.gammaln(halves + p / 2) - special.gammaln(halves))
    constant -= q * (p * np.log(np.pi) / 2 + np.log(scale).sum())
    return pm.CustomDist.dist(
        np.repeat(scale[:, None], q, axis=1),
        constant,
        dist=_draw_matrix_t,
        logp=_matrix_t_logp,
        support_point=_zeros,
        signature="(p,q),()->(p,q)",
        class_name="MatrixT",
    )


def grouped_t(groups: NDArray[np.intp], freedom: Array) -> Tensor:
    """Return a vector whose entries fall into groups, each with its own degrees of freedom ν.

    The density of a group v of n entries is proportional to (1 + ‖v‖²)^(−(n + ν)/2).
    """
    membership = np.eye(len(freedom))[groups]
    sizes = membership.sum(axis=0)
    powers = (sizes + freedom) / 2
    constants = special.gammaln(powers) - special.gammaln(freedom / 2) - sizes * np.log(np.pi) / 2
    return pm.CustomDist.dist(
        membership,
        powers,
        constants.sum(),
        dist=_draw_grouped_t,
        logp=_grouped_t_logp,
        support_point=_zeros,
        signature="(n,k),(k),()->(n)",
        class_name="GroupedT",
    )


def _zeros(variable: Tensor, *_: Tensor) -> Tensor:
    return pt.zeros_like(variable)


def _draw_matrix_t(scale: Tensor, _constant: Tensor, _size: Tensor) -> Tensor:
    q = scale.shape[1]
    normals = pm.Normal.dist(shape=(q + DEGREES_OF_FREEDOM - 1, q))
    root = pt.linalg.cholesky(normals.T @ normals)
    return scale * (pm.Normal.dist(shape=scale.shape) @ pt.linalg.inv(root))


def _matrix_t_logp(value: Tensor, scale: Tensor, constant: Tensor) -> Tensor:
    p, q = scale.shape
    unit = value / scale
    log_det = pt.log(pt.linalg.det(pt.eye(q) + unit.T @ unit))
    return constant - (p + q + DEGREES_OF_FREEDOM - 1) / 2 * log_det


def _draw_grouped_t(membership: Tensor, powers: Tensor, _constant: Tensor, _size: Tensor) -> Tensor:
    squares = pm.ChiSquared.dist(2 * powers - membership.sum(axis=0))
    return pm.Normal.dist(shape=membership.shape[:1]) / pt.sqrt(membership @ squares)


def _grouped_t_logp(value: Tensor, membership: Tensor, powers: Tensor, constant: Tensor) -> Tensor:
    return constant - pt.sum(powers * pt.log1p(pt.sum(value[:, None] ** 2 * membership, axis=0)))
