"""Keep only the columns that a structure lists, before anything else looks at the others."""

from dataclasses import replace

import pandas as pd

from loadstone.core.structure import Listing, positions_listed
from loadstone.core.wording import listing
from loadstone.tables.frames import as_frame, check_names, is_dask
from loadstone.tables.intake import as_table
from loadstone.tables.matrices import with_named_rows
from loadstone.tables.table import Table

NOT_LISTED = "is not in the structure"


def listed_table(data: object, n_rows: int | None, structure: Listing | None) -> Table:
    """Read the listed columns, in the data's order, and record the others as left out."""
    # The commands give a Table, and have read no other columns into it.
    if structure is None or isinstance(data, Table):
        return as_table(data, n_rows)
    if is_dask(data) and n_rows is None:
        from loadstone.tables import dask_blocks

        columns = dask_blocks.column_labels(data)
        kept = _positions(structure, columns)
        table = dask_blocks.as_table(data, kept)
    else:
        frame = with_named_rows(as_frame(data), is_matrix=n_rows is not None)
        columns = frame.columns
        kept = _positions(structure, columns)
        table = as_table(frame.iloc[:, kept], n_rows)
    others = dict.fromkeys(map(str, columns.delete(kept)), NOT_LISTED)
    return replace(table, left_out={**table.left_out, **others})


def without_dropped(structure: Listing, table: Table) -> dict[str, list[object]]:
    """Return a structure less the columns that proved unusable."""
    gone = table.left_out
    return {factor: [c for c in each if str(c) not in gone] for factor, each in structure.items()}


def lost_markers(structure: Listing, table: Table) -> list[str]:
    """Return a sentence for each factor whose first column, which sets its sign, was unusable."""
    sentences = []
    kept = without_dropped(structure, table)
    for factor, (first, *_) in structure.items():
        if str(first) in table.left_out:
            sentences.append(
                f"Column {listing([first])} was left out, so {listing(kept[factor][:1])} "
                f"sets the sign of factor '{factor}'. If that column is reverse-keyed, the factor "
                "is the opposite of its name: flip it."
            )
    return sentences


def _positions(structure: Listing, columns: pd.Index) -> list[int]:
    listed = positions_listed(structure, list(columns))
    kept = sorted({position for members in listed.values() for position in members})
    check_names(columns[columns.isin(columns[kept])])
    return kept
