"""From a user's data to a table with ordinal columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from loadstone.core import limits
from loadstone.core.categories import (
    Categories,
    Ordinal,
    Scale,
    as_numbers,
    declared_scales,
    ordinal_names,
)
from loadstone.core.errors import InputError
from loadstone.tables.frames import as_frame, is_dask
from loadstone.tables.table import Table


@dataclass(frozen=True)
class OrdinalColumns:
    """The columns that a user called ordinal, and the scales that their types declare."""

    names: tuple[str, ...] = ()
    declared: Mapping[str, Scale] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: object, ordinal: Ordinal, n_rows: int | None, listed: set[str] | None
    ) -> Self:
        """Check the argument against the data. A structure uses only its `listed` columns."""
        if ordinal is False:
            return cls()
        if n_rows is not None or is_dask(data):
            raise InputError(
                "An ordinal model needs the rows in memory, and not a matrix or a Dask collection."
            )
        frame = data.rows("An ordinal model") if isinstance(data, Table) else as_frame(data)
        names = [n for n in ordinal_names(ordinal, frame.columns) if listed is None or n in listed]
        if names:
            limits.check_ordinal(len(frame), len(listed or frame.columns), 1)
        return cls(tuple(names), declared_scales(frame, names))

    def as_numbers(self, data: object) -> object:
        """Return the data with a number in place of each category that is text."""
        return as_numbers(as_frame(data), self.declared) if self.declared else data

    def recorded_in(self, table: Table) -> Table:
        """Return the table with the scales of those ordinal columns that it still has."""
        names = [name for name in self.names if name in table.columns.map(str)]
        if not names:
            return table
        x = table.rows("An ordinal model").to_numpy()
        categories = Categories.of(x, list(table.columns), names, self.declared)
        return replace(table, categories=categories)
