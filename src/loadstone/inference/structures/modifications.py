"""Modification indices in lavaan's form: a row for each parameter that could be freed."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from loadstone.analytic.structural.cells import (
    cells_at,
    matrices_at,
    residual_variances,
    standardized,
)
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.modifications import ScoreTests, candidates
from loadstone.core.arrays import Array
from loadstone.core.structural.table import Cell, ParameterTable
from loadstone.core.threads import single_threaded

_COLUMNS = ["modification_index", "expected_change", "expected_standardized"]


def named_cells(table: ParameterTable, cells: Sequence[Cell]) -> pd.DataFrame:
    """Return the columns lhs, op, rhs and group, which name some cells."""
    rows = [(cell.lhs, cell.op, cell.rhs, table.groups[cell.group]) for cell in cells]
    return pd.DataFrame(rows, columns=["lhs", "op", "rhs", "group"], dtype=str)


def modification_table(likelihood: Likelihood, point: Array) -> pd.DataFrame:
    """Test each fixed or absent parameter, and leave out those that would not be identified."""
    table = likelihood.table
    cells = candidates(table)
    if not cells:
        return no_modifications(table, "Every parameter that could be freed is free.")
    with single_threaded():
        tests, changes = ScoreTests(likelihood, point).singly(cells)
    (in_sds,) = standardized(
        replace(table, cells=tuple(cells)).places,
        changes[None],
        matrices_at(table, point[None]).variances,
        residual_variances(table, cells_at(table, point[None])),
    )
    found = named_cells(table, cells).assign(
        **dict(zip(_COLUMNS, (tests, changes, in_sds), strict=True))
    )
    found = found.dropna(subset="modification_index")
    return found.sort_values("modification_index", ascending=False, ignore_index=True)


def no_modifications(table: ParameterTable, why: str) -> pd.DataFrame:
    """Return such a table with no rows, and the reason."""
    found = named_cells(table, []).assign(**dict.fromkeys(_COLUMNS, 0.0))
    found.attrs["unavailable"] = why
    return found
