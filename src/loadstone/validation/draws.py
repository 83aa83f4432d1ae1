"""Draws of z from any sampler, with the rows and the parameters that they belong to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic import Parameters
from loadstone.analytic.rotation import from_pairs
from loadstone.core import names
from loadstone.core.arguments import as_floats, as_rows
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FEATURE, OBS
from loadstone.core.wording import listing

type AnyDraws = xr.DataTree | xr.Dataset | xr.DataArray | ArrayLike

_PARAMETERS = (names.LOADINGS, names.NOISE_VARIANCE, names.INTERCEPT, names.FACTOR_CORRELATION)


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of shape (chain, draw, obs, factor), which may still be on disk."""

    z: xr.DataArray
    x: Array
    fixed: Parameters | None
    sampled: Mapping[str, xr.DataArray]
    divergences: int | None
    notes: tuple[str, ...]

    def read(self, chain: int, draws: slice) -> Array:
        """Return some draws of z, of shape (draw, obs, factor)."""
        z = as_floats(self.z[chain, draws], "The draws")
        if not np.isfinite(z).all():
            raise InputError(f"The draws must be finite, but chain {chain} holds NaN or infinity.")
        return z

    def parameters(self, chain: int, draws: slice) -> list[Parameters]:
        """Return the parameters of each of some draws, or the one fixed set."""
        if self.fixed is not None:
            return [self.fixed]
        count = len(range(self.z.shape[1])[draws])
        columns = {
            name: list(each[chain, draws].to_numpy()) if DRAW in each.dims else [each.data] * count
            for name, each in self.sampled.items()
        }
        rows = zip(*columns.values(), strict=True)
        return [_parameters(dict(zip(columns, row, strict=True))) for row in rows]


def collect(
    source: AnyDraws,
    x: ArrayLike | None,
    fixed: Parameters | None,
    var_name: str | None,
    parameter_names: Mapping[str, str] | None,
) -> Draws:
    """Find z, x, the parameters and the divergences in whatever a sampler returned."""
    groups = _groups(source, var_name)
    posterior = groups["posterior"]
    if x is None:
        x = _observed(groups)
    sampled, notes = {}, []
    if fixed is None:
        sampled = _find_parameters(groups, parameter_names or {})
        if names.INTERCEPT not in sampled:
            notes.append("The draws hold no intercept, so it was taken as zero.")
        x = _in_order_of(sampled[names.LOADINGS], x)
        if not any(DRAW in each.dims for each in sampled.values()):
            fixed = _parameters({name: each.to_numpy() for name, each in sampled.items()})
    elif not isinstance(fixed, Parameters):
        raise InputError(f"parameters must be an analytic.Parameters, not {type(fixed).__name__}.")
    first = fixed or _parameters(
        {
            k: v.isel({CHAIN: 0, DRAW: 0}, missing_dims="ignore").to_numpy()
            for k, v in sampled.items()
        }
    )
    rows = as_rows(x, first.n_features)
    z = _find_z(posterior, var_name, (len(rows), first.n_factors))
    if z.attrs.get(names.FROM_FORMULA):
        raise InputError(
            "These draws were made from equation 3.7, so they cannot be a check on it. Sample z "
            "with a sampler instead, as fit.validate() does."
        )
    diverging = groups.get("sample_stats", xr.Dataset()).get("diverging")
    divergences = None if diverging is None else int(diverging.sum())
    return Draws(z, rows, fixed, sampled, divergences, tuple(notes))


def _groups(source: AnyDraws, var_name: str | None) -> dict[str, xr.Dataset]:
    if isinstance(source, xr.DataTree):
        groups = {name: child.to_dataset() for name, child in source.children.items()}
        return {"posterior": source.to_dataset()} | groups
    if isinstance(source, xr.Dataset):
        return {"posterior": source}
    if not isinstance(source, xr.DataArray):
        array = source if isinstance(source, np.ndarray) else as_floats(source, "The draws")
        if array.ndim != 4:
            raise InputError(
                f"The draws must have shape (chain, draw, obs, factor), but have {array.shape}."
            )
        source = xr.DataArray(array)
    return {"posterior": source.to_dataset(name=var_name or names.Z)}


def _observed(groups: Mapping[str, xr.Dataset]) -> xr.DataArray:
    observed = groups.get("observed_data", xr.Dataset())
    if names.X in observed:
        return observed[names.X]
    if len(observed) != 1:
        raise InputError("The draws do not say which rows were observed. Give x.")
    return next(iter(observed.values()))


def _find_parameters(
    groups: Mapping[str, xr.Dataset], renamed: Mapping[str, str]
) -> dict[str, xr.DataArray]:
    if unknown := [name for name in renamed if name not in _PARAMETERS]:
        raise InputError(f"The parameters are {listing(_PARAMETERS)}, not {listing(unknown)}.")
    variables = {**groups.get("constant_data", {}), **groups["posterior"]}
    found = {}
    for role in _PARAMETERS:
        name = renamed.get(role, role)
        if name in variables:
            found[role] = _ordered(variables[name], (FEATURE, FACTOR))
        elif role in renamed or role in _PARAMETERS[:2]:
            raise InputError(
                f"The draws hold no '{name}', only {listing(list(variables))}. Give the fixed "
                f"parameters, or say which variable holds the {role}."
            )
    return found


def _parameters(values: dict[str, Any]) -> Parameters:
    correlation = values.pop(names.FACTOR_CORRELATION, None)
    if correlation is not None and correlation.ndim == 1:
        correlation = from_pairs(correlation)
    return Parameters(**values, factor_correlation=correlation)


def _in_order_of(loadings: xr.DataArray, x: ArrayLike) -> ArrayLike:
    """Match a DataFrame's columns to the features by name, where both have the same names."""
    features = loadings.indexes.get(FEATURE)
    if isinstance(x, pd.DataFrame) and features is not None and features.isin(x.columns).all():
        return np.asarray(x[features])
    return x


def _ordered(array: xr.DataArray, last: tuple[str, ...]) -> xr.DataArray:
    """Put the dimensions that have our names in their places, and leave the others be."""
    if not set(last) <= set(array.dims):
        last = ()
    return array.transpose(CHAIN, DRAW, ..., *last, missing_dims="ignore")


def _find_z(posterior: xr.Dataset, name: str | None, shape: tuple[int, int]) -> xr.DataArray:
    variables = {}
    for key, variable in posterior.items():
        variable = _ordered(variable, (OBS, FACTOR))
        one_factor = variable.ndim == 3 and variable.dims[:2] == (CHAIN, DRAW)
        variables[key] = variable.expand_dims("_factor", axis=-1) if one_factor else variable
    fitting = [key for key, each in variables.items() if each.shape[2:] == shape]
    fitting = [key for key in fitting if key not in _PARAMETERS]
    name = name or (str(fitting[0]) if len(fitting) == 1 and names.Z not in variables else names.Z)
    if name not in variables:
        raise InputError(
            f"The draws hold no '{name}', only {listing(list(variables))}. Name the variable that "
            "holds z. A fit with z integrated out has no draws of z: use fit.validate()."
        )
    if variables[name].shape[2:] != shape or variables[name].size == 0:
        raise InputError(
            f"The draws must have shape (chain, draw, {shape[0]}, {shape[1]}), for the rows of x "
            f"and the factors, but have {posterior[name].shape}."
        )
    return variables[name]
