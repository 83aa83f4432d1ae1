"""Labelled tables of a fit's draws, and the overview that a fit prints as."""

from collections.abc import Sequence
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from loadstone import names
from loadstone.checks import as_probability, check_choice, counted
from loadstone.diagnosis import Convergence
from loadstone.names import CHAIN, DRAW
from loadstone.problem import Problem
from loadstone.settings import METHODS, MODELS
from loadstone.validation.convergence import mixing

_PRINTED_ROWS = 40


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
    probability, held = as_probability(probability, "probability"), list(map(str, draws))
    if var_names is None:
        var_names = [name for name in held if name != names.Z]
    tables = []
    for name in [var_names] if isinstance(var_names, str) else var_names:
        check_choice(name, "Each of var_names", held)
        values, columns = draws[name].to_numpy(), {"estimate": point(draws, name)}
        if DRAW in draws.dims:
            (lower, upper), (r_hat, ess) = interval(draws, name, probability), mixing(values)
            columns = {"mean": columns["estimate"], "sd": values.std(axis=(0, 1), ddof=1)}
            columns |= {"lower": lower, "upper": upper, "ess_bulk": ess, "r_hat": r_hat}
        axes = [draws.indexes[dim] for dim in draws[name].dims if dim not in (CHAIN, DRAW)]
        labels = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes)]
        tables.append(pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}, labels))
    return pd.concat(tables)


def as_text(draws: xr.Dataset, name: str) -> Any:
    """Return a variable as text, shaped like `point`: "0.62 [0.51, 0.73]"."""
    text = point(draws, name).map("{:z.2f}".format)
    if DRAW not in draws.dims:
        return text
    lower, upper = (each.map("{:z.2f}".format) for each in interval(draws, name))
    return text + " [" + lower + ", " + upper + "]"


def grouped(loadings: pd.DataFrame) -> pd.Series:
    """Return the factor that each column loads on most, sorted by factor and then by size."""
    sizes = loadings.abs().to_numpy()
    order = np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))
    return loadings.abs().idxmax(axis=1).iloc[order]


def title(problem: Problem) -> str:
    """Name the model, the method and the size of the table."""
    settings, n_rows, columns = problem.settings, problem.table.length, problem.table.columns
    name = MODELS[settings.model]
    return (
        f"{name[0].upper()}{name[1:]} by {METHODS[settings.method]}: {counted(n_rows, 'row')}, "
        f"{counted(len(columns), 'column')}, {counted(settings.n_factors, 'factor')}"
    )


def overview(
    problem: Problem, draws: xr.Dataset, state: Convergence | None, warnings: Sequence[str]
) -> str:
    """Return the standardised loadings, the convergence figures and the warnings, as text."""
    shown = draws.isel({names.FEATURE: slice(_PRINTED_ROWS)})
    table = as_text(shown, names.STANDARDIZED_LOADINGS).rename_axis(index=None, columns=None)
    table = table.map(lambda cell: cell.replace("[0", "[ 0").replace(", 0", ",  0"))
    table[names.UNIQUENESS] = as_text(shown, names.UNIQUENESS)
    heading = f"Standardised loadings, rotation {problem.settings.rotation}"
    lines = [title(problem), "", f"{heading}{', with 90% intervals' if state else ''}:"]
    lines.append(table.to_string(justify="center"))
    if hidden := draws.sizes[names.FEATURE] - len(table):
        lines.append(f"… and {hidden:,} more")
    if names.FACTOR_CORRELATION in draws:
        pairs = as_text(draws, names.FACTOR_CORRELATION).rename_axis(None)
        lines += ["", "Factor correlations:", pairs.to_string()]
    figures = state or f"log-likelihood {problem.estimate.log_likelihood:,.3f}"
    lines += ["", f"{'NOT CONVERGED' if problem.failure(state) else 'Converged'}: {figures}."]
    lines += [fill(f"Warning: {each}", 96, subsequent_indent="  ") for each in warnings]
    return "\n".join(lines)
