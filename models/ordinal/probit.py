"""The distribution of a row given z, when some of its columns show only a category."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.categories import Categories
from loadstone.core.names import OBS, X
from loadstone.models.tensors import Dims, Tensor, Tensors, scattered_into

FAR = 1e4
"""Stands for an infinite cut, whose gradient would be NaN."""


class Arguments(NamedTuple):
    """What the distribution depends on."""

    z: Tensor
    parameters: Tensors
    bounds: Tensor
    """For each column: −FAR, its cuts, and then FAR. Category k lies from bound k to k + 1."""
    values: Tensor
    """For each column: the numbers that stand for its categories, and then NaN."""


def response_sd(loadings: Tensor) -> Tensor:
    """Return the sd of each ordinal column's response, given loadings of uncorrelated factors."""
    return pt.sqrt(1 + pt.sum(loadings**2, axis=1))


def as_bounds(cuts: Tensor, categories: Categories) -> Tensor:
    """Return each column's bounds, given the cuts of all columns in one vector."""
    is_cut = np.pad(categories.has_threshold, [(0, 0), (1, 1)])
    ends = np.where(is_cut, 0, FAR)
    ends[:, 0] = -FAR
    return scattered_into(is_cut, cuts) + ends


def observe(
    x: Tensor, z: Tensor, parameters: Tensors, cuts: Tensor, categories: Categories, dims: Dims
) -> Tensor:
    """Add x to the current model. A missing cell adds nothing to the log-density."""
    return pm.CustomDist(
        X,
        z,
        *parameters,
        as_bounds(cuts, categories),
        categories.values,
        dist=_draw,
        logp=log_density,
        signature="(q),(p,q),(p),(p),(p,b),(p,k)->(p)",
        observed=x,
        dims=(OBS, dims.feature),
        class_name="Probit",
    )


def arguments_of(x: Tensor) -> Arguments:
    """Undo `observe`."""
    z, loadings, noise, intercept, bounds, values = x.owner.op.dist_params(x.owner)
    # PyMC adds a leading axis of length one, to broadcast over the rows.
    loadings, bounds, values = (each[(0,) * (each.ndim - 2)] for each in (loadings, bounds, values))
    noise, intercept = (each[(0,) * (each.ndim - 1)] for each in (noise, intercept))
    return Arguments(z, Tensors(loadings, noise, intercept), bounds, values)


def log_density(
    x: Tensor,
    z: Tensor,
    loadings: Tensor,
    noise_variance: Tensor,
    intercept: Tensor,
    bounds: Tensor,
    values: Tensor,
) -> Tensor:
    """Return the log-density of each row given its z."""
    mean = intercept + pt.matvec(loadings, z)
    chosen = pt.eq(x[..., None], values)
    is_category = chosen.any(axis=-1)
    lower = pt.where(is_category, pt.where(chosen, bounds[..., :-1], 0).sum(axis=-1), -FAR)
    upper = pt.where(is_category, pt.where(chosen, bounds[..., 1:], 0).sum(axis=-1), FAR)
    of_category = pt.where(is_category, _log_normal_between(lower - mean, upper - mean), -np.inf)

    normal = pm.Normal.dist(mean, pt.sqrt(noise_variance))
    of_number = pm.logp(normal, pt.where(pt.isnan(x), 0, x))
    cells = pt.where(pt.isnan(values[..., 0]), of_number, of_category)
    return pt.sum(pt.where(pt.isnan(x), 0, cells), axis=-1)


def _draw(
    z: Tensor,
    loadings: Tensor,
    noise_variance: Tensor,
    intercept: Tensor,
    bounds: Tensor,
    values: Tensor,
    _size: Tensor,
) -> Tensor:
    response = pm.Normal.dist(intercept + pt.matvec(loadings, z), pt.sqrt(noise_variance))
    inside = (bounds[..., :-1] < response[..., None]) & (response[..., None] <= bounds[..., 1:])
    category = pt.sum(pt.where(inside, values, 0), axis=-1)
    return pt.where(pt.isnan(values[..., 0]), response, category)


def _log_normal_between(lower: Tensor, upper: Tensor) -> Tensor:
    """Return log(N_cdf(upper) − N_cdf(lower)), from the side on which both tails are small."""
    is_high = lower + upper > 0
    larger = _log_normal_cdf(pt.where(is_high, -lower, upper))
    smaller = _log_normal_cdf(pt.where(is_high, -upper, lower))
    return larger + pt.log1p(-pt.exp(smaller - larger))


def _log_normal_cdf(value: Tensor) -> Tensor:
    # PyMC's own has a gradient of NaN far in the upper tail.
    size = pt.where(value < 0, -value, value)
    tail = pt.log(pt.erfcx(size / np.sqrt(2)) / 2) - size**2 / 2
    return pt.where(value < 0, tail, pt.log1p(-pt.exp(tail)))
