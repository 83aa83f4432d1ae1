"""Checks of arguments where they enter. They do no statistics, so both sides may use them."""

from collections.abc import Collection
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

type Seed = int | np.random.Generator | None


def as_floats(value: ArrayLike, name: str) -> Array:
    """Return real numbers as a float array, without copying. Masked cells become NaN."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("they are complex")
        if isinstance(value, np.ma.MaskedArray):
            return np.asarray(np.ma.filled(value.astype(float), np.nan))
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only: {error}.") from error


def as_finite(value: ArrayLike, name: str) -> Array:
    """Return a read-only float copy of numbers that must all be finite."""
    array = as_floats(value, name).copy()
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    array.flags.writeable = False
    return array


def as_rows(x: ArrayLike, n_features: int | None = None) -> Array:
    """Return x as rows by features. NaN means missing; infinite cells are refused."""
    rows = as_floats(x, "x")
    if rows.ndim == 1 and rows.size == n_features:
        rows = rows[None]
    if rows.ndim != 2 or rows.shape[1] == 0 or n_features not in (None, rows.shape[1]):
        raise InputError(
            f"x must have shape (rows, {n_features or 'features'}), but has shape {rows.shape}."
        )
    for block in row_blocks(*rows.shape):
        if np.isinf(rows[block]).any():
            row, column = np.argwhere(np.isinf(rows))[0]
            raise InputError(
                f"x is infinite in row {row}, column {column} (counting from 0). "
                "Correct the cell, or make it NaN to treat it as missing."
            )
    return rows


def as_count(value: object, name: str, least: int = 1) -> int:
    """Return a whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but is {value!r}.")
    return int(value)


def as_probability(value: float, name: str) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, but is {value!r}.")
    return float(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(list(choices))}, but is {value!r}.")
