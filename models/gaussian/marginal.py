"""The likelihood with z integrated out: x ~ N(μ, ΛΛᵀ + Ψ), over the observed cells.

With M = I + ΛᵀΨ⁻¹Λ and w = M⁻¹ΛᵀΨ⁻¹d, the determinant lemma and Woodbury's identity give

    log det(ΛΛᵀ + Ψ) = log det Ψ + log det M
    dᵀ(ΛΛᵀ + Ψ)⁻¹d = (d − Λw)ᵀΨ⁻¹(d − Λw) + wᵀw

so only q × q matrices are ever factorised. A missing cell has its entry of Ψ⁻¹ set to zero.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from loadstone.core.names import OBS, X
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.tensors import Dims, Node, Tensor, Tensors


def log_likelihood(parameters: Tensors, stand_ins: StandIns | Sequence[Tensor]) -> Tensor:
    """Return the total log-likelihood. This is the statement that the kernel stands in for."""
    rows, weights, pattern, masks, counts = map(pt.as_tensor, stand_ins)
    deviations = rows - pt.outer(weights, parameters.intercept)
    constants, quadratics = _terms(parameters, deviations, masks, pattern)
    return -(pt.sum(counts * constants) + pt.sum(quadratics)) / 2


def observe(x: Tensor, parameters: Tensors, z_mean: Tensor | None, dims: Dims) -> Tensor:
    """Add x to the current model, with a log-density for each row. The factors are uncorrelated.

    LOO needs the rows apart. A sampler needs only their sum, which is rewritten to work from the
    scatter matrix, so that a gradient costs no more for a million complete rows than for p.
    """
    options = {"observed": x, "dims": (OBS, dims.feature)}
    if z_mean is None:
        signature = "(p,q),(p),(p)->(p)"
        return pm.CustomDist(
            X, *parameters, dist=_draw_rows, logp=_row_log_density, signature=signature, **options
        )
    return pm.CustomDist(
        X,
        *parameters,
        z_mean,
        dist=_draw_shifted_rows,
        logp=_shifted_log_density,
        signature="(p,q),(p),(p),(q)->(p)",
        **options,
    )


def arguments_of(x: Tensor) -> tuple[Tensors, Tensor | None]:
    """Return the parameters that `observe` gave a variable, and the mean of z if it has one."""
    loadings, noise, intercept, *z_mean = x.owner.op.dist_params(x.owner)
    return _unbatched(loadings, noise, intercept), z_mean[0] if z_mean else None


def _unbatched(loadings: Tensor, noise: Tensor, intercept: Tensor) -> Tensors:
    """Remove the leading axis of length one that PyMC adds, to broadcast over the rows."""
    return Tensors(
        loadings[(0,) * (loadings.ndim - 2)],
        noise[(0,) * (noise.ndim - 1)],
        intercept[(0,) * (intercept.ndim - 1)],
    )


def _terms(
    parameters: Tensors, deviations: Tensor, masks: Tensor, pattern: Tensor
) -> tuple[Tensor, Tensor]:
    """Return log det 2π(ΛΛᵀ + Ψ) for each pattern, and the quadratic form of each row."""
    loadings, noise, _ = parameters
    precision = masks / noise
    m = pt.eye(loadings.shape[1]) + (loadings.T * precision[:, None, :]) @ loadings
    log_det_m = 2 * pt.log(pt.diagonal(pt.linalg.cholesky(m), axis1=1, axis2=2)).sum(axis=1)
    b = (deviations * precision[pattern]) @ loadings
    w = pt.sum(pt.as_tensor(pt.linalg.inv(m))[pattern] * b[:, None, :], axis=2)
    unexplained = pt.sum((deviations - w @ loadings.T) ** 2 * precision[pattern], axis=1)
    constants = pt.sum(masks * pt.log(2 * np.pi * noise), axis=1) + log_det_m
    return constants, unexplained + pt.sum(w**2, axis=1)


class _RowLogDensity(OpFromGraph):
    """The log-density of each row, kept as one node so that its sum can be recognised."""


def _row_log_density(x: Tensor, loadings: Tensor, noise: Tensor, intercept: Tensor) -> Tensor:
    outer = [x, *_unbatched(loadings, noise, intercept)]
    rows, *inner = (each.type() for each in outer)
    parameters = Tensors(*inner)
    missing = pt.isnan(rows)
    deviations = pt.where(missing, 0, rows) - parameters.intercept
    masks = pt.where(missing, 0.0, 1.0)
    constants, quadratics = _terms(parameters, deviations, masks, pt.arange(rows.shape[0]))
    by_row = _RowLogDensity([rows, *inner], [-(constants + quadratics) / 2], inline=True)
    return pt.as_tensor(by_row(*outer))


def _shifted_log_density(
    x: Tensor, loadings: Tensor, noise: Tensor, intercept: Tensor, z_mean: Tensor
) -> Tensor:
    parameters = _unbatched(loadings, noise, intercept)
    masks, pattern = patterns_of(x)
    if pattern is None:
        pattern = pt.zeros(x.shape[:1], dtype="int64")
    else:
        x = pt.where(pt.isnan(x), 0, x)
    deviations = x - parameters.intercept - z_mean @ parameters.loadings.T
    constants, quadratics = _terms(parameters, deviations, masks, pattern)
    return -(constants[pattern] + quadratics) / 2


def _draw_rows(loadings: Tensor, noise: Tensor, intercept: Tensor, size: Tensor) -> Tensor:
    return _draw_shifted_rows(loadings, noise, intercept, pt.zeros(()), size)


def _draw_shifted_rows(
    loadings: Tensor, noise: Tensor, intercept: Tensor, z_mean: Tensor, size: Tensor
) -> Tensor:
    loadings = loadings.reshape(loadings.shape[-2:])
    batch = () if rv_size_is_none(size) else tuple(size)
    z = z_mean + pm.Normal.dist(shape=(*batch, loadings.shape[1]))
    return pm.Normal.dist(intercept + z @ loadings.T, pt.sqrt(noise))


@register_canonicalize
@node_rewriter([Sum])  # type: ignore[untyped-decorator]
def _sum_from_scatter(_graph: FunctionGraph, node: Node) -> list[Tensor] | None:
    summed = node.inputs[0].owner
    if summed and isinstance(summed.op, _RowLogDensity) and node.outputs[0].type.ndim == 0:
        x, *parameters = summed.inputs
        if isinstance(x, Constant):
            return [log_likelihood(Tensors(*parameters), StandIns.of(x.data))]
    return None


def patterns_of(x: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the masks of observed cells and each row's mask, or None if all are observed.

    Only a constant can have missing cells, since `pm.Data` refuses them.
    """
    if not isinstance(x, Constant) or not np.isnan(x.data).any():
        return pt.ones((1, x.shape[1])), None
    masks, pattern = np.unique(~np.isnan(x.data), axis=0, return_inverse=True)
    return pt.as_tensor(masks.astype(x.dtype)), pt.as_tensor(pattern)
