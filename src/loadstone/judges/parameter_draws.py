"""Draws of Λ, Ψ and μ from any sampler, under our own names and dimensions."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from loadstone.analytic.rotation import to_pairs
from loadstone.core import names
from loadstone.core.arguments import as_floats
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE
from loadstone.judges.sources import features_of, find_parameters


def collect_parameters(
    groups: Mapping[str, xr.Dataset], renamed: Mapping[str, str]
) -> tuple[xr.Dataset, list[str]]:
    """Return the parameters of every draw, and the names of those that were sampled."""
    found = find_parameters(groups, renamed)
    sampled = [name for name, variable in found.items() if DRAW in variable.dims]
    if not sampled or any(CHAIN not in found[name].dims for name in sampled):
        raise InputError("The parameters need the dimensions chain and draw, but have none.")
    sizes = {dim: found[sampled[0]].sizes[dim] for dim in (CHAIN, DRAW)}

    def values(name: str) -> np.ndarray:
        variable = found[name] if name in sampled else found[name].expand_dims(sizes)
        array = as_floats(variable, name)
        if array.size == 0 or not np.isfinite(array).all():
            raise InputError(f"The draws of {name} must be finite, and there must be some.")
        return array

    loadings = values(names.LOADINGS)
    if loadings.ndim == 3:
        loadings = loadings[..., None]
    if loadings.ndim != 4:
        raise InputError(
            f"loadings must have shape (chain, draw, feature, factor), but has {loadings.shape}."
        )
    draws = xr.Dataset({names.LOADINGS: ((CHAIN, DRAW, FEATURE, FACTOR), loadings)})
    for name in found.keys() & {names.NOISE_VARIANCE, names.INTERCEPT}:
        draws[name] = (CHAIN, DRAW, FEATURE), _by_feature(name, values(name), loadings.shape[:3])
    if names.FACTOR_CORRELATION in found:
        correlation = values(names.FACTOR_CORRELATION)
        pairs = to_pairs(correlation) if correlation.ndim == 4 else correlation
        draws[names.FACTOR_CORRELATION] = (CHAIN, DRAW, FACTOR_PAIR), pairs
    if names.THRESHOLDS in found:
        thresholds = values(names.THRESHOLDS).reshape(*loadings.shape[:2], -1)
        draws[names.THRESHOLDS] = (CHAIN, DRAW, names.THRESHOLD), thresholds
    if features := features_of(found[names.LOADINGS]):
        draws = draws.assign_coords({FEATURE: list(features)})
    return draws, [name for name in sampled if name != names.FACTOR_CORRELATION]


def _by_feature(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if values.shape not in (shape, shape[:2], (*shape[:2], 1)):
        raise InputError(f"{name} must have shape {shape} or {shape[:2]}, but has {values.shape}.")
    return np.broadcast_to(values.reshape(*shape[:2], -1), shape)
