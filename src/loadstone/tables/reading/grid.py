"""A file's cells, before any text is taken for a number."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd

from loadstone.tables.table import NonAnswer


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells, each trimmed text or a number that the file stored as one, and what it says of them.

    The rows are indexed by position. So are the columns, until they are named.
    """

    cells: pd.DataFrame
    named: bool = False
    """Whether the format itself names the columns, so that no row is a header."""
    separator: str | None = None
    notes: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    """What the file says that each code of a column stands for."""
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """The columns that the file shows to be no measurements, each with its reason."""
    missing_codes: tuple[str, ...] = ()
    """The codes that the file declares missing. They are already applied."""
    non_answers: tuple[NonAnswer, ...] = ()
    id_column: str | None = None
    """The column that the format labels its rows by."""

    def from_row(self, position: int) -> Self:
        """Return the grid without the rows above this one."""
        return replace(self, cells=self.cells.iloc[position:].reset_index(drop=True))

    def noting(self, *notes: str) -> Self:
        """Return the grid with more notes."""
        return replace(self, notes=(*self.notes, *notes))


def typed_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep a frame's columns of numbers, and write every other column as text."""
    columns = [_typed(column) for _, column in frame.reset_index(drop=True).items()]
    names = [str(name).strip() for name in frame.columns]
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)


def written(cells: pd.Series) -> pd.Series:
    """Return those of a column's cells that hold text."""
    if cells.dtype.kind in "fiu":
        return cells.iloc[:0].astype(str)
    if cells.dtype == object:
        return cells[cells.map(type).isin([str])].astype(str)
    return cells


def _typed(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iu" and not column.hasnans:
        return pd.Series(column.to_numpy())
    if column.dtype.kind in "fiu":
        return column.astype(float)
    if column.dtype.kind in "OS" and column.dtype != "str":
        column = column.astype(object).map(str, na_action="ignore")  # Bytes need not be UTF-8.
    return column.astype(str).fillna("").str.strip()
