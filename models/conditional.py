"""Equation 3.7 as tensors, and what a prior mean of z adds to the likelihood.

With V = (I + ΛᵀΨ⁻¹Λ)⁻¹ and a prior mean m, z given x has covariance V and mean V(ΛᵀΨ⁻¹(x − μ) + m).
"""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Dot

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.models import marginal
from loadstone.models.blocks import find_blocks
from loadstone.models.correlation import as_matrix
from loadstone.models.kernels.inverse import inverse
from loadstone.models.marginal import patterns_of
from loadstone.models.tensors import Tensor, Tensors, is_random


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


def from_deviations(x: Tensor, parameters: Tensors, deviations: Tensor) -> tuple[Tensor, Tensor]:
    """Return the z that lies so many sds from its mean given x, and the log-Jacobian of that."""
    mean, _ = conditional(x, parameters, None)
    masks, pattern = patterns_of(x)
    roots, log_dets = _cholesky(_covariances(masks, parameters), deviations.type.shape[1])
    if pattern is None:
        return mean + deviations @ roots[0].T, x.shape[0] * log_dets[0]
    return mean + _times(roots[pattern], deviations), log_dets[pattern].sum()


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
    center = x.mean(axis=0)
    design = pt.concatenate([x - center, pt.ones_like(x[:, :1])], axis=1)
    return design, pt.concatenate([gain, (center - intercept)[None] @ gain]), covariance


def _as_product(z_mean: Tensor) -> tuple[Tensor, Tensor]:
    """Return two matrices whose product is the mean: if it is data times effects, those."""
    node = z_mean.owner
    if node and isinstance(getattr(node.op, "core_op", node.op), Dot):
        covariates, effects = node.inputs
        if covariates.ndim == effects.ndim == 2 and not any(
            map(is_random, ancestors([covariates]))
        ):
            return covariates, effects
    return z_mean, pt.eye(z_mean.shape[1])


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return pt.sum(matrices * vectors[:, None, :], axis=2)


def z_given_x(name: str | None = None, *, model: pm.Model | None = None) -> tuple[Tensor, Tensor]:
    """Return the mean and covariance of z given x (equation 3.7), as tensors.

    With them a Gaussian outcome keeps z integrated out: if y = bᵀz + noise of variance σ², then
    y given x has mean bᵀ·mean and variance σ² + bᵀ·covariance·b.

    Parameters
    ----------
    name : str, optional
        The name of a block that was declared with ``marginalize=True``, if it has one.
    model : pymc.Model, optional
        By default, the one that is open.

    Returns
    -------
    mean : tensor of shape (N, q)
    covariance : tensor of shape (N, q, q)
        If no cell is missing, all rows share it, and its first axis has length one.
    """
    model = pm.modelcontext(model)
    wanted = model.name_for(names.scoped(name, names.X)).rpartition("::")[0] or None
    blocks = {block.name: block for block in find_blocks(model.root)}
    if wanted not in blocks:
        others = f" Give one of the names {listing(list(blocks))}." if blocks else ""
        raise InputError(f"The model holds no such block of factor_analysis or ppca.{others}")
    block = blocks[wanted]
    if not block.is_marginal:
        raise InputError('This block samples z itself. Use model["z"], or give marginalize=True.')
    mean, covariance = conditional(block.observed, *marginal.arguments_of(block.get(names.X)))
    if (correlation := block.get(names.FACTOR_CORRELATION)) is None:
        return mean, covariance
    if correlation.ndim == 1:
        correlation = as_matrix(correlation, block.specification.n_factors)
    root = pt.linalg.cholesky(correlation)
    return mean @ root.T, root @ covariance @ root.T
