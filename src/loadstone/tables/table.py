"""A user's data as labelled numbers, checked once where it enters."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.ordinal.influence import Influence
from loadstone.analytic.ordinal.polychoric import Correlations, correlations
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import correlation_or_zero
from loadstone.analytic.sufficient.statistics import Remembered, Statistics
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories, Scale, as_numbers
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.wording import counted, listing
from loadstone.tables.frames import Blocks, as_frame, check_names, numeric

_UNGROUPED = "had no group, and so stayed out of the analysis."


class NonAnswer(NamedTuple):
    """A code that a file labels as no answer, such as "Don't know"."""

    column: str
    code: float
    label: str


@dataclass(frozen=True, eq=False)
class Table:
    """Labelled columns with their rows or, failing those, with their statistics."""

    columns: pd.Index
    frame: pd.DataFrame | None = None
    """The rows, if they are in memory."""
    reduced: Statistics | None = None
    """What stands in for the rows, if they are not."""
    blocks: Blocks | None = None
    """The Dask collection that the statistics came from, if it did."""
    has_means: bool = True
    """False for a covariance or correlation matrix."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns that stay out of the model, each with its reason."""
    notes: tuple[str, ...] = ()
    """What else a reader should know of how the table was read."""
    missing_codes: tuple[str, ...] = ()
    """The codes that meant missing in the table's file."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the file says that a column is, such as an item's question, by the column's name."""
    non_answers: tuple[NonAnswer, ...] = ()
    categories: Categories | None = None
    """The scales of any ordinal columns. In the rows, a number stands for each category."""
    grouping: Grouping | None = None

    @cached_property
    def statistics(self) -> Statistics:
        """What the likelihood needs."""
        return self.reduced or Statistics.of(self.rows("The likelihood").to_numpy())

    @property
    def has_likelihood(self) -> bool:
        """Whether the likelihood can be evaluated. A saved fit may lack the rows for that."""
        return not isinstance(self.statistics, Remembered)

    @cached_property
    def correlations(self) -> Correlations:
        """The polychoric correlations of a table with ordinal columns."""
        assert self.categories
        rows = self.rows("A polychoric correlation").dropna(how="all")
        return correlations(rows.to_numpy(), self.categories)

    @cached_property
    def influence(self) -> Influence:
        """How those would vary from sample to sample."""
        limits.check_influence(self.statistics.n_rows, len(self.columns))
        return Influence(self.correlations)

    @cached_property
    def by_group(self) -> list["Table"]:
        """A table for each group; without groups, this one alone."""
        if self.grouping is None:
            return [self]
        groups = self.rows("Grouping").groupby(self.grouping.codes)
        return [replace(self, frame=rows, grouping=None) for _, rows in groups]

    def without_ungrouped(self) -> "Table":
        """Return a file's table less the rows that have no group, with a note of how many."""
        if self.grouping is None or (kept := self.grouping.codes >= 0).all() or not kept.any():
            return self
        grouping = replace(self.grouping, codes=self.grouping.codes[kept])
        notes = (*self.notes, f"{counted(int(np.sum(~kept)), 'row')} {_UNGROUPED}")
        return replace(self, frame=self.rows("Grouping")[kept], grouping=grouping, notes=notes)

    @property
    def ungrouped(self) -> str | None:
        """That note, if there is one."""
        return next((note for note in self.notes if note.endswith(_UNGROUPED)), None)

    def groups_of(self, new: object) -> Indices | None:
        """Return the group of each new row, or else of each of the table's own, if it has any."""
        if self.grouping is None:
            return None
        return self.grouping.codes if new is None else self.grouping.codes_in(_as_rows(new))

    @property
    def rows_in_memory(self) -> pd.DataFrame:
        """The rows; of a matrix or a Dask collection, an empty frame."""
        return pd.DataFrame(columns=self.columns, dtype=float) if self.frame is None else self.frame

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """The least and the greatest value of each column, or NaN if no cell of it is in memory."""
        x = self.rows_in_memory.to_numpy()
        return np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)

    @property
    def scales(self) -> Mapping[str, Scale]:
        """The categories of each ordinal column, by its name."""
        return self.categories.as_listing() if self.categories else {}

    @property
    def length(self) -> int:
        """The number of rows, empty ones included."""
        return self.statistics.complete.count + self.statistics.n_incomplete

    @property
    def n_empty_rows(self) -> int:
        """How many of the rows in memory have no observed cell."""
        return max(len(self.rows_in_memory) - self.statistics.n_rows, 0)

    def layout(self) -> tuple[int, Mask | None]:
        """Return the length of a table like this one, and its observed cells if it lacks any."""
        if self.statistics.total is None or self.frame is None:
            return self.statistics.n_rows, None
        return len(self.frame), self.frame.notna().to_numpy()

    def share_a_row(self, columns: Indices) -> Mask:
        """Mark the pairs of these columns that some row has. With no rows to look at, mark all."""
        if self.statistics.complete.count or self.frame is None:
            return np.ones((len(columns),) * 2, dtype=bool)
        seen = self.frame.iloc[:, columns].notna().to_numpy(np.float32)
        return np.asarray(seen.T @ seen > 0)

    def rows_or_new(self, new: object, purpose: str) -> pd.DataFrame:
        """Return new rows, matched to the columns, or else the table's own. A matrix takes none."""
        return self.rows(purpose) if new is None or not self.has_means else self.matching(new)

    def left_out_by_reason(self) -> dict[str, list[str]]:
        """Group the columns that were left out, with all duplicates together."""
        groups: dict[str, list[str]] = {}
        for name, why in self.left_out.items():
            reason = "duplicates another" if why.startswith("duplicates") else why
            groups.setdefault(reason, []).append(name)
        return groups

    def rows(self, purpose: str) -> pd.DataFrame:
        """Return the rows, or explain that `purpose` cannot do without them."""
        if self.frame is not None:
            return self.frame
        source = "a Dask collection" if self.has_means else "a covariance or correlation matrix"
        raise InputError(f"{purpose} needs the rows in memory, but the data came as {source}.")

    def matching(self, new: object) -> pd.DataFrame:
        """Return new rows with this table's columns: by name if both have names."""
        frame = _as_rows(new)
        wanted = self.columns.map(str)
        given = frame.columns.map(str)
        if self._matches_by_name(frame.columns):
            if len(absent := wanted.difference(given, sort=False)):
                raise InputError(
                    f"The new rows lack the fitted column {listing(list(absent))}. Add it, with "
                    "empty cells if it was not observed."
                )
            check_names(given[given.isin(wanted)])
            if not given.equals(wanted):
                frame = frame.set_axis(given, axis=1)[wanted]
        elif len(given) != len(wanted):
            raise InputError(
                f"The new rows must have the {len(wanted)} fitted columns, not {len(given)}."
            )
        return numeric(as_numbers(frame.set_axis(self.columns, axis=1), self.scales))

    def _matches_by_name(self, given: pd.Index) -> bool:
        all_there = bool(self.columns.map(str).isin(given.map(str)).all())
        if isinstance(given, pd.RangeIndex):
            # Positions are names only in the array that was fitted, with the columns left out.
            n_others = len(self.left_out) + (self.grouping is not None)
            return all_there and n_others > 0 and len(given) == len(self.columns) + n_others
        return all_there or not isinstance(self.columns, pd.RangeIndex)

    def places_of(self, other: "Table") -> Indices:
        """Return where each of another table's columns stands in this one."""
        return self.columns.map(str).get_indexer(other.columns.map(str))

    def has_rows_of(self, other: "Table") -> bool:
        """Tell whether a table with the same columns, in any order, has the same rows."""
        ours, theirs = self._contents(slice(None)), other._contents(other.places_of(self))
        return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-9, 0, equal_nan=True)

    def _contents(self, order: Indices | slice) -> Array:
        """Return the rows or, if they are not in memory, the counts, means and covariances."""
        if self.frame is not None:
            return self.frame.to_numpy()[:, order]
        statistics = self.statistics
        # The correlations are shifted, so that one near zero is not compared digit by digit.
        shifted = 2 + correlation_or_zero(statistics.pairwise.covariance)[order]
        return np.vstack([statistics.counts, statistics.mean, statistics.variance, shifted])[
            :, order
        ]

    def without(self, reasons: Mapping[Hashable, str]) -> "Table":
        """Return the table less some columns, with a record of why each went."""
        frame = self.rows("Leaving out columns").drop(columns=list(reasons))
        left_out = {**self.left_out, **{str(name): why for name, why in reasons.items()}}
        return replace(self, columns=frame.columns, frame=numeric(frame), left_out=left_out)


def _as_rows(new: object) -> pd.DataFrame:
    return as_frame(new.to_frame().T if isinstance(new, pd.Series) else new, row_ok=True)
