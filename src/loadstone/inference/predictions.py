"""What a fit says about rows, under the rows' own labels."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.structural.draws import StructuralDraws
from loadstone.core import limits, names
from loadstone.core.arguments import Seed
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FEATURE, OBS
from loadstone.inference.draws import by_chain
from loadstone.inference.solution import Solution
from loadstone.tables.frames import coordinate, is_dask
from loadstone.tables.warnings.suspicions import suspicions_of_new_rows


class Prediction(NamedTuple):
    """Two tables shaped like the rows."""

    mean: pd.DataFrame
    """The predicted value of each cell."""
    sd: pd.DataFrame
    """Its standard deviation, which under NUTS includes the uncertainty of the parameters."""


def scores(stacked: ModelDraws, rows: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """Return the mean and sd of each row's z."""
    columns = names.score_labels(factors)
    return pd.DataFrame(np.hstack(stacked.scores(rows.to_numpy())), rows.index, columns, copy=False)


def scores_with_warnings(solution: Solution, new: object) -> pd.DataFrame:
    """Score new rows, or the fitted ones. Warn the caller of `Fit.scores` of odd new cells."""
    score = partial(scores, factors=solution.factors)
    if new is None or is_dask(new):
        return map_rows(score, solution, new, "Scoring")
    stacked, rows = solution.for_rows(new, "Scoring")
    found = score(stacked, rows)
    for sentence in suspicions_of_new_rows(solution.table, rows):
        warnings.warn(sentence, stacklevel=3)
    return found


def log_density(stacked: ModelDraws, rows: pd.DataFrame) -> pd.Series:
    """Return each row's log predictive density."""
    return pd.Series(stacked.log_density(rows.to_numpy()), rows.index, name="log_density")


def predict(stacked: ModelDraws, rows: pd.DataFrame, missing_only: bool) -> Prediction:
    """Return the rows reconstructed, or with their missing cells filled."""
    parts = stacked.predictions(rows.to_numpy(), missing_only)
    return Prediction(*(pd.DataFrame(each, rows.index, rows.columns, copy=False) for each in parts))


def category_probabilities(stacked: OrdinalDraws, rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each missing ordinal cell, with a column for each category."""
    categories = stacked.categories
    x = rows.to_numpy()
    wanted = np.isnan(x) & categories.is_ordinal
    row, column = np.nonzero(wanted)
    found = stacked.probabilities(x, wanted)
    labels = list(
        dict.fromkeys(
            label for scale in sorted(categories.scales, key=len)[::-1] for label in scale
        )
    )
    table = np.zeros((len(row), len(labels)))
    for j, scale in enumerate(categories.scales):
        places = [labels.index(label) for label in scale]
        table[np.ix_(column == j, places)] = found[column == j, : len(scale)]
    index = pd.MultiIndex.from_arrays([rows.index[row], rows.columns[column]], names=[OBS, FEATURE])
    return pd.DataFrame(table, index, pd.Index(labels, name="category"))


def score_draws(solution: Solution, new: object, seed: Seed) -> xr.DataArray:
    """Return draws of z from equation 3.7, marked as such."""
    stacked, rows = solution.for_rows(new, "Drawing scores")
    if not isinstance(stacked, ParameterDraws | StructuralDraws):
        raise InputError(
            "An ordinal model has no formula to draw z from. Fit it by NUTS with "
            "marginalize=False, and idata then holds the sampler's own draws of z."
        )
    coords = solution.result.draw_labels
    count = len(coords[CHAIN]) * len(coords[DRAW])
    limits.check_stored(count * len(rows) * len(solution.factors), "Give fewer rows.")
    z = stacked[np.arange(count) % len(stacked)].draw_scores(rows.to_numpy(), solution.rng(seed))
    coords |= {OBS: coordinate(rows.index), FACTOR: np.array(solution.factors)}
    return by_chain(z, coords).rename(names.Z).assign_attrs({names.FROM_FORMULA: 1})


def map_rows[T](
    function: Callable[[ModelDraws, pd.DataFrame], T], solution: Solution, new: object, purpose: str
) -> T:
    """Apply a function to new rows, or else to the table's own: lazily, if Dask holds them."""
    table = solution.table
    new = table.blocks if new is None else new
    if is_dask(new) and table.has_means and table.grouping is None:
        from loadstone.tables import dask_blocks

        lazy: T = dask_blocks.map_rows(
            partial(function, solution.stacked.for_rows(None)), new, table
        )
        return lazy
    return function(*solution.for_rows(new, purpose))
