"""Labelled tables of a fit's draws."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from loadstone.analytic import rotation
from loadstone.core import names
from loadstone.core.arguments import as_finite, as_probability, check_choice
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.wording import listing
from loadstone.inference.draws import flat, stack
from loadstone.judges.convergence import mixing
from loadstone.tables.frames import check_names

# Wald's intervals end where the quantity must.
_RANGES = {
    names.FACTOR_CORRELATION: (-1, 1),
    names.NOISE_VARIANCE: (0, np.inf),
    names.UNIQUENESS: (0, 1),
    names.COMMUNALITY: (0, 1),
}


def point(draws: xr.Dataset, name: str) -> Any:
    """Return a variable's posterior mean, or its estimate, as a Series or DataFrame."""
    return (draws[name].mean((CHAIN, DRAW)) if DRAW in draws.dims else draws[name]).to_pandas()


def has_intervals(draws: xr.Dataset) -> bool:
    """Tell whether these are draws, or an estimate with its standard errors."""
    return DRAW in draws.dims or names.error_of(names.LOADINGS) in draws


def interval(draws: xr.Dataset, name: str, probability: float = 0.9) -> tuple[Any, Any]:
    """Return the ends of a variable's equal-tailed interval, or Wald's, shaped like `point`."""
    tail = (1 - probability) / 2
    if DRAW in draws.dims:
        lower, upper = draws[name].quantile([tail, 1 - tail], (CHAIN, DRAW), skipna=False)
    else:
        reach = -special.ndtri(tail) * draws[names.error_of(name)]
        least, most = _range(draws, name)
        lower = (draws[name] - reach).clip(min=least)
        upper = (draws[name] + reach).clip(max=most)
    return lower.to_pandas(), upper.to_pandas()


def _range(estimate: xr.Dataset, name: str) -> tuple[float | Array, float | Array]:
    """Return the least and the greatest value that a variable can take."""
    # A column's standardised loadings are correlations, unless correlated factors share it.
    is_shared = np.sum(estimate[names.LOADINGS].to_numpy() != 0, axis=1, keepdims=True) > 1
    is_unbounded = is_shared & (names.FACTOR_CORRELATION in estimate)
    if name == names.STANDARDIZED_LOADINGS:
        most = np.where(is_unbounded, np.inf, np.ones(estimate[name].shape))
        return -most, most
    if name == names.VARIANCE_EXPLAINED and not is_unbounded.any():
        return 0, 1
    return _RANGES.get(name, (-np.inf, np.inf))


def structure_matrix(draws: xr.Dataset) -> pd.DataFrame:
    """Return the mean over the draws of the standardised loadings times Φ."""
    standardized = flat(draws, names.STANDARDIZED_LOADINGS, names.FEATURE, names.FACTOR)
    values = np.mean(standardized @ stack(draws).factor_correlation, axis=0)
    return pd.DataFrame(values, draws.indexes[names.FEATURE], draws.indexes[names.FACTOR])


def thresholds(draws: xr.Dataset, categories: Categories) -> pd.DataFrame:
    """Return the mean thresholds, with a row for each ordinal column and NaN after its last."""
    values = categories.by_column(point(draws, names.THRESHOLDS).to_numpy(), np.nan)
    ranks = pd.RangeIndex(1, values.shape[1] + 1, name=names.THRESHOLD)
    return pd.DataFrame(values, draws.indexes[names.FEATURE], ranks)[categories.is_ordinal]


def congruence(one: pd.DataFrame, other: object) -> pd.DataFrame:
    """Return Tucker's coefficients between two tables of loadings, over the rows they share."""
    if not isinstance(other, pd.DataFrame):
        raise InputError(f"Give a Fit or a DataFrame of loadings, not {type(other).__name__}.")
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
        columns = _columns(draws, name, probability)
        axes = [draws.indexes[dim] for dim in draws[name].dims if dim not in (CHAIN, DRAW)]
        labels = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]
        tables.append(pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, labels))
    return pd.concat(tables)


def _columns(draws: xr.Dataset, name: str, probability: float) -> dict[str, Any]:
    if not has_intervals(draws):
        return {"estimate": draws[name]}
    if DRAW not in draws.dims:
        lower, upper = interval(draws, name, probability)
        error = draws[names.error_of(name)]
        return {"estimate": draws[name], "se": error, "lower": lower, "upper": upper}
    values = draws[name].to_numpy()
    tail = (1 - probability) / 2
    lower, upper = np.quantile(values, [tail, 1 - tail], axis=(0, 1))
    r_hat, ess = mixing(values)
    return {
        "mean": values.mean(axis=(0, 1)),
        "sd": values.std(axis=(0, 1), ddof=1),
        "lower": lower,
        "upper": upper,
        "ess_bulk": ess,
        "r_hat": r_hat,
    }
