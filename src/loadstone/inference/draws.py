"""Named draws: as stacked arrays for the closed forms, and turned with their factors."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic.draws import Draws
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.observations import observation_of
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.rotation import from_pairs, to_pairs
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE, OBS
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Turning
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table


def sample_dims(draws: xr.Dataset) -> list[str]:
    """Return chain and draw for a posterior, and nothing for a point estimate."""
    return [dim for dim in (CHAIN, DRAW) if dim in draws.dims]


def flat(draws: xr.Dataset, name: str, *dims: str) -> Array:
    """Return a variable with its chains joined along a first axis, and then these dimensions."""
    variable: Any = draws[name].variable  # xarray leaves a Variable's methods untyped.
    sizes = {dim: draws.sizes.get(dim, 1) for dim in (*sample_dims(draws), *dims)}
    count = draws.sizes.get(CHAIN, 1) * draws.sizes.get(DRAW, 1)
    values: Array = variable.set_dims(sizes).transpose(*sizes).to_numpy()
    return values.reshape(count, *(sizes[dim] for dim in dims))


def unflat(draws: xr.Dataset, values: Array, *dims: str) -> Any:
    """Undo `flat`."""
    shape = [draws.sizes[dim] for dim in sample_dims(draws)]
    return xr.Variable((*sample_dims(draws), *dims), values.reshape(*shape, *values.shape[1:]))


def by_chain(values: Array, coords: Mapping[str, np.ndarray]) -> xr.DataArray:
    """Split a first axis into chains and draws. `coords` labels those two, and then each other."""
    return xr.DataArray(values.reshape([len(each) for each in coords.values()]), dict(coords))


def labelled(group: xr.Dataset, table: Table) -> xr.Dataset:
    """Give a group the labels of the table's columns and, if it has rows, of those."""
    labels = {FEATURE: table.columns, OBS: table.rows_in_memory.index}
    return group.assign_coords({k: coordinate(v) for k, v in labels.items() if k in group.dims})


def stack(draws: xr.Dataset) -> ParameterDraws:
    """Stack the chains of a posterior, or take a point estimate as a single draw."""
    loadings = flat(draws, names.LOADINGS, FEATURE, FACTOR)
    noise = flat(draws, names.NOISE_VARIANCE, FEATURE)
    count, _, q = loadings.shape
    intercept = np.zeros_like(noise)
    if names.INTERCEPT in draws:
        intercept = flat(draws, names.INTERCEPT, FEATURE)
    correlation: Array = np.broadcast_to(np.eye(q), (count, q, q))
    if names.FACTOR_CORRELATION in draws:
        correlation = from_pairs(flat(draws, names.FACTOR_CORRELATION, FACTOR_PAIR))
    return ParameterDraws(loadings, noise, intercept, correlation)


def mean_parameters(draws: xr.Dataset, features: Iterable[Hashable]) -> Parameters:
    """Return the posterior means, or the estimate; for ordinal columns, of their responses."""
    stacked = stack(draws)
    correlated = names.FACTOR_CORRELATION in draws
    return Parameters(
        stacked.loadings.mean(axis=0),
        stacked.noise_variance.mean(axis=0),
        stacked.intercept.mean(axis=0),
        factor_correlation=stacked.factor_correlation.mean(axis=0) if correlated else None,
        features=features,
    )


def stack_model(draws: xr.Dataset, specification: Specification) -> Draws:
    """Stack the draws as a model of the columns, where `stack` gives that of their responses."""
    return observation_of(specification).draws(stack(draws), partial(flat, draws))


def turned(
    draws: xr.Dataset, matrices: Array, turnings: Mapping[str, tuple[Turning, str]]
) -> xr.Dataset:
    """Turn some variables, each along a dimension, by each draw's matrix M. Keep all others."""
    by_turning = {
        Turning.LIKE_LOADINGS: matrices,
        Turning.LIKE_Z: np.linalg.inv(matrices).mT,
        Turning.LIKE_SCALES: np.abs(matrices),
    }
    variables = {}
    for name, (turning, factor) in turnings.items():
        others = [str(dim) for dim in draws[name].dims if dim not in (CHAIN, DRAW, factor)]
        values = flat(draws, name, *others, factor)
        rows = values.reshape(len(values), np.prod(values.shape[1:-1], dtype=int), values.shape[-1])
        result = unflat(draws, (rows @ by_turning[turning]).reshape(values.shape), *others, factor)
        if factor not in draws[name].dims:  # With one factor, a variable need not have its axis.
            result = result.squeeze(factor)
        variables[name] = result.transpose(..., *draws[name].dims)
        variables[name].attrs = draws[name].attrs
    return draws.assign(variables)


def with_correlations(
    draws: xr.Dataset,
    matrices: Array | None,
    labels: Sequence[object],
    name: str = names.FACTOR_CORRELATION,
    dim: str = FACTOR_PAIR,
) -> xr.Dataset:
    """Return the draws with these correlations of the factors, as pairs; or with none."""
    draws = draws.drop_vars([name, dim], errors="ignore")
    if matrices is None or len(labels) < 2:
        return draws
    pairs = names.pair_labels(labels)
    return draws.assign({name: unflat(draws, to_pairs(matrices), dim)}).assign_coords({dim: pairs})
