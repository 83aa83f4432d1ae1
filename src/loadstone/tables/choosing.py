"""Keep only the columns that a structure lists, before anything else looks at the others."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from loadstone.core.structure import Listing, positions_listed
from loadstone.core.wording import listing
from loadstone.tables.frames import as_frame, check_names, is_dask
from loadstone.tables.intake import as_table
from loadstone.tables.table import Table

NOT_LISTED = "is not in the structure"


def listed_table(data: Any, n_rows: int | None, structure: Listing) -> Table:
    """Read the listed columns, in the data's order, and record the others as left out."""
    if isinstance(data, Table):  # The commands have read no other columns.
        return data
    data = data if is_dask(data) else as_frame(data)
    columns = getattr(data, "columns", pd.RangeIndex(data.shape[-1]))
    listed = positions_listed(structure, list(columns))
    kept = sorted({position for members in listed.values() for position in members})
    check_names(columns[columns.isin(columns[kept])])
    if is_dask(data) and not hasattr(data, "columns"):
        table = replace(as_table(data[:, kept], n_rows), columns=_labels(kept))
    elif n_rows is not None and data.shape[0] == data.shape[1] and not _rows_are_named(data):
        table = as_table(data.iloc[kept, kept], n_rows)
    else:
        table = as_table(data.iloc[:, kept], n_rows)
    others = dict.fromkeys(map(str, columns.delete(kept)), NOT_LISTED)
    return replace(table, left_out={**table.left_out, **others})


def without_dropped(structure: Listing, table: Table) -> dict[str, list[Any]]:
    """Return a structure less the columns that proved unusable."""
    return {factor: _kept(members, table) for factor, members in structure.items()}


def lost_markers(structure: Listing, table: Table) -> list[str]:
    """Return a sentence for each factor whose first column, which sets its sign, was unusable."""
    sentences = []
    for factor, (first, *others) in structure.items():
        if str(first) in table.left_out:
            sentences.append(
                f"Column {listing([first])} was left out, so {listing(_kept(others, table)[:1])} "
                f"sets the sign of factor '{factor}'. If that column is reverse-keyed, the factor "
                "is the opposite of its name: flip it."
            )
    return sentences


def _kept(members: Iterable[Any], table: Table) -> list[Any]:
    return [name for name in members if str(name) not in table.left_out]


def _labels(positions: list[int]) -> pd.Index:
    return pd.RangeIndex(len(positions)) if positions[-1] < len(positions) else pd.Index(positions)


def _rows_are_named(matrix: pd.DataFrame) -> bool:
    return bool(
        matrix.columns.inferred_type == "string" and matrix.columns.isin(matrix.index).all()
    )
