"""What a fit says about rows, under the rows' own labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.draws import Draws
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.sufficient.moments import Moments
from loadstone.core import limits, names
from loadstone.core.arguments import as_count
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FEATURE, OBS
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

_CELL = "cell"


class Prediction(NamedTuple):
    """Two tables shaped like the rows."""

    mean: pd.DataFrame
    """The predicted value of each cell."""
    sd: pd.DataFrame
    """Its standard deviation, which under NUTS includes the uncertainty of the parameters."""


def scores(stacked: Draws, factors: Sequence[str], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the mean and sd of each row's z."""
    columns = names.score_labels(factors)
    return pd.DataFrame(np.hstack(stacked.scores(rows.to_numpy())), rows.index, columns, copy=False)


def log_density(stacked: Draws, rows: pd.DataFrame) -> pd.Series:
    """Return each row's log predictive density."""
    return pd.Series(stacked.log_density(rows.to_numpy()), rows.index, name="log_density")


def predict(stacked: Draws, rows: pd.DataFrame, missing_only: bool) -> Prediction:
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


def score_draws(
    stacked: Draws,
    factors: Sequence[str],
    shape: tuple[int, int],
    rows: pd.DataFrame,
    rng: np.random.Generator,
) -> xr.DataArray:
    """Return draws of z from equation 3.7, marked as such."""
    if not isinstance(stacked, ParameterDraws):
        raise InputError(
            "An ordinal model has no formula to draw z from. Fit it with marginalize=False, and "
            "idata then holds the sampler's own draws of z."
        )
    count = shape[0] * shape[1]
    q = stacked.loadings.shape[2]
    limits.check_stored(count * len(rows) * q, "Give fewer rows.")
    z = stacked[np.arange(count) % len(stacked)].draw_scores(rows.to_numpy(), rng)
    coords = _coords(shape, rows) | {FACTOR: list(factors)}
    attrs = {names.FROM_FORMULA: 1}
    return xr.DataArray(z.reshape(*shape, len(rows), q), coords, name=names.Z, attrs=attrs)


def log_likelihood(stacked: Draws, shape: tuple[int, int], rows: pd.DataFrame) -> xr.Dataset:
    """Return ArviZ's log_likelihood group. An empty row is no observation, and is not in it."""
    limits.check_stored(len(stacked) * len(rows), "Use `select`, whose LOO works in chunks.")
    coords = _coords(shape, rows)
    observed = rows.notna().any(axis=1).to_numpy()
    values = stacked.log_likelihoods(rows.to_numpy()[observed]).reshape(*shape, -1)
    coords[OBS] = np.asarray(coords[OBS])[observed]
    return xr.DataArray(values, coords).to_dataset(name=names.X)


def replicates(
    stacked: Draws,
    shape: tuple[int, int],
    rows: pd.DataFrame,
    draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Return ArviZ's posterior_predictive group: new tables, each with new z."""
    chains, length = shape
    kept = np.unique(np.linspace(0, length - 1, min(as_count(draws, "draws"), length)).astype(int))
    limits.check_stored(chains * len(kept) * rows.size, "Ask for fewer draws.")
    chosen = stacked[np.add.outer(np.arange(chains) * length, kept).ravel()]
    x = np.empty((len(chosen), *rows.shape))
    for table, simulated in zip(x, chosen.simulations(len(rows), rng), strict=True):
        table[:] = simulated
    coords = _coords(shape, rows) | {DRAW: kept, FEATURE: coordinate(rows.columns)}
    return xr.DataArray(x.reshape(chains, -1, *rows.shape), coords).to_dataset(name=names.X)


def simulated_moments(stacked: Draws, table: Table, rng: np.random.Generator) -> Iterator[Moments]:
    """Yield, for each draw, the pairwise moments of a new table like this one.

    It has the same size and, if the rows are in memory, the same missing cells.
    """
    if table.statistics.total is None or table.frame is None:
        return stacked.simulated_moments(table.statistics.n_rows, None, rng)
    return stacked.simulated_moments(len(table.frame), table.frame.notna().to_numpy(), rng)


def by_observed_cell(
    stacked: Draws,
    posterior: xr.Dataset,
    rows: pd.DataFrame,
    draws: int,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return a tree for LOO-PIT: each observed cell, with its replicates and its row's density."""
    shape = posterior.sizes[CHAIN], posterior.sizes[DRAW]
    simulated = replicates(stacked, shape, rows, draws, rng)[names.X]
    kept = simulated[DRAW].to_numpy()
    chosen = stacked[np.add.outer(np.arange(shape[0]) * shape[1], kept).ravel()]
    x = rows.to_numpy()
    row, column = np.nonzero(~np.isnan(x))
    densities = chosen.log_likelihoods(x).reshape(shape[0], len(kept), -1)
    cells = {
        OBS: (_CELL, coordinate(rows.index)[row]),
        FEATURE: (_CELL, coordinate(rows.columns)[column]),
    }
    labels = {dim: posterior[dim].to_numpy()[simulated[dim]] for dim in (CHAIN, DRAW)} | cells
    groups = {
        "posterior": posterior.isel({DRAW: kept}),
        "observed_data": xr.Dataset({names.X: (_CELL, x[row, column])}, cells),
        "posterior_predictive": xr.Dataset(
            {names.X: ((CHAIN, DRAW, _CELL), simulated.data[:, :, row, column])}, labels
        ),
        "log_likelihood": xr.Dataset(
            {names.X: ((CHAIN, DRAW, _CELL), densities[:, :, row])}, labels
        ),
    }
    return xr.DataTree.from_dict(groups)


def _coords(shape: tuple[int, int], rows: pd.DataFrame) -> dict[str, object]:
    return {CHAIN: np.arange(shape[0]), DRAW: np.arange(shape[1]), OBS: coordinate(rows.index)}
