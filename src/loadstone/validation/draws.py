"""Draws of z from any sampler, with the rows and the parameters that they belong to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic import Parameters
from loadstone.core import names
from loadstone.core.arguments import as_floats, as_rows
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS
from loadstone.core.wording import listing
from loadstone.validation.sources import (
    PARAMETERS,
    AnyDraws,
    as_parameters,
    count_divergences,
    find_parameters,
    groups_of,
    in_order_of,
    observed_rows,
    ordered,
)


@dataclass(frozen=True, eq=False)
class LatentDraws:
    """Draws of shape (chain, draw, obs, factor), which may still be on disk."""

    z: xr.DataArray
    x: Array
    fixed: Parameters | None
    first: Parameters
    """The fixed parameters, or those of the first draw."""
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
        return [as_parameters(dict(zip(columns, row, strict=True))) for row in rows]


def collect(
    source: AnyDraws,
    x: ArrayLike | None,
    fixed: Parameters | None,
    var_name: str | None,
    parameter_names: Mapping[str, str] | None,
) -> LatentDraws:
    """Find z, x, the parameters and the divergences in whatever a sampler returned."""
    groups = groups_of(source, var_name)
    posterior = groups["posterior"]
    if x is None:
        x = observed_rows(groups)
    sampled, notes = {}, []
    if fixed is None:
        sampled = find_parameters(groups, parameter_names or {})
        if names.INTERCEPT not in sampled:
            notes.append("The draws hold no intercept, so it was taken as zero.")
        x = in_order_of(sampled[names.LOADINGS], x)
        if not any(DRAW in each.dims for each in sampled.values()):
            fixed = as_parameters({name: each.to_numpy() for name, each in sampled.items()})
    elif not isinstance(fixed, Parameters):
        raise InputError(f"parameters must be an analytic.Parameters, not {type(fixed).__name__}.")
    first = fixed or as_parameters(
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
    return LatentDraws(z, rows, fixed, first, sampled, count_divergences(groups), tuple(notes))


def _find_z(posterior: xr.Dataset, name: str | None, shape: tuple[int, int]) -> xr.DataArray:
    variables = {}
    for key, variable in posterior.items():
        variable = ordered(variable, (OBS, FACTOR))
        one_factor = variable.ndim == 3 and variable.dims[:2] == (CHAIN, DRAW)
        variables[key] = variable.expand_dims("_factor", axis=-1) if one_factor else variable
    fitting = [key for key, each in variables.items() if each.shape[2:] == shape]
    fitting = [key for key in fitting if key not in PARAMETERS]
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
