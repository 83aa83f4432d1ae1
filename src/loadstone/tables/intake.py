"""From the data that a user passes to a table.

The record of how a file was read travels from the reader to the fit in its DataFrame's attrs.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arguments import as_count
from loadstone.tables.frames import as_frame, checked_columns, is_dask, numeric
from loadstone.tables.matrices import check_not_matrix, covariance_of
from loadstone.tables.table import NonAnswer, Table

_RECORD = "loadstone"


def as_table(data: object, n_rows: int | None = None) -> Table:
    """Read an array, a DataFrame, a Dask collection, or a covariance matrix of `n_rows` rows."""
    if isinstance(data, Table):
        return data
    if is_dask(data) and n_rows is None:
        from loadstone.tables import dask_blocks

        return dask_blocks.as_table(data)
    given = as_frame(data)
    frame = given.set_axis(checked_columns(given.columns), axis=1)
    frame = numeric(frame, copy=not isinstance(data, pd.DataFrame))
    if n_rows is not None:
        return _with_record(_of_matrix(frame, n_rows), given)
    check_not_matrix(frame)
    return _with_record(Table(frame.columns, frame), given)


def annotated_frame(table: Table) -> pd.DataFrame:
    """Return a table's rows, with its record in plain types that pandas can copy and save."""
    frame = table.rows("Reading").copy(deep=False)
    frame.attrs[_RECORD] = {
        "labels": dict(table.labels),
        "left_out": dict(table.left_out),
        "notes": list(table.notes),
        "missing_codes": list(table.missing_codes),
        "non_answers": list(map(list, table.non_answers)),
    }
    return frame


def _with_record(table: Table, frame: pd.DataFrame) -> Table:
    """Give a table the record of the frame that it came from, whose columns may have changed."""
    if _RECORD not in frame.attrs:
        return table
    record = frame.attrs[_RECORD]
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


def _of_matrix(frame: pd.DataFrame, n_rows: int) -> Table:
    covariance = covariance_of(frame)
    p = len(covariance)
    n = as_count(n_rows, "n_rows", least=p + 1)
    moments = Moments(n, np.zeros(p), root_of(n * covariance))
    return Table(frame.columns, reduced=Statistics(moments), has_means=False)
