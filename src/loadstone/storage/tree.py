"""A fit's results as they stand in its ArviZ tree, which its user is free to change."""

import zlib
from collections.abc import Hashable

import numpy as np
import xarray as xr

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.limits import LEAST_DRAWS
from loadstone.core.names import CHAIN, DRAW

# Any other variable among the results is the user's own. It is saved, and otherwise left alone.
_RESULTS = (
    names.PARAMETERS,
    names.DEFINED,
    names.LOADINGS,
    names.STANDARDIZED_LOADINGS,
    names.NOISE_VARIANCE,
    names.UNIQUENESS,
    names.COMMUNALITY,
    names.VARIANCE_EXPLAINED,
    names.INTERCEPT,
    names.FACTOR_CORRELATION,
    names.THRESHOLDS,
    names.Z,
    names.CHECKED_Z,
)
_WAY_OUT = "Undo that change, and make it on fit.idata.copy(deep=True) instead."


def group_of(method: str) -> str:
    """Return the name of the group that holds the results of a method."""
    return "posterior" if method == "nuts" else "estimate"


def results(idata: xr.DataTree, group: str) -> xr.Dataset:
    """Return the fit's own variables in the group posterior or estimate."""
    found = _group(idata, group)
    return found.drop_vars([name for name in found if name not in _RESULTS])


def sample_stats(idata: xr.DataTree) -> xr.Dataset:
    """Return the sampler's statistics, less those of draws that were cut from the posterior."""
    stats = _group(idata, "sample_stats")
    draws = _group(idata, "posterior")
    shared = [dim for dim in (CHAIN, DRAW) if _among(draws[dim], stats[dim])]
    return stats.isel({dim: np.isin(stats[dim], draws[dim]) for dim in shared})


def sampled_density(idata: xr.DataTree) -> xr.Dataset | None:
    """Return the log-likelihood that NUTS used at a few draws, if the tree has it."""
    return _group(idata, names.SAMPLED_DENSITY) if names.SAMPLED_DENSITY in idata else None


def checksum(idata: xr.DataTree, method: str) -> list[Hashable]:
    """Return a value that changes whenever the results do, even if they are changed in place."""
    groups = [results(idata, group_of(method))]
    groups += [_group(idata, k) for k in ("sample_stats", names.SAMPLED_DENSITY) if k in idata]
    return [
        (name, variable.dims, variable.shape, _checksum(variable.to_numpy()))
        for each in groups
        for name, variable in each.variables.items()
    ]


def check_posterior(idata: xr.DataTree, fitted: xr.Dataset) -> None:
    """Refuse a posterior that is no longer some draws of the variables that were `fitted`."""
    draws = results(idata, "posterior")
    for name, variable in fitted.items():
        if name not in draws or draws[name].dims != variable.dims:
            raise changed(
                f"its posterior needs '{name}' with the dimensions {variable.dims}. To keep one "
                "chain, give it in a list: sel(chain=[0])"
            )
        if name != names.DEFINED and not np.isfinite(draws[name]).all():
            raise changed(f"its draws of '{name}' are not all finite")
    for dim, labels in fitted.indexes.items():
        if dim not in (CHAIN, DRAW) and not labels.equals(draws.indexes.get(dim)):
            raise changed(f"its labels along '{dim}' are not the fit's")
    if draws.sizes[CHAIN] == 0 or draws.sizes[DRAW] < LEAST_DRAWS:
        raise changed(f"it needs a chain of at least {LEAST_DRAWS} draws")
    diverging = _group(idata, "sample_stats").get("diverging")
    for dim in (CHAIN, DRAW):
        if diverging is None or dim not in diverging.dims or not _among(draws[dim], diverging[dim]):
            raise changed(f"its sample_stats must tell of each {dim} in its posterior, once")


def check_rows(idata: xr.DataTree, rows: np.ndarray) -> None:
    """Refuse a tree whose observed data are not the rows that were fitted."""
    observed = _group(idata, "observed_data").get(names.X)
    if observed is None or not np.array_equal(observed, rows, equal_nan=True):
        raise changed("its observed_data are not the rows that were fitted")


def changed(how: str) -> InputError:
    """Return the refusal of a tree that the fit cannot follow."""
    return InputError(f"The fit cannot use its idata as it now stands: {how}. {_WAY_OUT}")


def _group(idata: xr.DataTree, name: str) -> xr.Dataset:
    if not isinstance(idata, xr.DataTree) or name not in idata.children:
        raise changed(f"it needs the group '{name}'")
    return idata.children[name].to_dataset()


def _among(labels: xr.DataArray, others: xr.DataArray) -> bool:
    return len(np.intersect1d(labels, others)) == len(labels)


def _checksum(values: np.ndarray) -> Hashable:
    if values.dtype.kind in "biuf":
        return zlib.crc32(np.ascontiguousarray(values).data)
    return repr(values.tolist())
