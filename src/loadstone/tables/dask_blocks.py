"""Tables that outgrow memory: Dask arrays and DataFrames, reduced block by block."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import batched
from operator import add
from typing import Any

import dask
import numpy as np
import pandas as pd

from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Block, Statistics, split
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError
from loadstone.tables.frames import Blocks, as_frame, checked_columns, numeric
from loadstone.tables.matrices import check_not_matrix
from loadstone.tables.table import Table

_FAN_IN = 8


def as_table(data: Blocks, kept: list[int] | None = None) -> Table:
    """Summarise a Dask collection in one pass: all of it, or the columns at some positions.

    Rows with missing cells are read again when they are needed.
    """
    data = whole = _whole_rows(data)
    columns = column_labels(data)
    if kept is not None:
        data = data.iloc[:, kept] if _is_frame(data) else data[:, kept]
        columns = columns[: len(kept)] if kept[-1] < len(kept) else columns[kept]
    columns = checked_columns(columns)
    parts = [dask.delayed(_values)(part, columns) for part in np.ravel(data.to_delayed())]
    complete, n_rows = dask.compute(
        _sum([dask.delayed(_complete_moments)(part) for part in parts]),
        _sum([dask.delayed(len)(part) for part in parts]),
    )
    if n_rows == len(column_labels(whole)):
        check_not_matrix(as_frame(whole).select_dtypes("number").astype(float))

    total = partial(_total, parts) if complete.count < n_rows else None
    return Table(columns, reduced=Statistics(complete, total), blocks=data)


def column_labels(data: Blocks) -> pd.Index:
    """Return a DataFrame's columns, or number those of an array."""
    return pd.Index(data.columns) if _is_frame(data) else pd.RangeIndex(data.shape[-1])


def map_rows(function: Callable[[pd.DataFrame], Any], data: Blocks, table: Table) -> Any:
    """Apply a function to each block of rows, lazily. A Dask array gives a Dask DataFrame too."""
    import dask.dataframe

    data = _whole_rows(data)
    if not _is_frame(data):
        is_as_fitted = data.shape[1] == len(table.columns)
        data = dask.dataframe.from_dask_array(data, list(table.columns) if is_as_fitted else None)
    table = replace(table, frame=None, reduced=None, blocks=None)  # Its labels go to the workers.

    # As a task of its own, the function and its draws reach each worker once, not once a block.
    shared = dask.delayed(function, traverse=False)
    meta = _apply_to_rows(data._meta, function, table)
    return data.map_partitions(_apply_to_rows, shared, table, meta=meta)


def _apply_to_rows(
    block: pd.DataFrame, function: Callable[[pd.DataFrame], Any], table: Table
) -> Any:
    return function(table.matching(block))


def _is_frame(data: Blocks) -> bool:
    return hasattr(data, "columns")


def _whole_rows(data: Blocks) -> Blocks:
    if getattr(data, "ndim", None) != 2:
        raise InputError("A Dask collection must be a DataFrame, or an array of rows by columns.")
    return data if _is_frame(data) else data.rechunk({1: -1})


def _values(block: pd.DataFrame | Array, columns: pd.Index) -> Array:
    return np.asarray(numeric(pd.DataFrame(block, copy=False).set_axis(columns, axis=1)))


def _complete_moments(x: Array) -> Moments:
    return split(x)[0]


def _total(parts: list[Any], function: Callable[[Block], Any]) -> Any:
    return _sum([dask.delayed(partial(_apply, function))(part) for part in parts]).compute()


def _apply(function: Callable[[Block], Any], x: Array) -> Any:
    incomplete = x[np.isnan(x).any(axis=1)]
    pieces = [incomplete[rows] for rows in row_blocks(*incomplete.shape)] or [incomplete]
    return reduce(add, (function(Block(piece)) for piece in pieces))


def _sum(terms: list[Any]) -> Any:
    """Add in a fixed tree, so that the result does not depend on which worker finishes first."""
    while len(terms) > 1:
        terms = [dask.delayed(reduce)(add, list(group)) for group in batched(terms, _FAN_IN)]
    return terms[0]
