"""Checks of arguments where they enter. They do no statistics, so both sides may use them.

Labelled tables are matched by name, so that the order of their rows or columns never matters.
"""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

type Seed = int | np.random.Generator | None
type Labels = tuple[Any, ...] | None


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


def row_labels(table: Any) -> Labels:
    """Return the index of a pandas object, or the labels along an xarray's first dimension."""
    return _labels(table, 0)


def column_labels(table: Any) -> Labels:
    """Return the labels along the last axis; so a Series is one row."""
    return _labels(table, -1)


def positions(
    given: Iterable[Any] | None, wanted: Iterable[Any] | None, what: str
) -> list[int] | None:
    """Return where each wanted label stands among those given, or None to go by position.

    Position decides if a side has no labels, if the sides share none, or if one merely counts.
    """
    if given is None or wanted is None:
        return None
    have = list(map(_text, given))
    want = list(map(_text, wanted))
    place = {label: i for i, label in enumerate(have)}
    absent = [label for label in want if label not in place]
    if have == want or len(absent) == len(want):
        return None
    if absent and (_counts(have) or _counts(want)):
        return None
    if absent:
        raise InputError(f"{what} are matched by name, but {listing(absent)} is absent.")
    if len(place) < len(have) or len(set(want)) < len(want):
        raise InputError(f"{what} are matched by name, but their labels repeat, in another order.")
    return [place[label] for label in want]


def with_columns(table: Any, wanted: Iterable[Any] | None) -> Any:
    """Return a table with the wanted columns, in their order."""
    return _taken(table, positions(column_labels(table), wanted, "The columns"), -1)


def with_rows(table: Any, wanted: Iterable[Any] | None, what: str = "The rows") -> Any:
    """Return a table with the wanted rows, in their order."""
    return _taken(table, positions(row_labels(table), wanted, what), 0)


def _labels(table: Any, axis: int) -> Labels:
    if hasattr(table, "iloc"):
        return tuple(table.axes[axis])
    if hasattr(table, "indexes") and table.dims and table.dims[axis] in table.indexes:
        return tuple(table.indexes[table.dims[axis]])
    return None


def _taken(table: Any, order: list[int] | None, axis: int) -> Any:
    if order is None:
        return table
    if hasattr(table, "iloc"):
        return table.take(order, axis=axis % table.ndim)
    return table.isel({table.dims[axis]: order})


def _text(label: Any) -> str:
    """Write a label, so that NumPy's and pandas's forms of one time agree."""
    if isinstance(label, np.datetime64):
        return str(label.astype("datetime64[us]").item())
    return str(label)


def _counts(labels: Sequence[str]) -> bool:
    return labels == list(map(str, range(len(labels))))
