"""A fit as one NetCDF file. docs/files.md describes the format."""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import infer_dtype

from loadstone import names
from loadstone.analytic import Estimate, Parameters
from loadstone.analytic.moments import Moments
from loadstone.analytic.sample import Sample
from loadstone.errors import InputError
from loadstone.names import FACTOR, FEATURE
from loadstone.problem import Problem
from loadstone.settings import Settings
from loadstone.table import Table

FORMAT_VERSION = 1

_OPTIMUM = "optimum"


def to_bytes(problem: Problem, idata: xr.DataTree, cautions: Sequence[str]) -> memoryview:
    """Return the file's contents."""
    table, tree = problem.table, idata.copy()
    record = {
        "settings": asdict(problem.settings),
        "supported_factors": problem.supported,
        "cautions": list(cautions),
        "left_out": dict(table.left_out),
        "notes": list(table.notes),
        "missing_codes": list(table.missing_codes),
        "has_means": table.has_means,
    }
    tree.attrs = idata.attrs | {"loadstone_format": FORMAT_VERSION, "loadstone": json.dumps(record)}
    tree["optima"] = xr.DataTree(_optima(problem.estimate))
    tree["table"] = xr.DataTree(
        _moments(table.sample) if table.frame is None else _labels(table.frame)
    )
    # With checksums, damaged numbers are an error on reading and not a wrong result.
    checksums = {
        node.path: {k: {"fletcher32": True} for k, v in node.data_vars.items() if v.ndim and v.size}
        for node in tree.subtree
    }
    # While a Dask client is open, xarray would ask its cluster for a lock on this buffer.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        return tree.to_netcdf(engine="h5netcdf", encoding=checksums)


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


def from_file(path: Path) -> tuple[Problem, xr.DataTree, list[str]]:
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
        tree = opened.load().map_over_datasets(lambda group: group.drop_encoding())
    del tree.attrs["loadstone_format"]
    record = json.loads(tree.attrs.pop("loadstone"))
    settings, stored = Settings(**record["settings"]), tree["table"].to_dataset()
    results = tree["posterior" if settings.method == "nuts" else "estimate"]
    table = Table(
        _columns(results[FEATURE].to_numpy()),
        has_means=record["has_means"],
        left_out=record["left_out"],
        notes=tuple(record["notes"]),
        missing_codes=tuple(record["missing_codes"]),
    )
    if "row_labels" in stored:
        index = pd.read_parquet(io.BytesIO(stored["row_labels"].to_numpy().tobytes())).index
        values = tree["observed_data"][names.X].to_numpy()
        table = replace(table, frame=pd.DataFrame(values, index, table.columns, copy=False))
    else:
        table = replace(table, summary=_sample(stored))
    best = _estimate(tree["optima"].to_dataset())
    problem = Problem(table, settings, best, record["supported_factors"])
    return problem, tree.drop_nodes(["optima", "table"]), record["cautions"]


def _columns(labels: np.ndarray) -> pd.Index:
    unnamed = labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))
    return pd.RangeIndex(len(labels)) if unnamed else pd.Index(labels.tolist())


def _labels(frame: pd.DataFrame) -> xr.Dataset:
    """Hold the row labels as Parquet, which keeps dates, categories and several levels."""
    index = frame.index
    for level in range(index.nlevels):
        if infer_dtype(index.get_level_values(level)).startswith(("mixed", "unknown")):
            index = index.to_series().rename(str, level=level if index.nlevels > 1 else None).index
    parquet = pd.DataFrame({"_": np.zeros(len(index), dtype=bool)}, index).to_parquet()
    return xr.Dataset({"row_labels": ("byte", np.frombuffer(parquet, dtype=np.uint8))})


def _moments(sample: Sample) -> xr.Dataset:
    variables = {
        "mean": (FEATURE, sample.mean),
        "variance": (FEATURE, sample.variance),
        "counts": (FEATURE, sample.counts),
        "root": (("root_row", FEATURE), sample.pairwise.root),
    }
    sizes = {"n_rows": sample.n_rows, "n_complete": sample.complete.count}
    return xr.Dataset(variables, attrs=sizes | {"n_incomplete": sample.n_incomplete})


def _sample(stored: xr.Dataset) -> Sample:
    known: dict[str, Any] = {str(name): variable.to_numpy() for name, variable in stored.items()}
    known |= {name: int(value) for name, value in stored.attrs.items()}
    moments = Moments(known["n_rows"], known["mean"], known.pop("root"))
    if not known["n_incomplete"]:
        return Sample(moments)
    return Sample.remembered(
        replace(moments, count=known.pop("n_complete")), pairwise=moments, **known
    )


def _optima(best: Estimate) -> xr.Dataset:
    optima, features = [best, *best.rivals], np.arange(best.parameters.n_features)
    by_feature = (_OPTIMUM, FEATURE)
    return xr.Dataset(
        {
            names.LOADINGS: ((*by_feature, FACTOR), [o.parameters.loadings for o in optima]),
            names.NOISE_VARIANCE: (by_feature, [o.parameters.noise_variance for o in optima]),
            names.INTERCEPT: (by_feature, [o.parameters.intercept for o in optima]),
            "at_floor": (by_feature, [np.isin(features, o.at_floor) for o in optima]),
            "log_likelihood": (_OPTIMUM, [o.log_likelihood for o in optima]),
            "converged": (_OPTIMUM, [o.converged for o in optima]),
        }
    )


def _estimate(stored: xr.Dataset) -> Estimate:
    best, *rivals = (
        Estimate(
            Parameters(each[names.LOADINGS], each[names.NOISE_VARIANCE], each[names.INTERCEPT]),
            float(each["log_likelihood"]),
            bool(each["converged"]),
            tuple(np.flatnonzero(each["at_floor"].to_numpy()).tolist()),
        )
        for each in (stored.isel({_OPTIMUM: i}) for i in range(stored.sizes[_OPTIMUM]))
    )
    return replace(best, rivals=tuple(rivals))
