"""Match two sets of labels by name, so that the order of rows or columns never matters."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loadstone.core.errors import InputError
from loadstone.core.wording import listing

type Labels = tuple[Any, ...] | None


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


def with_columns(table: Any, wanted: Iterable[Any] | None, what: str = "The columns") -> Any:
    """Return a table with the wanted columns, in their order."""
    return _taken(table, positions(column_labels(table), wanted, what), -1)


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
