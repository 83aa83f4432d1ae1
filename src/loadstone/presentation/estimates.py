"""A fit's estimates with their intervals, and the order in which readers see them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.core import names
from loadstone.inference.summaries import interval, point

PROBABILITY = 0.9
CUTOFF = 0.3


class Estimates(NamedTuple):
    """One variable, as Series or DataFrames of one shape. The ends are NaN if it has none."""

    value: Any
    lower: Any
    upper: Any


def has_intervals(draws: xr.Dataset) -> bool:
    """Tell whether a fit's estimates come with intervals."""
    return names.DRAW in draws.dims


def estimates(draws: xr.Dataset, name: str, probability: float) -> Estimates:
    """Return a variable's estimates and the ends of their intervals."""
    value = point(draws, name)
    if has_intervals(draws):
        return Estimates(value, *interval(draws, name, probability))
    return Estimates(value, value * np.nan, value * np.nan)


def level(probability: float) -> str:
    """Write an interval's level: "90%", or "99.5%"."""
    return f"{100 * probability:.10g}%"


def grouped(loadings: pd.DataFrame) -> pd.Series:
    """Return the factor that each column loads on most, sorted by factor and then by size."""
    sizes = loadings.abs().to_numpy()
    order = np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))
    return loadings.abs().idxmax(axis=1).iloc[order]


def loadings_frame(draws: xr.Dataset, probability: float) -> pd.DataFrame:
    """Return the standardised loadings and their intervals, then the same in the data's units."""
    parts = []
    for name, suffix in ((names.STANDARDIZED_LOADINGS, ""), (names.LOADINGS, "_raw")):
        value, lower, upper = estimates(draws, name, probability)
        parts.append(value.add_suffix(suffix))
        if has_intervals(draws):
            parts += [lower.add_suffix(f"{suffix}_lower"), upper.add_suffix(f"{suffix}_upper")]
    shares = {name: point(draws, name) for name in (names.COMMUNALITY, names.UNIQUENESS)}
    return pd.concat(parts, axis=1).assign(**shares)
