"""Labelled tables of a fit's draws."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.core import names
from loadstone.core.arguments import as_probability, check_choice
from loadstone.core.names import CHAIN, DRAW
from loadstone.validation.convergence import mixing


def point(draws: xr.Dataset, name: str) -> Any:
    """Return a variable's posterior mean, or its estimate, as a Series or DataFrame."""
    return (draws[name].mean((CHAIN, DRAW)) if DRAW in draws.dims else draws[name]).to_pandas()


def interval(draws: xr.Dataset, name: str, probability: float = 0.9) -> tuple[Any, Any]:
    """Return the ends of a variable's equal-tailed interval, shaped like `point`."""
    tail = (1 - probability) / 2
    lower, upper = draws[name].quantile([tail, 1 - tail], (CHAIN, DRAW), skipna=False)
    return lower.to_pandas(), upper.to_pandas()


def summary(
    draws: xr.Dataset, var_names: str | Sequence[str] | None, probability: float
) -> pd.DataFrame:
    """Return one row for each entry of each variable, labelled as ArviZ would."""
    probability = as_probability(probability, "probability")
    held = list(map(str, draws))
    if var_names is None:
        var_names = [name for name in held if name != names.Z]
    tables = []
    for name in [var_names] if isinstance(var_names, str) else var_names:
        check_choice(name, "Each of var_names", held)
        columns = _columns(draws, name, probability)
        axes = [draws.indexes[dim] for dim in draws[name].dims if dim not in (CHAIN, DRAW)]
        labels = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]
        tables.append(pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, labels))
    return pd.concat(tables)


def _columns(draws: xr.Dataset, name: str, probability: float) -> dict[str, Any]:
    if DRAW not in draws.dims:
        return {"estimate": draws[name]}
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
