"""A fit's estimates with their intervals, and the order and labels with which readers see them."""

from collections.abc import Hashable, Mapping
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from loadstone.analytic.estimation.structures import structure_of
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import interval, point
from loadstone.presentation.text import shortened
from loadstone.tables.table import Table

PROBABILITY = 0.9
CUTOFF = 0.3

_SHORTEST_STEM = 4  # In words.

type Weight = Literal["strong", "plain", "muted", "fixed"]
"""How much a number stands out in a table. A fixed one is a loading that was held at zero."""


class Estimates(NamedTuple):
    """One variable, as three arrays of one shape. The ends are NaN if it has no intervals."""

    value: Array
    lower: Array
    upper: Array


def estimates(solution: Solution, name: str, probability: float | None) -> Estimates:
    """Return a variable's estimates and, given a level, the ends of their intervals."""
    value = np.asarray(point(solution.draws, name))
    if probability and not solution.result.why_no_intervals:
        return Estimates(value, *map(np.asarray, interval(solution.with_errors, name, probability)))
    return Estimates(value, value * np.nan, value * np.nan)


def by_factor(solution: Solution, values: ArrayLike) -> pd.DataFrame:
    """Label a matrix that is shaped like the loadings."""
    rows, factors = point(solution.draws, names.LOADINGS).axes
    return pd.DataFrame(np.asarray(values), rows, factors)


def by_group(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a table by the groups of its index. One without groups is one part, with no label."""
    if table.index.nlevels == 1:
        return {"": table}
    return {str(label): part.droplevel(0) for label, part in table.groupby(level=0, sort=False)}


def group_sizes(table: Table) -> str:
    """List the groups, each with its number of rows. Without groups, give that of the table."""
    sizes = [f"{each.statistics.n_rows:,}" for each in table.by_group]
    if table.grouping is None:
        return sizes[0]
    return ", ".join(map("{} in {}".format, sizes, table.grouping.labels))


def level(probability: float) -> str:
    """Write an interval's level: "90%", or "99.5%"."""
    return f"{100 * probability:.10g}%"


def held_at_zero(solution: Solution) -> pd.DataFrame:
    """Mark the loadings that a structure does not leave free."""
    if solution.settings.specification.paths:
        return point(solution.draws, names.LOADINGS) == 0
    free = structure_of(solution.settings.specification).free(len(solution.table.columns))
    return by_factor(solution, ~free[:, solution.settings.naming.order])


def grouped(solution: Solution) -> pd.Series:
    """Return the factor that each column loads on most, sorted by factor and then by size.

    A structure's general factor takes only the columns that load on no other.
    """
    sizes = point(solution.draws, names.STANDARDIZED_LOADINGS).abs().fillna(0)
    held = held_at_zero(solution)
    if solution.table.grouping:
        sizes = sizes.groupby(names.FEATURE, sort=False).mean()
        held = held.groupby(names.FEATURE, sort=False).all()
    on_group_factor = (~held.loc[:, held.any()]).any(axis=1)
    sizes.loc[on_group_factor, ~held.any()] = 0
    order = np.lexsort((-sizes.max(axis=1), sizes.to_numpy().argmax(axis=1)))
    return sizes.idxmax(axis=1).iloc[order]


def loadings_frame(solution: Solution, probability: float) -> pd.DataFrame:
    """Return the standardised loadings and their intervals, then the same in the data's units."""
    parts = []
    for name, suffix in ((names.STANDARDIZED_LOADINGS, ""), (names.LOADINGS, "_raw")):
        value, lower, upper = (
            by_factor(solution, each) for each in estimates(solution, name, probability)
        )
        parts.append(value.add_suffix(suffix))
        if not solution.result.why_no_intervals:
            parts += [lower.add_suffix(f"{suffix}_lower"), upper.add_suffix(f"{suffix}_upper")]
    shares = {name: point(solution.draws, name) for name in (names.COMMUNALITY, names.UNIQUENESS)}
    return pd.concat([*parts, pd.DataFrame(shares)], axis=1)


class Labels(NamedTuple):
    """The columns' labels. A long beginning that all of them share is held once, as the stem."""

    by_name: Mapping[Hashable, str]
    stem: str = ""

    def beside(self, name: Hashable, most: int) -> str:
        """Return a column's name, and as much of any label as fits in so many letters."""
        if name not in self.by_name:
            return str(name)
        short = shortened(name, most // 2)
        return f"{short}: {shortened(self.by_name[name], most - len(short) - 2)}"


def column_labels(table: Table) -> Labels:
    """Return the labels that add something to their columns' names."""
    words = {name: table.labels.get(name, "").split() for name in table.columns}
    words = {name: each for name, each in words.items() if " ".join(each) not in ("", name)}
    # Every label keeps its last word.
    in_step = zip(*(each[:-1] for each in words.values()), strict=False)
    stem = [each[0] for each in takewhile(lambda each: len(set(each)) == 1, in_step)]
    if len(words) < 2 or len(stem) < _SHORTEST_STEM:
        stem = []
    mark = "… " if stem else ""
    rests = {name: mark + " ".join(each[len(stem) :]) for name, each in words.items()}
    return Labels(rests, " ".join(stem))
