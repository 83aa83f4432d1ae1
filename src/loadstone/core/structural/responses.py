"""A table of parameters whose ordinal columns stand for their normal responses.

As in lavaan's delta parameterisation, such a response has the variance 1 and the intercept 0.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from loadstone.core.errors import InputError
from loadstone.core.structural.syntax import MEAN
from loadstone.core.structural.table import FIXED, Cell, ParameterTable
from loadstone.core.wording import listing


def of_responses(table: ParameterTable, ordinal: Collection[str]) -> ParameterTable:
    """Fix the ordinal columns' intercepts, and make the covariates normal columns like any other.

    Least squares fits the correlations of all columns, and so cannot be conditional on some.
    """
    if table.has_mean_structure and len(table.groups) == 1:
        raise InputError(
            "With ordinal columns, the thresholds and the means are all free, so the structure can "
            "have no '~ 1'. Remove it, or fit the columns as continuous."
        )
    if given := [name for name in table.covariates if name in ordinal]:
        raise InputError(
            f"The covariate {listing(given)} cannot be ordinal. To use its numbers, list only the "
            "other columns in ordinal."
        )
    cells = []
    for i, cell in enumerate(table.cells):
        if cell.lhs in table.covariates:
            cells.append(cell._replace(unknown=len(table.cells) + i))
        elif cell.op == MEAN and cell.lhs in ordinal:
            cells.append(cell._replace(unknown=FIXED, value=0.0))
        else:
            cells.append(cell)
    return with_cells(replace(table, covariates=()), cells)


def with_cells(table: ParameterTable, cells: Iterable[Cell]) -> ParameterTable:
    """Return a table with these cells in place of its own, and their unknowns numbered afresh."""
    numbers = {FIXED: FIXED}
    renumbered = (
        c._replace(unknown=numbers.setdefault(c.unknown, len(numbers) - 1)) for c in cells
    )
    return replace(table, cells=tuple(renumbered))
