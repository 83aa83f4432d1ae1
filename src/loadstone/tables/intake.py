"""From the data that a user passes to a table."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arguments import as_count
from loadstone.core.errors import InputError
from loadstone.tables.frames import as_frame, checked_columns, is_dask, numeric
from loadstone.tables.matrices import covariance_of, resembles_matrix
from loadstone.tables.provenance import with_provenance
from loadstone.tables.table import Table


def as_table(data: Any, n_rows: int | None = None) -> Table:
    """Read an array, a DataFrame, a Dask collection, or a covariance matrix of `n_rows` rows."""
    if isinstance(data, Table):
        return data
    if is_dask(data) and n_rows is None:
        from loadstone.tables import dask_blocks

        return dask_blocks.as_table(data)
    given = as_frame(data)
    frame = given.set_axis(checked_columns(given.columns), axis=1)
    frame = numeric(frame, copy=not isinstance(data, pd.DataFrame))
    table = _of_rows(frame) if n_rows is None else _of_matrix(frame, n_rows)
    return with_provenance(table, given)


def _of_rows(frame: pd.DataFrame) -> Table:
    if resembles_matrix(frame.to_numpy()):
        raise InputError(
            "The table is square, and symmetric or triangular, like a covariance or correlation "
            "matrix. If it is one, give the number of rows behind it as n_rows."
        )
    return Table(frame.columns, frame)


def _of_matrix(frame: pd.DataFrame, n_rows: int) -> Table:
    covariance = covariance_of(frame)
    p = len(covariance)
    n = as_count(n_rows, "n_rows", least=p + 1)
    moments = Moments(n, np.zeros(p), root_of(n * covariance))
    return Table(frame.columns, reduced=Statistics(moments), has_means=False)
