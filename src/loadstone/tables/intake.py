"""From the data that a user passes to a table, with any ordinal columns and any structure.

The record of how a file was read travels from the reader to the fit in its DataFrame's attrs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arguments import as_count
from loadstone.core.categories import (
    Categories,
    Ordinal,
    Scale,
    as_numbers,
    declared_scales,
    ordinal_names,
)
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.specifying import positions_named
from loadstone.core.structural.defaults import written_in
from loadstone.core.structural.syntax import SLOPE
from loadstone.core.structural.table import Request
from loadstone.core.structure import Listing
from loadstone.core.wording import listing
from loadstone.tables.frames import as_frame, check_names, checked_columns, is_dask, numeric
from loadstone.tables.matrices import check_not_matrix, covariance_of, with_named_rows
from loadstone.tables.table import NonAnswer, Table

NOT_LISTED = "is not in the structure"

_RECORD = "loadstone"


def as_table(data: object, n_rows: int | None = None) -> Table:
    """Read an array, a DataFrame, a Dask collection, or a covariance matrix of `n_rows` rows."""
    if isinstance(data, Table):
        return data
    if is_dask(data) and n_rows is None:
        from loadstone.tables import dask_blocks

        return dask_blocks.as_table(data)
    given = as_frame(data)
    frame = given.set_axis(checked_columns(given.columns), axis=1)
    frame = numeric(frame, copy=not isinstance(data, pd.DataFrame))
    if n_rows is not None:
        return _with_record(_of_matrix(frame, n_rows), given)
    check_not_matrix(frame)
    return _with_record(Table(frame.columns, frame), given)


def annotated_frame(table: Table) -> pd.DataFrame:
    """Return a table's rows and groups, with its record in types that pandas can copy and save."""
    frame = table.rows("Reading").copy(deep=False)
    if grouping := table.grouping:
        labels = np.array([*grouping.labels, None])[grouping.codes]
        in_order = pd.CategoricalDtype(list(dict.fromkeys(grouping.labels)), ordered=True)
        frame[grouping.name] = pd.array(labels, dtype=in_order if grouping.is_ordered else "str")
    frame.attrs[_RECORD] = {
        "labels": dict(table.labels),
        "left_out": dict(table.left_out),
        "notes": list(table.notes),
        "missing_codes": list(table.missing_codes),
        "non_answers": list(map(list, table.non_answers)),
    }
    return frame


def _with_record(table: Table, frame: pd.DataFrame) -> Table:
    """Give a table the record of the frame that it came from, whose columns may have changed."""
    if _RECORD not in frame.attrs:
        return table
    record = frame.attrs[_RECORD]
    return replace(
        table,
        labels={name: text for name, text in record["labels"].items() if name in table.columns},
        left_out={
            name: why for name, why in record["left_out"].items() if name not in table.columns
        },
        notes=tuple(record["notes"]),
        missing_codes=tuple(record["missing_codes"]),
        non_answers=tuple(NonAnswer(*each) for each in record["non_answers"]),
    )


def _of_matrix(frame: pd.DataFrame, n_rows: int) -> Table:
    covariance = covariance_of(frame)
    p = len(covariance)
    n = as_count(n_rows, "n_rows", least=p + 1)
    moments = Moments(n, np.zeros(p), root_of(n * covariance))
    return Table(frame.columns, reduced=Statistics(moments), has_means=False)


@dataclass(frozen=True)
class OrdinalColumns:
    """The columns that a user called ordinal, and the scales that their types declare."""

    names: tuple[str, ...] = ()
    declared: Mapping[str, Scale] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: object, ordinal: Ordinal, n_rows: int | None, listed: set[str] | None
    ) -> Self:
        """Check the argument against the data. A structure uses only its `listed` columns."""
        if ordinal is False:
            return cls()
        if n_rows is not None or is_dask(data):
            raise InputError(
                "An ordinal model needs the rows in memory, and not a matrix or a Dask collection."
            )
        frame = data.rows("An ordinal model") if isinstance(data, Table) else as_frame(data)
        names = [n for n in ordinal_names(ordinal, frame.columns) if listed is None or n in listed]
        return cls(tuple(names), declared_scales(frame, names))

    def as_numbers(self, data: object) -> object:
        """Return the data with a number in place of each category that is text."""
        return as_numbers(as_frame(data), self.declared) if self.declared else data

    def recorded_in(self, table: Table) -> Table:
        """Return the table with the scales of those ordinal columns that it still has."""
        names = [name for name in self.names if name in table.columns.map(str)]
        if not names:
            return table
        x = table.rows("An ordinal model").to_numpy()
        categories = Categories.of(x, list(table.columns), names, self.declared)
        return replace(table, categories=categories)


def without_unchosen(table: Table) -> tuple[Table, list[str]]:
    """Drop each category that no row has, whose thresholds only a prior could place; and say so."""
    if table.categories is None:
        return table, []
    chosen = table.categories.chosen_in(table.rows("An ordinal model").to_numpy())
    kept = chosen.as_listing()
    scales = table.scales.items()
    gone = [f"{name}: {k}" for name, scale in scales for k in scale if k not in kept[name]]
    sentence = f"No row has the category {listing(gone)}, so this fit leaves it out."
    return replace(table, categories=chosen), [sentence] * bool(gone)


def listed_table(data: object, n_rows: int | None, request: Request | None) -> Table:
    """Read only the columns that a structure uses, and record the others as left out."""
    # The commands give a Table, and have read no other columns into it.
    if request is None or isinstance(data, Table):
        return as_table(data, n_rows)
    if request.group is not None and (n_rows is not None or is_dask(data)):
        raise InputError("Groups need the rows in memory, and not a matrix or a Dask collection.")
    if is_dask(data) and n_rows is None:
        from loadstone.tables import dask_blocks

        columns = dask_blocks.column_labels(data)
        kept = _positions(request, columns)
        table = dask_blocks.as_table(data, kept)
    else:
        frame = with_named_rows(as_frame(data), is_matrix=n_rows is not None)
        columns = frame.columns
        kept = _positions(request, columns)
        _check_predictors(frame.iloc[:, kept], request)
        table = as_table(frame.iloc[:, kept], n_rows)
        if request.group is not None:
            table = replace(table, grouping=Grouping.of(frame, request.group))
    others = {name: NOT_LISTED for name in map(str, columns.delete(kept)) if name != request.group}
    return replace(table, left_out={**table.left_out, **others})


def without_dropped(structure: Listing, table: Table) -> dict[str, list[Any]]:
    """Return a structure less the columns that proved unusable."""
    gone = table.left_out
    return {factor: [c for c in each if str(c) not in gone] for factor, each in structure.items()}


def lost_markers(request: Request | None, table: Table) -> list[str]:
    """Return a sentence for each factor whose first column, which sets its sign, was unusable."""
    if request is None or isinstance(request.structure, str):
        return []
    sentences = []
    kept = without_dropped(request.structure, table)
    for factor, (first, *_) in request.structure.items():
        if str(first) in table.left_out:
            sentences.append(
                f"Column {listing([first])} was left out, so {listing(kept[factor][:1])} "
                f"sets the sign of factor '{factor}'. If that column is reverse-keyed, the factor "
                "is the opposite of its name: flip it."
            )
    return sentences


def _check_predictors(frame: pd.DataFrame, request: Request) -> None:
    """Refuse to give one slope to the codes of several categories that have no order."""
    predictors = {term.rhs for term in written_in(request.structure).terms if term.op == SLOPE}
    for name, column in frame.items():
        is_nominal = isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered
        if is_nominal and str(name) in predictors and column.nunique() > 2:
            raise InputError(
                f"The predictor '{name}' has categories with no order. Give each but one a column "
                "of 0 and 1, as pandas.get_dummies does."
            )


def _positions(request: Request, columns: pd.Index) -> list[int]:
    kept = positions_named(request, list(columns))
    check_names(columns[columns.isin(columns[kept])])
    return kept
