"""A fit's parameters as lavaan lists them: a row for each, with its uncertainty."""

from functools import partial

import numpy as np
import pandas as pd

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.structural import cells
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.structural.scaling import markers
from loadstone.core.structural.syntax import MEAN
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.inference.solution import Solution
from loadstone.inference.structures.modifications import named_cells

DEFINES = ":="
CUTS = "|"


def parameter_table(solution: Solution, probability: float) -> pd.DataFrame:
    """Return a row for each cell of the model's table, defined parameter and threshold."""
    table = solution.structure.parameter_table(solution.draws, solution.settings.naming)
    estimate, se, lower, upper = solution.result.measure(partial(as_written, table), probability)
    fixed = np.flatnonzero(table.places.unknown == FIXED)
    at_bound = np.flatnonzero(se[: len(table.cells)] == 0)
    se[at_bound] = lower[at_bound] = upper[at_bound] = np.nan
    estimate[fixed] = lower[fixed] = upper[fixed] = table.places.value[fixed]
    se[fixed] = 0
    defined = pd.DataFrame(
        [(each.name, DEFINES, each.text, "", each.name) for each in table.definitions],
        columns=["lhs", "op", "rhs", "group", "label"],
        dtype=str,
    )
    found = named_cells(table, table.cells).assign(label=_labels(table))
    found = pd.concat([found, defined], ignore_index=True).assign(
        estimate=estimate,
        se=se,
        lower=lower,
        upper=upper,
        standardized=in_sds(table, solution.stacked).mean(axis=0),
    )
    if categories := solution.table.categories:
        found = pd.concat([found, _thresholds(solution, categories, probability)])
    return found[(found["op"] != MEAN) | solution.table.has_means].reset_index(drop=True)


def as_written(table: ParameterTable, draws: ModelDraws) -> Array:
    """Return each cell and each defined parameter, on the scale that the table sets."""
    values, _ = draws.cells(table)
    with np.errstate(divide="ignore", invalid="ignore"):  # A first loading may be zero.
        values = cells.rescaled(values, markers(table))
    return np.hstack([values, cells.defined(table, values)])


def in_sds(table: ParameterTable, draws: ModelDraws) -> Array:
    """Return the same for variables of unit variance."""
    values, variances = draws.cells(table)
    residuals = cells.residual_variances(table, values)
    values = cells.standardized(table.places, values, variances, residuals)
    return np.hstack([values, cells.defined(table, values)])


def _thresholds(solution: Solution, categories: Categories, probability: float) -> pd.DataFrame:
    """Return a row for each threshold. It follows any mean that covariates give its response."""
    column, rank = np.nonzero(categories.has_threshold)

    def cuts(draws: ModelDraws) -> Array:
        assert isinstance(draws, OrdinalDraws)
        return np.asarray(draws.thresholds + draws.intercept[:, column])

    estimate, se, lower, upper = solution.result.measure(cuts, probability)
    names = {
        "lhs": solution.table.columns[column].map(str),
        "op": CUTS,
        "rhs": [f"t{k + 1}" for k in rank],
    }
    found = pd.DataFrame(names | {"group": "", "label": ""}, dtype=str)
    return found.assign(estimate=estimate, se=se, lower=lower, upper=upper, standardized=estimate)


def _labels(table: ParameterTable) -> list[str]:
    """Return the text's labels. Cells that `equal` ties get the number of their first row."""
    unknowns = table.places.unknown
    is_shared = (unknowns != FIXED) & (np.bincount(unknowns + 1)[unknowns + 1] > 1)
    return [
        cell.label or (f".p{table.firsts[cell.unknown] + 1}." if shared else "")
        for cell, shared in zip(table.cells, is_shared, strict=True)
    ]
