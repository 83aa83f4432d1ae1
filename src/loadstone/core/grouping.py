"""The groups into which one column divides the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group."""

    name: str
    """The name of the column."""
    labels: tuple[str, ...]
    """In the column's own order, or else as they first appear. The first is the reference."""
    codes: NDArray[np.intp]
    """The position of each row's group among the labels. In a file's table, −1 if it has none."""
    is_ordered: bool = False
    """Whether a file gave the groups their order, by codes with labels."""

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str) -> Self:
        """Read the column of that name."""
        groups = _as_text(frame, name)
        labels = groups.categories
        limits.check_groups(len(labels))
        if len(labels) < 2:
            raise InputError(f"Column '{name}' has only one value, and so makes no groups.")
        return cls(name, tuple(labels), groups.codes.astype(np.intp))

    def codes_in(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        """Return the group of each new row."""
        given = np.asarray(_as_text(frame, self.name))
        codes = pd.Index(self.labels).get_indexer(pd.Index(given))
        if (codes < 0).any():
            raise InputError(
                f"Column '{self.name}' holds '{given[codes.argmin()]}', but the fitted groups are "
                f"{listing(self.labels)}."
            )
        return codes


def _as_text(frame: pd.DataFrame, name: str) -> "pd.Categorical[str]":
    """Return a column's cells as labels, in the order of the groups."""
    matches = np.flatnonzero(frame.columns.map(str) == name)
    if len(matches) != 1:
        raise InputError(
            f"The groups need one column named '{name}', but the columns are "
            f"{listing(list(frame.columns), 30)}."
        )
    column = frame.iloc[:, matches[0]]
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
    codes, values = pd.factorize(column, sort=is_ordered)
    blanks = [i for i, value in enumerate(values) if not str(value).strip()]
    if (empty := np.flatnonzero(np.isin(codes, [-1, *blanks]))).size:
        raise InputError(
            f"Column '{name}' gives no group to {counted(len(empty), 'row')}, the first of which "
            f"has the label {listing([frame.index[empty[0]]])}. Fill it in, or remove those rows, "
            f"as data.dropna(subset={name!r}) does."
        )
    labels = np.array(list(map(as_label, values)), dtype=object)
    return pd.Categorical(labels[codes], pd.unique(labels))


def as_label(value: object) -> str:
    """Write a group's value as text, in which the numbers 1 and 1.0 are alike."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
