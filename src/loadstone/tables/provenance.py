"""How a table was read, carried in a DataFrame's attrs from the reader to the fit."""

from dataclasses import replace

import pandas as pd

from loadstone.tables.table import NonAnswer, Table

_KEY = "loadstone"


def annotated_frame(table: Table) -> pd.DataFrame:
    """Return a table's rows, with its record in plain types that pandas can copy and save."""
    frame = table.rows("Reading").copy(deep=False)
    frame.attrs[_KEY] = {
        "labels": dict(table.labels),
        "left_out": dict(table.left_out),
        "notes": list(table.notes),
        "missing_codes": list(table.missing_codes),
        "non_answers": list(map(list, table.non_answers)),
    }
    return frame


def with_provenance(table: Table, frame: pd.DataFrame) -> Table:
    """Give a table the record of the frame that it came from, whose columns may have changed."""
    if _KEY not in frame.attrs:
        return table
    record = frame.attrs[_KEY]
    return replace(
        table,
        labels={name: text for name, text in record["labels"].items() if name in table.columns},
        left_out={
            name: why for name, why in record["left_out"].items() if name not in table.columns
        },
        notes=tuple(record["notes"]),
        missing_codes=tuple(record["missing_codes"]),
        non_answers=tuple(NonAnswer(*each) for each in record["non_answers"]),
    )
