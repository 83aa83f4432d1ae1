"""Labelled tables of a fit's draws."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Literal, overload

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import rotation
from loadstone.analytic.draws import ModelDraws
from loadstone.core import names
from loadstone.core.arguments import as_finite, as_probability, check_choice
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, GROUP
from loadstone.core.wording import listing
from loadstone.inference.draws import flat, sample_dims
from loadstone.inference.results.kinds import kind_holding
from loadstone.tables.frames import check_names

type Labelled = pd.Series | pd.DataFrame
type _Matrix = Literal["loadings", "standardized_loadings"]
type _Vector = Literal["uniqueness", "communality", "variance_explained", "thresholds"]


@overload
def point(draws: xr.Dataset, name: _Matrix) -> pd.DataFrame: ...
@overload
def point(draws: xr.Dataset, name: _Vector) -> pd.Series: ...
@overload
def point(draws: xr.Dataset, name: str) -> Labelled: ...
def point(draws: xr.Dataset, name: str) -> Labelled:
    """Return a variable's posterior mean, or its estimate."""
    return _labelled(draws[name].mean(sample_dims(draws)))


def interval(draws: xr.Dataset, name: str, probability: float = 0.9) -> tuple[Labelled, Labelled]:
    """Return the ends of a variable's equal-tailed interval, or Wald's, shaped like `point`."""
    lower, upper = kind_holding(draws).interval(draws, name, probability)
    return _labelled(lower), _labelled(upper)


def factor_correlation(draws: xr.Dataset) -> pd.DataFrame:
    """Return the mean of Φ over the draws."""
    labels = draws.indexes[names.FACTOR]
    matrices: Array = np.tile(np.eye(len(labels)), (draws.sizes.get(GROUP, 1), 1, 1))
    if names.FACTOR_CORRELATION in draws:
        pairs = flat(draws, names.FACTOR_CORRELATION, GROUP, names.FACTOR_PAIR)
        matrices = rotation.from_pairs(pairs.mean(axis=0))
    return of_groups([pd.DataFrame(each, labels, labels) for each in matrices], draws)


def structure_matrix(draws: xr.Dataset, stacked: ModelDraws) -> pd.DataFrame:
    """Return the mean over the draws of each column's correlation with each factor."""
    groups = map(stacked.in_group, range(draws.sizes.get(GROUP, 1)))
    axes = draws.indexes[names.FEATURE], draws.indexes[names.FACTOR]
    parts = [pd.DataFrame(each.correlations_with_factors().mean(axis=0), *axes) for each in groups]
    return of_groups(parts, draws)


def of_groups[T: (pd.Series, pd.DataFrame)](parts: Sequence[T], draws: xr.Dataset) -> T:
    """Join a table for each group, under a first level of labels. Without groups there is one."""
    if GROUP not in draws.dims:
        return parts[0]
    joined: T = pd.concat(parts, keys=list(draws.indexes[GROUP]), names=[GROUP])
    return joined


def thresholds(draws: xr.Dataset, categories: Categories) -> pd.DataFrame:
    """Return the mean thresholds, with a row for each ordinal column and NaN after its last."""
    values = categories.by_column(point(draws, names.THRESHOLDS).to_numpy(), np.nan)
    ranks = pd.RangeIndex(1, values.shape[1] + 1, name=names.THRESHOLD)
    return pd.DataFrame(values, draws.indexes[names.FEATURE], ranks)[categories.is_ordinal]


def congruence(one: pd.DataFrame, other: object) -> pd.DataFrame:
    """Return Tucker's coefficients between two tables of loadings, over the rows they share."""
    if not isinstance(other, pd.DataFrame):
        raise InputError(f"Give a Fit or a DataFrame of loadings, not {type(other).__name__}.")
    if GROUP in (*one.index.names, *other.index.names):
        raise InputError("Congruence is of one group's loadings, but this fit has several groups.")
    one, other = one.rename(index=str), other.rename(index=str)
    check_names(other.index)
    shared = one.index.intersection(other.index)
    if len(shared) < 2:
        raise InputError(f"Congruence needs columns that both have, but there are {len(shared)}.")
    if len(blank := shared[other.loc[shared].isna().any(axis=1)]):
        raise InputError(
            f"The other loadings have blank cells for {listing(list(blank))}. Congruence needs the "
            "small ones too. Fill in zeros only if the model held them at zero."
        )
    if len(unmatched := one.index.symmetric_difference(other.index, sort=False)):
        message = f"Congruence leaves out {listing(list(unmatched))}, which only one side has."
        warnings.warn(message, stacklevel=3)
    values = rotation.congruence(one.loc[shared].to_numpy(), as_finite(other.loc[shared], "other"))
    return pd.DataFrame(values, one.columns, other.columns)


def summary(
    draws: xr.Dataset, var_names: str | Sequence[str] | None, probability: float
) -> pd.DataFrame:
    """Return one row for each entry of each variable, labelled as ArviZ would."""
    probability = as_probability(probability, "probability")
    held = [str(name) for name in draws if name not in [names.error_of(str(k)) for k in draws]]
    if var_names is None:
        var_names = [name for name in held if name not in (names.Z, names.CHECKED_Z)]
    tables = []
    for name in [var_names] if isinstance(var_names, str) else var_names:
        check_choice(name, "Each of var_names", held)
        columns = kind_holding(draws).summary(draws, name, probability)
        axes = [draws.indexes[dim] for dim in draws[name].dims if dim not in (CHAIN, DRAW)]
        labels = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]
        tables.append(pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, labels))
    return pd.concat(tables)


def _labelled(values: xr.DataArray) -> Labelled:
    if GROUP in values.dims:
        values = values.stack(row=[GROUP, values.dims[1]]).transpose("row", ...)
    table = values.to_pandas()
    assert isinstance(table, pd.Series | pd.DataFrame)  # Every variable has a dimension.
    return table
