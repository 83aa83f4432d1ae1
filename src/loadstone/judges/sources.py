"""Find the parameters, the rows and the divergences in whatever a sampler returned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic import Parameters
from loadstone.analytic.rotation import from_pairs
from loadstone.core import names
from loadstone.core.arguments import Labels, as_floats
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FEATURE
from loadstone.core.wording import listing

ELSEWHERE = "For any other model, use validate_posterior(draws, model)."

type AnyDraws = xr.DataTree | xr.Dataset | xr.DataArray | Mapping[str, ArrayLike] | ArrayLike


PARAMETERS = (
    names.LOADINGS,
    names.NOISE_VARIANCE,
    names.INTERCEPT,
    names.FACTOR_CORRELATION,
    names.THRESHOLDS,
)

NOT_STRUCTURAL = (
    "This check covers factor models, and not a structure in lavaan's syntax or groups. For such a "
    "fit use fit.validate(), and for draws of such a block validate_posterior(draws, model)."
)


def groups_of(
    source: AnyDraws, var_name: str | None = None, block: str | None = None
) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups, in which a named block's variables have their plain names."""
    groups = _groups(source, var_name)
    if block is None:
        return groups
    prefix = names.scoped(block, "")
    if not any(str(name).startswith(prefix) for name in groups["posterior"]):
        raise InputError(f"The draws hold no block named '{block}'.")
    return {label: _without_prefix(group, prefix) for label, group in groups.items()}


def _without_prefix(group: xr.Dataset, prefix: str) -> xr.Dataset:
    own = {str(k) for k in (*group.variables, *group.dims) if str(k).startswith(prefix)}
    renamed = {name: name.removeprefix(prefix) for name in own}
    # A block without a name has these plain names already.
    in_the_way = {
        name: f"::{name}" for name in renamed.values() if name in group or name in group.dims
    }
    return group.rename(in_the_way).rename(renamed)


def _groups(source: AnyDraws, var_name: str | None) -> dict[str, xr.Dataset]:
    """Take what has no groups for the posterior, and a bare array for z."""
    if isinstance(source, xr.DataTree):
        groups = {name: child.to_dataset() for name, child in source.children.items()}
        return {"posterior": source.to_dataset()} | groups
    if isinstance(source, xr.Dataset):
        return {"posterior": source}
    if isinstance(source, Mapping):
        return {"posterior": xr.Dataset({k: _with_dims(str(k), v) for k, v in source.items()})}
    if not isinstance(source, xr.DataArray):
        array = source if isinstance(source, np.ndarray) else as_floats(source, "The draws")
        if array.ndim != 4:
            raise InputError(
                f"The draws must have shape (chain, draw, obs, factor), but have {array.shape}."
            )
        source = xr.DataArray(array)
    return {"posterior": source.to_dataset(name=var_name or names.Z)}


def observed_rows(groups: Mapping[str, xr.Dataset]) -> xr.DataArray:
    """Return x, from the observed data."""
    observed = groups.get("observed_data", xr.Dataset())
    if names.X in observed:
        return observed[names.X]
    if len(observed) != 1:
        raise InputError("The draws do not say which rows were observed. Give x.")
    return next(iter(observed.values()))


def find_parameters(
    groups: Mapping[str, xr.Dataset], renamed: Mapping[str, str]
) -> dict[str, xr.DataArray]:
    """Return the variable that holds each parameter, whether it was sampled or fixed."""
    if unknown := [name for name in renamed if name not in PARAMETERS]:
        raise InputError(f"The parameters are {listing(PARAMETERS)}, not {listing(unknown)}.")
    variables = {**groups.get("constant_data", {}), **groups["posterior"]}
    if names.PARAMETER in getattr(variables.get(names.PARAMETERS), "dims", ()):
        raise InputError(NOT_STRUCTURAL)
    found = {}
    for role in PARAMETERS:
        name = renamed.get(role, role)
        if name in variables:
            found[role] = ordered(variables[name], (FEATURE, FACTOR))
        elif role in renamed or role in PARAMETERS[:2]:
            raise InputError(
                f"The draws hold no '{name}', only {listing(list(variables))}. Give the fixed "
                f"parameters, or say which variable holds the {role}. {ELSEWHERE}"
            )
    return found


def as_parameters(values: dict[str, Any]) -> Parameters:
    """Return one draw's parameters. Φ may be a matrix, or its pairs."""
    correlation = values.pop(names.FACTOR_CORRELATION, None)
    if correlation is not None and correlation.ndim == 1:
        correlation = from_pairs(correlation)
    return Parameters(**values, factor_correlation=correlation)


def ordered(array: xr.DataArray, last: tuple[str, ...]) -> xr.DataArray:
    """Put the dimensions that have our names in their places, and leave the others be."""
    if not set(last) <= set(array.dims):
        last = ()
    return array.transpose(CHAIN, DRAW, ..., *last, missing_dims="ignore")


def count_divergences(groups: Mapping[str, xr.Dataset]) -> int | None:
    """Return the number of divergences, or None if the sampler kept no record of them."""
    diverging = groups.get("sample_stats", xr.Dataset()).get("diverging")
    return None if diverging is None else int(diverging.sum())


def _with_dims(name: str, values: ArrayLike) -> xr.DataArray:
    array = as_floats(values, name)
    if array.ndim < 2:
        raise InputError(f"{name} must have shape (chain, draw, ...), but has {array.shape}.")
    return xr.DataArray(array, dims=[CHAIN, DRAW, *(f"{name}_{i}" for i in range(array.ndim - 2))])


def features_of(loadings: xr.DataArray) -> Labels:
    """Return the labels of the loadings' rows, whatever their dimension is called."""
    first = next((dim for dim in loadings.dims if dim not in (CHAIN, DRAW)), None)
    labels = loadings.indexes.get(first)
    # Samplers number a dimension that has no labels, and those numbers name no columns.
    if labels is None or np.array_equal(labels, np.arange(len(labels))):
        return None
    return tuple(labels)
