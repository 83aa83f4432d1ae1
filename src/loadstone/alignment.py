"""Turn every draw to one orientation, so that summaries of the loadings mean something.

Orthogonal rotations turn each draw toward the rotated mean of all draws (Procrustes). That would
leave an oblique rotation with one fixed Φ, so there each draw is rotated by the criterion itself,
and its factors are then matched to the mean's in order and sign.
"""

from itertools import combinations

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from loadstone import names
from loadstone.analytic import rotation
from loadstone.analytic.mixture import Mixture
from loadstone.checks import Array
from loadstone.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE, OBS


def as_mixture(draws: xr.Dataset) -> Mixture:
    """Stack the chains of a posterior, or take a point estimate as a single draw."""

    def stacked(name: str, *dims: str) -> Array:
        values = draws[name].transpose(..., *dims).to_numpy()
        count = draws.sizes.get(CHAIN, 1) * draws.sizes.get(DRAW, 1)
        return values.reshape(count, *values.shape[-len(dims) :])

    loadings = stacked(names.LOADINGS, FEATURE, FACTOR)
    noise, (count, _, q) = stacked(names.NOISE_VARIANCE, FEATURE), loadings.shape
    intercept = stacked(names.INTERCEPT, FEATURE) if names.INTERCEPT in draws else 0 * noise
    correlation: Array = np.broadcast_to(np.eye(q), (count, q, q))
    if names.FACTOR_CORRELATION in draws:
        correlation = rotation.from_pairs(stacked(names.FACTOR_CORRELATION, FACTOR_PAIR))
    return Mixture(loadings, noise, intercept, correlation)


def align(
    draws: xr.Dataset,
    guide: Array,
    scale: Array | None,
    method: str,
    normalize: bool | None = None,
    target: Array | None = None,
) -> xr.Dataset:
    """Return the draws in a common rotation, with z turned too and the derived quantities added.

    Parameters
    ----------
    draws : Dataset
        A posterior or a point estimate, in any orientation.
    guide : array of shape (p, q)
        Loadings to align to first, so that the result does not depend on that orientation.
    scale : array of shape (p,) or None
        The units in which the criterion sees the loadings; None for each draw's standardised ones.
    method, normalize, target
        As for `analytic.rotate`.
    """
    mixture = as_mixture(draws)
    matrices = np.linalg.cholesky(mixture.factor_correlation)
    uncorrelated = mixture.loadings @ matrices
    common = np.einsum("sij,sij->si", uncorrelated, uncorrelated)
    variance = common + mixture.noise_variance
    unit = np.sqrt(variance) if scale is None else np.broadcast_to(scale, variance.shape)
    noise_sd = np.mean(np.sqrt(mixture.noise_variance) / unit, axis=0)
    guide = guide / unit.mean(axis=0)[:, None]
    uncorrelated /= unit[:, :, None]
    turns = _turns(uncorrelated, guide, noise_sd, method, normalize, target)
    matrices = matrices @ turns

    loadings, q = mixture.loadings @ matrices, guide.shape[1]
    correlation, pattern = rotation.correlation_after(turns), uncorrelated @ turns
    explained = np.einsum("sjk,skj->sj", correlation, pattern.mT @ pattern)
    sample_dims = [dim for dim in (CHAIN, DRAW) if dim in draws.dims]

    def variable(values: Array, *dims: str) -> tuple[tuple[str, ...], Array]:
        shape = [draws.sizes[dim] for dim in sample_dims]
        return (*sample_dims, *dims), values.reshape(*shape, *values.shape[1:])

    result = {
        names.LOADINGS: variable(loadings, FEATURE, FACTOR),
        names.STANDARDIZED_LOADINGS: variable(
            loadings / np.sqrt(variance)[:, :, None], FEATURE, FACTOR
        ),
        names.NOISE_VARIANCE: variable(mixture.noise_variance, FEATURE),
        names.UNIQUENESS: variable(mixture.noise_variance / variance, FEATURE),
        names.COMMUNALITY: variable(common / variance, FEATURE),
        names.VARIANCE_EXPLAINED: variable(
            explained / np.sum(variance / unit**2, axis=1, keepdims=True), FACTOR
        ),
    }
    coords = {dim: draws[dim] for dim in (*sample_dims, FEATURE)} | {FACTOR: names.factor_labels(q)}
    if names.INTERCEPT in draws:
        result[names.INTERCEPT] = variable(mixture.intercept, FEATURE)
    if method in rotation.OBLIQUE and q > 1:
        result[names.FACTOR_CORRELATION] = variable(rotation.to_pairs(correlation), FACTOR_PAIR)
        coords[FACTOR_PAIR] = ["~".join(pair) for pair in combinations(coords[FACTOR], 2)]
    if names.Z in draws:
        z = draws[names.Z].to_numpy().reshape(len(mixture), -1, q)
        result[names.Z] = variable(z @ np.linalg.inv(matrices).mT, OBS, FACTOR)
        coords[OBS] = draws[OBS]
    return xr.Dataset(result, coords, draws.attrs)


def _turns(
    stack: Array,
    reference: Array,
    noise_sd: Array,
    method: str,
    normalize: bool | None,
    target: Array | None,
) -> Array:
    """Return the matrix that takes each draw's loadings to the common rotation."""
    for _ in range(2):
        turns = rotation.procrustes(stack, reference)
        aligned = stack @ turns
        reference = aligned.mean(axis=0)
    # "Unrotated" means that ΛᵀΨ⁻¹Λ is diagonal.
    axes = np.linalg.svd(reference / noise_sd[:, None], full_matrices=False)[2].T
    rotated = rotation.rotate(reference @ axes, method, normalize=normalize, target=target)
    matrix = axes @ rotated.matrix
    if method not in rotation.OBLIQUE or len(stack) == 1 or len(matrix) == 1:
        return turns @ matrix

    each = rotation.rotate_each(aligned, method, normalize, matrix)
    for own, agreement in zip(each, (aligned @ each).mT @ rotated.loadings, strict=True):
        place, order = linear_sum_assignment(np.abs(agreement.T), maximize=True)
        own[:] = own[:, order] * np.where(agreement[order, place] < 0, -1, 1)
    return turns @ each
