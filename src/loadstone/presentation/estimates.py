"""A fit's estimates with their intervals, and the order in which readers see them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loadstone.core import names
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import has_intervals, interval, point

PROBABILITY = 0.9
CUTOFF = 0.3


class Estimates(NamedTuple):
    """One variable, as Series or DataFrames of one shape. The ends are NaN if it has none."""

    value: Any
    lower: Any
    upper: Any


def estimates(solution: Solution, name: str, probability: float | None) -> Estimates:
    """Return a variable's estimates and, given a level, the ends of their intervals."""
    draws = solution.with_errors if probability else solution.draws
    value = point(draws, name)
    if probability and has_intervals(draws):
        return Estimates(value, *interval(draws, name, probability))
    return Estimates(value, value * np.nan, value * np.nan)


def level(probability: float) -> str:
    """Write an interval's level: "90%", or "99.5%"."""
    return f"{100 * probability:.10g}%"


def held_at_zero(solution: Solution) -> pd.DataFrame:
    """Mark the loadings that a structure does not leave free."""
    axes = [solution.draws.indexes[each] for each in (names.FEATURE, names.FACTOR)]
    structure = solution.settings.specification.structure
    if structure is None:
        return pd.DataFrame(False, *axes)
    return pd.DataFrame(~structure.free[:, solution.settings.naming.order], *axes)


def grouped(solution: Solution) -> pd.Series:
    """Return the factor that each column loads on most, sorted by factor and then by size.

    A structure's general factor takes only the columns that load on no other.
    """
    sizes = point(solution.draws, names.STANDARDIZED_LOADINGS).abs()
    held = held_at_zero(solution)
    on_group_factor = (~held.loc[:, held.any()]).any(axis=1)
    sizes.loc[on_group_factor, ~held.any()] = 0
    order = np.lexsort((-sizes.max(axis=1), sizes.to_numpy().argmax(axis=1)))
    return sizes.idxmax(axis=1).iloc[order]


def loadings_frame(solution: Solution, probability: float) -> pd.DataFrame:
    """Return the standardised loadings and their intervals, then the same in the data's units."""
    parts = []
    for name, suffix in ((names.STANDARDIZED_LOADINGS, ""), (names.LOADINGS, "_raw")):
        value, lower, upper = estimates(solution, name, probability)
        parts.append(value.add_suffix(suffix))
        if has_intervals(solution.with_errors):
            parts += [lower.add_suffix(f"{suffix}_lower"), upper.add_suffix(f"{suffix}_upper")]
    parts += [
        point(solution.draws, name).rename(name) for name in (names.COMMUNALITY, names.UNIQUENESS)
    ]
    return pd.concat(parts, axis=1)
