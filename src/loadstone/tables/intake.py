"""From the data that a user passes to a table."""

from typing import Any

import numpy as np
import pandas as pd

from loadstone.analytic.gaussian import as_covariance
from loadstone.analytic.moments import Moments, root_of
from loadstone.analytic.statistics import Statistics
from loadstone.core.arguments import as_count
from loadstone.core.errors import InputError
from loadstone.tables.frames import as_frame, column_labels, is_dask, numeric
from loadstone.tables.table import Table


def as_table(data: Any, n_rows: int | None = None) -> Table:
    """Read an array, a DataFrame, a Dask collection, or a covariance matrix of `n_rows` rows."""
    if isinstance(data, Table):
        return data
    if is_dask(data) and n_rows is None:
        from loadstone.tables import blocks

        return blocks.as_table(data)
    frame = as_frame(data)
    columns = column_labels(frame.columns)
    frame = numeric(frame.set_axis(columns, axis=1), copy=not isinstance(data, pd.DataFrame))
    values = frame.to_numpy()
    if n_rows is not None:
        covariance = as_covariance(values, "With n_rows given, the matrix", len(columns))
        n = as_count(n_rows, "n_rows", least=len(columns) + 1)
        moments = Moments(n, np.zeros(len(columns)), root_of(n * covariance))
        return Table(columns, reduced=Statistics(moments), has_means=False)
    if len(values) == len(columns) > 2 and np.allclose(values, values.T, atol=0):
        raise InputError(
            "The table is square and symmetric, like a covariance or correlation matrix. If it is "
            "one, give the number of rows behind it as n_rows."
        )
    return Table(columns, frame)
