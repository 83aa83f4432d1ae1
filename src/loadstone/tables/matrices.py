"""Covariance and correlation matrices as papers print them: whole, or as one triangle."""

import numpy as np
import pandas as pd

from loadstone.analytic.multivariate import as_covariance
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

_NAME = "With n_rows given, the matrix"


def covariance_of(frame: pd.DataFrame) -> Array:
    """Return the whole matrix that a table of numbers holds, checked."""
    names = list(frame.columns)
    named = _named_square(frame)
    values = (named if len(named) == len(names) else frame).to_numpy()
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


def with_named_rows(frame: pd.DataFrame, is_matrix: bool = False) -> pd.DataFrame:
    """Name a matrix's rows after its columns, so that a dropped column takes its row with it.

    Any other table is returned as it is. With `is_matrix`, every square table counts as a matrix.
    """
    numbers = frame.select_dtypes("number")
    names = numbers.columns.map(str)
    if len(frame) != len(names) or set(names) <= set(frame.index):
        return frame
    is_matrix = is_matrix or _resembles_matrix(numbers.to_numpy(float, na_value=np.nan))
    return frame.set_axis(names) if is_matrix else frame


def check_not_matrix(frame: pd.DataFrame) -> None:
    """Refuse a table of rows that is rather a matrix: as a whole, or where its labels meet."""
    square = _named_square(frame).to_numpy()
    # Where rows and columns are both numbered, a few ratings can be symmetric by chance.
    are_ratings = np.isin(np.nan_to_num(square), range(-10, 11)).all()
    if _resembles_matrix(frame.to_numpy()) or (_resembles_matrix(square) and not are_ratings):
        raise InputError(
            "The table is square, and symmetric or triangular, like a covariance or correlation "
            "matrix. If it is one, give the number of rows behind it as n_rows."
        )


def _resembles_matrix(values: Array) -> bool:
    """Tell whether a table is rather a matrix than rows, even one with a mistyped cell."""
    n, p = values.shape
    if n != p or p < 3:
        return False
    mirrored = np.isclose(values, values.T, atol=0)
    if mirrored.all() or _is_triangle(values):
        return True
    fractions = np.abs(values) % 1 > 0
    return bool(np.isclose(np.median(np.diag(values)), 1) and (mirrored & fractions).mean() > 0.25)


def _named_square(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that each have a row of their name, with those rows in the same order."""
    labels = frame.index[: limits.COLUMNS]
    repeats = labels.duplicated(keep=False)
    row_of = {label: i for i, label in enumerate(labels) if not repeats[i]}
    named = [name for name in frame.columns if str(name) in row_of]
    return frame.iloc[[row_of[str(name)] for name in named]].loc[:, named]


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
