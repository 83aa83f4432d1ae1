"""The default prior of the loadings."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from loadstone.core.arrays import Array
from loadstone.models.tensors import Hold, Tensor

DESCRIPTION = "Matrix-t, under which each loading is Student-t with 4 df and scale 0.5"

_DEGREES_OF_FREEDOM = 4


def matrix_t(scale: Array, q: int, hold: Hold) -> Tensor:
    """Return the prior of Λ, whose density is proportional to det(I + ΛᵀΛ)^(−(p + q + 3)/2).

    The rows are normal with one unknown q × q covariance, which has an inverse-Wishart prior and
    is integrated out. Each loading is Student-t with 4 degrees of freedom and scale ½. A normal
    prior of fixed scale would, with more columns than rows, set the size of the factors itself.
    """
    p = len(scale)
    nu = q + _DEGREES_OF_FREEDOM - 1
    halves = (nu - np.arange(q)) / 2
    constant = np.sum(special.gammaln(halves + p / 2) - special.gammaln(halves))
    constant -= q * (p * np.log(np.pi) / 2 + np.log(scale).sum())
    return pm.CustomDist.dist(
        hold(np.repeat(scale[:, None], q, axis=1), "prior_loading_scale"),
        hold(constant, "prior_constant"),
        dist=_draw_matrix_t,
        logp=_matrix_t_logp,
        support_point=lambda variable, size, scale, constant: pt.zeros_like(variable),
        signature="(p,q),()->(p,q)",
        class_name="MatrixT",
    )


def _draw_matrix_t(scale: Tensor, _constant: Tensor, _size: Tensor) -> Tensor:
    q = scale.shape[1]
    normals = pm.Normal.dist(shape=(q + _DEGREES_OF_FREEDOM - 1, q))
    root = pt.linalg.cholesky(normals.T @ normals)
    return scale * (pm.Normal.dist(shape=scale.shape) @ pt.linalg.inv(root))


def _matrix_t_logp(value: Tensor, scale: Tensor, constant: Tensor) -> Tensor:
    p, q = scale.shape
    unit = value / scale
    log_det = pt.log(pt.linalg.det(pt.eye(q) + unit.T @ unit))
    return constant - (p + q + _DEGREES_OF_FREEDOM - 1) / 2 * log_det
