"""A fit's figures as text, and the overview that it prints as."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.core import names
from loadstone.core.names import DRAW
from loadstone.core.settings import METHODS
from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import interval, point

_PRINTED_ROWS = 40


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


def title(solution: Solution) -> str:
    """Name the model, the method and the size of the table."""
    specification = solution.settings.specification
    name = specification.title
    sizes = (
        counted(solution.table.length, "row"),
        counted(len(solution.table.columns), "column"),
        counted(specification.n_factors, "factor"),
    )
    return f"{name[0].upper()}{name[1:]} by {METHODS[solution.settings.method]}: {', '.join(sizes)}"


def overview(solution: Solution) -> str:
    """Return the standardised loadings, the convergence figures and the warnings, as text."""
    draws = solution.draws
    shown = draws.isel({names.FEATURE: slice(_PRINTED_ROWS)})
    table = as_text(shown, names.STANDARDIZED_LOADINGS).rename_axis(index=None, columns=None)
    table = table.map(lambda cell: cell.replace("[0", "[ 0").replace(", 0", ",  0"))
    table[names.UNIQUENESS] = as_text(shown, names.UNIQUENESS)
    heading = f"Standardised loadings, rotation {solution.settings.orientation.rotation}"
    if solution.settings.sampled:
        heading += ", with 90% intervals"
    lines = [title(solution), "", f"{heading}:", table.to_string(justify="center")]
    if hidden := draws.sizes[names.FEATURE] - len(table):
        lines.append(f"… and {hidden:,} more")
    if names.FACTOR_CORRELATION in draws:
        pairs = as_text(draws, names.FACTOR_CORRELATION).rename_axis(None)
        lines += ["", "Factor correlations:", pairs.to_string()]
    figures = solution.convergence or f"log-likelihood {solution.optima.best.log_likelihood:,.3f}"
    lines += ["", f"{'NOT CONVERGED' if solution.failure else 'Converged'}: {figures}."]
    lines += [fill(f"Warning: {each}", 96, subsequent_indent="  ") for each in solution.warnings]
    return "\n".join(lines)


def loadings_table(draws: xr.Dataset) -> pd.DataFrame:
    """Return the standardised loadings and their intervals, then the same in the data's units."""
    parts = []
    for name, suffix in ((names.STANDARDIZED_LOADINGS, ""), (names.LOADINGS, "_raw")):
        parts.append(point(draws, name).add_suffix(suffix))
        if DRAW in draws.dims:
            lower, upper = interval(draws, name)
            parts += [lower.add_suffix(f"{suffix}_lower"), upper.add_suffix(f"{suffix}_upper")]
    shares = {name: point(draws, name) for name in (names.COMMUNALITY, names.UNIQUENESS)}
    return pd.concat(parts, axis=1).assign(**shares)
