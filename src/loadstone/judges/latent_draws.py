"""Draws of z from any sampler, with the rows and the parameters that they belong to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic import Parameters
from loadstone.analytic.equations import as_z_mean
from loadstone.core import names
from loadstone.core.arguments import (
    as_finite,
    as_floats,
    as_rows,
    row_labels,
    with_columns,
    with_rows,
)
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS
from loadstone.core.wording import listing
from loadstone.judges.assumptions import signs_of_another_model
from loadstone.judges.sources import (
    ELSEWHERE,
    PARAMETERS,
    as_parameters,
    count_divergences,
    features_of,
    find_parameters,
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
    z_mean: xr.DataArray | None
    """The prior mean of z, shaped like z."""
    signs_of_another_model: list[str]
    divergences: int | None
    notes: tuple[str, ...]

    def read(self, chain: int, draws: slice) -> Array:
        """Return some draws of z, of shape (draw, obs, factor)."""
        z = as_floats(self.z[chain, draws], "The draws")
        if not np.isfinite(z).all():
            raise InputError(f"The draws must be finite, but chain {chain} holds NaN or infinity.")
        return z

    def prior_means(self, chain: int, draws: slice) -> Array | None:
        """Return the prior mean of z in some draws, if it is not zero."""
        return None if self.z_mean is None else as_finite(self.z_mean[chain, draws], "z_mean")

    def parameters(self, chain: int, draws: slice) -> list[Parameters]:
        """Return the parameters of each of some draws."""
        count = len(range(self.z.shape[1])[draws])
        if self.fixed is not None:
            return [self.fixed] * count
        columns = {
            name: list(each[chain, draws].to_numpy()) if DRAW in each.dims else [each.data] * count
            for name, each in self.sampled.items()
        }
        rows = zip(*columns.values(), strict=True)
        return [as_parameters(dict(zip(columns, row, strict=True))) for row in rows]


def collect(
    groups: Mapping[str, xr.Dataset],
    x: ArrayLike | None,
    fixed: Parameters | None,
    z_mean: ArrayLike | str | None,
    var_name: str | None,
    parameter_names: Mapping[str, str],
) -> LatentDraws:
    """Find z, x, the parameters and the divergences in whatever a sampler returned."""
    if fixed is None and names.THRESHOLDS in groups["posterior"]:
        raise InputError(
            "These draws have thresholds, and the formula for z given x (3.7) does not hold for "
            f"ordinal columns. Use Fit.validate, or validate_parameters with ordinal. {ELSEWHERE}"
        )
    x = observed_rows(groups) if x is None else x
    sampled = {}
    notes = []
    if fixed is None:
        sampled = find_parameters(groups, parameter_names)
        if names.INTERCEPT not in sampled:
            notes.append("The draws hold no intercept, so it was taken as zero.")
        x = with_columns(x, features_of(sampled[names.LOADINGS]))
        start = {CHAIN: 0, DRAW: 0}
        first = as_parameters(
            {k: v.isel(start, missing_dims="ignore").to_numpy() for k, v in sampled.items()}
        )
        if not any(DRAW in each.dims for each in sampled.values()):
            fixed = first
    elif isinstance(fixed, Parameters):
        first = fixed
        x = with_columns(x, fixed.features)
    else:
        raise InputError(f"parameters must be an analytic.Parameters, not {type(fixed).__name__}.")

    rows = as_rows(x, first.n_features)
    z = _find_z(groups["posterior"], var_name, (len(rows), first.n_factors))
    if z.attrs.get(names.FROM_FORMULA):
        raise InputError(
            "These draws were made from the formula for z given x (3.7), so they cannot be a check "
            "on it. Sample z with a sampler instead, as fit.validate() does."
        )
    labels = z.indexes.get(z.dims[2])
    # Samplers number a dimension that has no labels, and those numbers name no rows.
    if labels is None or list(labels) == list(range(len(rows))):
        labels = row_labels(x) if np.ndim(x) == 2 else None
    elif np.ndim(x) == 2:
        rows = as_rows(with_rows(x, labels))
    prior_mean = _find_z_mean(groups, with_rows(z_mean, labels), z)
    known = [str(z.name), *parameter_names.values(), *([z_mean] if isinstance(z_mean, str) else [])]
    signs = signs_of_another_model(groups, known, rows, first.noise_variance)
    divergences = count_divergences(groups)
    return LatentDraws(z, rows, fixed, first, sampled, prior_mean, signs, divergences, tuple(notes))


def _find_z_mean(
    groups: Mapping[str, xr.Dataset], given: ArrayLike | str | None, z: xr.DataArray
) -> xr.DataArray | None:
    variables = {**groups.get("constant_data", {}), **groups["posterior"]}
    if given is None and names.Z_MEAN not in variables:
        return None
    if given is None or isinstance(given, str):
        name = given or names.Z_MEAN
        if name not in variables:
            raise InputError(f"The draws hold no '{name}', only {listing(list(variables))}.")
        variable = ordered(variables[name], (OBS, FACTOR))
        if DRAW in variable.dims:
            return _find_z(variable.to_dataset(name=name), name, (z.shape[2], z.shape[3]))
        given = variable
    return xr.DataArray(np.broadcast_to(as_z_mean(given, z.shape[2:]), z.shape))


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
