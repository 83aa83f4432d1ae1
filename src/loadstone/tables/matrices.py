"""Covariance and correlation matrices as papers print them: whole, or as one triangle."""

import numpy as np
import pandas as pd

from loadstone.analytic.multivariate import as_covariance
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

_NAME = "With n_rows given, the matrix"


def covariance_of(frame: pd.DataFrame) -> Array:
    """Return the whole matrix that a table of numbers holds, checked."""
    names = list(frame.columns)
    values = _rows_of_the_columns(frame).to_numpy()
    if len(values) != len(names):
        raise InputError(
            f"{_NAME} must be square, but has shape {values.shape}. If the table holds the rows "
            "themselves, do not give their number."
        )
    matrix = _mirrored(values) if _is_triangle(values) else values
    if np.isnan(matrix).any():
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise InputError(
            f"{_NAME} must fill a triangle, but the cell ({listing([names[row], names[column]])}) "
            "is empty."
        )
    return as_covariance(matrix, _NAME, len(names), names)


def resembles_matrix(values: Array) -> bool:
    """Tell whether a table is rather a matrix than rows, even one with a mistyped cell."""
    n, p = values.shape
    if n != p or p < 3:
        return False
    mirrored = np.isclose(values, values.T, atol=0)
    if mirrored.all() or _is_triangle(values):
        return True
    fractions = np.abs(values) % 1 > 0
    return bool(np.isclose(np.median(np.diag(values)), 1) and (mirrored & fractions).mean() > 0.25)


def _rows_of_the_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Match rows to columns by name, so that a column that was left out takes its row with it."""
    named = frame.columns.inferred_type == "string" and frame.index.is_unique
    if named and frame.columns.isin(frame.index).all():
        return frame.loc[frame.columns]
    return frame


def _is_triangle(values: Array) -> bool:
    """Tell whether just one side of the diagonal is blank: empty, or zero as np.tril leaves it."""
    filled = np.nan_to_num(values) != 0
    return bool(np.triu(filled, 1).any() != np.tril(filled, -1).any())


def _mirrored(triangle: Array) -> Array:
    is_upper = np.triu(np.nan_to_num(triangle), 1).any()
    lower = np.tril(triangle.T if is_upper else triangle)
    matrix = lower + np.tril(lower, -1).T
    # A table of correlations often leaves its ones out.
    if np.isnan(np.diag(matrix)).all() and np.nanmax(np.abs(matrix)) <= 1:
        np.fill_diagonal(matrix, 1)
    return matrix
