"""Equation 3.7 as tensors, and what a prior mean of z adds to the likelihood.

With V = (I + ΛᵀΨ⁻¹Λ)⁻¹ and a prior mean m, z given x has covariance V and mean V(ΛᵀΨ⁻¹(x − μ) + m).
"""

import pytensor.tensor as pt
from pytensor.tensor.math import Dot

from loadstone.models.gaussian.inverse import inverse
from loadstone.models.gaussian.marginal import patterns_of
from loadstone.models.tensors import Tensor, Tensors, random_behind


def conditional(x: Tensor, parameters: Tensors, z_mean: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the mean (N, q) and the covariance of z given x. Complete rows share a covariance."""
    masks, pattern = patterns_of(x)
    if pattern is None:
        design, coefficients, covariance = _as_regression(x, parameters)
        if z_mean is not None:
            covariates, effects = _as_product(z_mean)
            design = pt.concatenate([design, covariates], axis=1)
            coefficients = pt.concatenate([coefficients, effects @ covariance])
        return design @ coefficients, covariance[None]
    loadings, noise, intercept = parameters
    scaled = loadings / noise[:, None]
    covariance = _covariances(masks, parameters)[pattern]
    pull = ((pt.where(pt.isnan(x), 0, x) - intercept) * masks[pattern]) @ scaled
    return _times(covariance, pull if z_mean is None else pull + z_mean), covariance


def from_deviations(
    x: Tensor, parameters: Tensors, z_mean: Tensor | None, deviations: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the z that lies so many sds from its mean given x, and the log-Jacobian of that.

    The deviations and z have a row for each factor, which makes the inner loops long.
    """
    masks, pattern = patterns_of(x)
    if pattern is not None:
        mean, _ = conditional(x, parameters, z_mean)
        roots, log_dets = _cholesky(_covariances(masks, parameters), deviations.type.shape[0])
        return (mean + _times(roots[pattern], deviations.T)).T, log_dets[pattern].sum()
    loadings, noise, intercept = parameters
    weighted = loadings.T / noise
    identity = pt.eye(loadings.shape[1])
    triangle = pt.linalg.cholesky(identity + weighted @ loadings)
    root = pt.linalg.solve_triangular(triangle, identity, lower=True).T
    gain = root @ (root.T @ weighted)
    mean = gain @ x.T - gain @ intercept[:, None]
    if z_mean is not None:
        mean += root @ root.T @ z_mean.T
    return mean + root @ deviations, x.shape[0] * pt.sum(pt.log(pt.diagonal(root)))


def gain_from_mean(x: Tensor, parameters: Tensors, z_mean: Tensor) -> Tensor:
    """Return how much a prior mean m of z adds to the total log-likelihood.

    For each row that is mᵀe − mᵀ(I − V)m / 2, where e is the mean of z given x if m is zero.
    """
    if patterns_of(x)[1] is not None:
        mean, covariance = conditional(x, parameters, None)
        return pt.sum(z_mean * (mean - (z_mean - _times(covariance, z_mean)) / 2))
    design, coefficients, covariance = _as_regression(x, parameters)
    covariates, effects = _as_product(z_mean)
    # Products of data alone are computed once, so that a gradient need not pass over the rows.
    cross = (covariates.T @ design) @ coefficients
    squares = (covariates.T @ covariates) @ effects
    return pt.sum(effects * (cross - (squares - squares @ covariance) / 2))


def _covariances(masks: Tensor, parameters: Tensors) -> Tensor:
    """Return V for each pattern of observed cells."""
    loadings, noise, _ = parameters
    scaled = loadings / noise[:, None]
    return inverse(pt.eye(loadings.shape[1]) + (scaled.T * masks[:, None, :]) @ loadings)


def _cholesky(matrices: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return a stack's lower factors, and their log-determinants. Spelt out, it compiles sooner."""
    columns = []
    log_dets = pt.zeros(())
    for k in range(size):
        pivot = pt.sqrt(matrices[:, k, k])
        column = matrices[:, k] / pivot[:, None]
        matrices -= column[:, :, None] * column[:, None, :]
        columns.append(column)
        log_dets += pt.log(pivot)
    return pt.stack(columns, axis=2), log_dets


def _as_regression(x: Tensor, parameters: Tensors) -> tuple[Tensor, Tensor, Tensor]:
    """Return data and coefficients whose product is the mean of z given complete rows; and V."""
    loadings, noise, intercept = parameters
    scaled = loadings / noise[:, None]
    covariance = inverse(pt.eye(loadings.shape[1]) + scaled.T @ loadings)
    gain = scaled @ covariance
    # Any row keeps the digits. A mean would be fused with the intercept, and cease to be data.
    center = x[0]
    design = pt.concatenate([x - center, pt.ones_like(x[:, :1])], axis=1)
    return design, pt.concatenate([gain, (center - intercept)[None] @ gain]), covariance


def _as_product(z_mean: Tensor) -> tuple[Tensor, Tensor]:
    """Return two matrices whose product is the mean: if it is data times effects, those."""
    node = z_mean.owner
    if node and isinstance(getattr(node.op, "core_op", node.op), Dot):
        covariates, effects = node.inputs
        if covariates.ndim == effects.ndim == 2 and not random_behind([covariates]):
            return covariates, effects
    return z_mean, pt.eye(z_mean.shape[1])


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return pt.sum(matrices * vectors[:, None, :], axis=2)
