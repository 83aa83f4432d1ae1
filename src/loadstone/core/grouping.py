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
    """In the order in which they first appear, as in lavaan. The first group is the reference."""
    codes: NDArray[np.intp]
    """The position of each row's group among the labels. In a file's table, −1 if it has none."""

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str) -> Self:
        """Read the column of that name."""
        codes, labels = pd.factorize(_as_text(frame, name))
        limits.check_groups(len(labels))
        if len(labels) < 2:
            raise InputError(f"Column '{name}' has only one value, and so makes no groups.")
        return cls(name, tuple(labels), codes)

    def codes_in(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        """Return the group of each new row."""
        given = _as_text(frame, self.name)
        codes = pd.Index(self.labels).get_indexer(pd.Index(given))
        if (codes < 0).any():
            raise InputError(
                f"Column '{self.name}' holds '{given[codes.argmin()]}', but the fitted groups are "
                f"{listing(self.labels)}."
            )
        return codes


def _as_text(frame: pd.DataFrame, name: str) -> NDArray[np.object_]:
    """Return a column's cells as labels."""
    matches = np.flatnonzero(frame.columns.map(str) == name)
    if len(matches) != 1:
        raise InputError(
            f"The groups need one column named '{name}', but the columns are "
            f"{listing(list(frame.columns), 30)}."
        )
    codes, values = pd.factorize(frame.iloc[:, matches[0]])
    blanks = [i for i, value in enumerate(values) if not str(value).strip()]
    if (empty := np.flatnonzero(np.isin(codes, [-1, *blanks]))).size:
        raise InputError(
            f"Column '{name}' gives no group to {counted(len(empty), 'row')}, the first of which "
            f"is {listing([frame.index[empty[0]]])}. Fill it in, or remove those rows."
        )
    return np.asarray(np.array(list(map(as_label, values)), dtype=object)[codes])


def as_label(value: object) -> str:
    """Write a group's value as text, in which the numbers 1 and 1.0 are alike."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
