"""A fit as one NetCDF file. docs/files.md describes the format."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Estimate, Parameters
from loadstone.analytic.rotation import from_pairs, to_pairs
from loadstone.analytic.structural.search import Optimum
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Remembered, Statistics
from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.names import FACTOR, FEATURE, OBS
from loadstone.core.structural.table import ParameterTable
from loadstone.storage import labels
from loadstone.storage.schema import FORMAT_VERSION, Record, SavedFit, SavedOptimum
from loadstone.storage.tree import changed, check_rows, group_of
from loadstone.tables.table import Table

_OPTIMUM = "optimum"
_UNKNOWNS = "unknowns"
_OWN_GROUPS = ("optima", "table")


def to_bytes(saved: SavedFit) -> memoryview:
    """Return the file's contents."""
    if saved.table.frame is not None:
        check_rows(saved.idata, saved.table.frame.to_numpy())
    if taken := [name for name in _OWN_GROUPS if name in saved.idata]:
        raise changed(f"a file keeps the name '{taken[0]}' for a group of its own")
    tree = saved.idata.map_over_datasets(labels.escaped)
    record = {"loadstone_format": FORMAT_VERSION, "loadstone": Record.of(saved).to_json()}
    tree.attrs = saved.idata.attrs | record
    tree["optima"] = xr.DataTree(_optima_group(saved.optimum.best))
    tree["table"] = xr.DataTree(_table_group(saved.table))
    # With checksums, damaged numbers are an error on reading and not a wrong result.
    checksums = {
        node.path: {k: {"fletcher32": True} for k, v in node.data_vars.items() if v.ndim and v.size}
        for node in tree.subtree
    }
    # While a Dask client is open, xarray would ask its cluster for a lock on this buffer.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        content: memoryview = tree.to_netcdf(engine="h5netcdf", encoding=checksums)
    return content


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a NetCDF file into a message that names it."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a NetCDF file of this kind: {error}"
        ) from error


def from_file(path: Path) -> SavedFit:
    """Return what `to_bytes` was given."""
    with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as opened:
        version = opened.attrs.get("loadstone_format")
        if version is None:
            raise InputError(f"{path} is not a fit saved by loadstone.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this release reads up to "
                f"{FORMAT_VERSION}. Upgrade loadstone to open this newer file."
            )
        tree = opened.load().map_over_datasets(
            lambda group: labels.unescaped(group.drop_encoding())
        )
    del tree.attrs["loadstone_format"]
    record = Record.from_json(tree.attrs.pop("loadstone"))
    table = _table(tree, record)
    settings = record.as_settings(list(table.columns))
    specification = settings.specification
    grouping = _grouping(tree["table"].to_dataset(), specification.paths)
    return SavedFit(
        replace(table, categories=specification.categories, grouping=grouping),
        settings,
        SavedOptimum(_estimate(tree["optima"].to_dataset()), record.supported_factors),
        tuple(record.cautions),
        tree.drop_nodes(_OWN_GROUPS),
    )


def _table_group(table: Table) -> xr.Dataset:
    """Return the rows' labels, whose values are in observed_data; or else the rows' statistics."""
    if table.frame is not None:
        groups = {"row_groups": (OBS, table.grouping.codes)} if table.grouping else {}
        return xr.Dataset(
            {"row_labels": ("byte", labels.index_to_bytes(table.frame.index)), **groups}
        )
    statistics = table.statistics
    variables = {
        "mean": (FEATURE, statistics.mean),
        "variance": (FEATURE, statistics.variance),
        "counts": (FEATURE, statistics.counts),
        "root": (("root_row", FEATURE), statistics.pairwise.root),
    }
    sizes = {
        "n_rows": statistics.n_rows,
        "n_complete": statistics.complete.count,
        "n_incomplete": statistics.n_incomplete,
    }
    return xr.Dataset(variables, attrs=sizes)


def _table(tree: xr.DataTree, record: Record) -> Table:
    results = tree[group_of(record.settings["method"])]
    table = Table(
        _columns(results[FEATURE].to_numpy()),
        has_means=record.has_means,
        labels=record.labels,
        left_out=record.left_out,
        notes=tuple(record.notes),
        missing_codes=tuple(record.missing_codes),
    )
    stored = tree["table"].to_dataset()
    if "row_labels" not in stored:
        return replace(table, reduced=_statistics(stored))
    index = labels.index_from_bytes(stored["row_labels"].to_numpy())
    values = tree["observed_data"][names.X].to_numpy()
    values.flags.writeable = False  # The table shares them, as it does in a fresh fit.
    return replace(table, frame=pd.DataFrame(values, index, table.columns, copy=False))


def _grouping(stored: xr.Dataset, paths: ParameterTable | None) -> Grouping | None:
    if paths is None or paths.request.group is None:
        return None
    return Grouping(paths.request.group, paths.groups, stored["row_groups"].to_numpy())


def _statistics(stored: xr.Dataset) -> Statistics:
    moments = Moments(int(stored.attrs["n_rows"]), stored["mean"].data, stored["root"].data)
    if stored.attrs["n_incomplete"] == 0:
        return Statistics(moments)
    return Remembered(
        moments,
        stored["variance"].data,
        stored["counts"].data,
        int(stored.attrs["n_complete"]),
        int(stored.attrs["n_incomplete"]),
    )


def _columns(stored: np.ndarray) -> pd.Index:
    unnamed = stored.dtype.kind == "i" and np.array_equal(stored, np.arange(len(stored)))
    return pd.RangeIndex(len(stored)) if unnamed else pd.Index(stored.tolist())


def _optima_group(best: Estimate | Optimum) -> xr.Dataset:
    if isinstance(best, Optimum):
        found = {"log_likelihood": best.height, "converged": best.converged}
        return xr.Dataset({_UNKNOWNS: (names.PARAMETER, best.point), **found})
    optima = [best, *best.rivals]
    features = np.arange(best.parameters.n_features)
    by_feature = (_OPTIMUM, FEATURE)
    group = xr.Dataset(
        {
            names.LOADINGS: ((*by_feature, FACTOR), [o.parameters.loadings for o in optima]),
            names.NOISE_VARIANCE: (by_feature, [o.parameters.noise_variance for o in optima]),
            names.INTERCEPT: (by_feature, [o.parameters.intercept for o in optima]),
            "at_floor": (by_feature, [np.isin(features, o.at_floor) for o in optima]),
            "log_likelihood": (_OPTIMUM, [o.log_likelihood for o in optima]),
            "converged": (_OPTIMUM, [o.converged for o in optima]),
        }
    )
    if best.parameters.factor_correlation is not None:
        pairs = [to_pairs(np.asarray(o.parameters.factor_correlation)) for o in optima]
        group[names.FACTOR_CORRELATION] = (_OPTIMUM, names.FACTOR_PAIR), pairs
    return group


def _estimate(stored: xr.Dataset) -> Estimate | Optimum:
    if _UNKNOWNS in stored:
        point = stored[_UNKNOWNS].to_numpy()
        return Optimum(point, float(stored["log_likelihood"]), bool(stored["converged"]))
    best, *rivals = (
        Estimate(
            _parameters(each),
            float(each["log_likelihood"]),
            bool(each["converged"]),
            tuple(np.flatnonzero(each["at_floor"].to_numpy()).tolist()),
        )
        for each in (stored.isel({_OPTIMUM: i}) for i in range(stored.sizes[_OPTIMUM]))
    )
    return replace(best, rivals=tuple(rivals))


def _parameters(optimum: xr.Dataset) -> Parameters:
    pairs = optimum.get(names.FACTOR_CORRELATION)
    return Parameters(
        optimum[names.LOADINGS],
        optimum[names.NOISE_VARIANCE],
        optimum[names.INTERCEPT],
        factor_correlation=None if pairs is None else from_pairs(pairs.to_numpy()),
    )
