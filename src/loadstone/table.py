"""A user's data as labelled numbers, checked once where it enters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_integer_dtype

from loadstone import limits
from loadstone.analytic.gaussian import as_covariance
from loadstone.analytic.moments import Moments, root_of
from loadstone.analytic.sample import Block, Sample
from loadstone.checks import Array, as_count, as_floats, counted, listing
from loadstone.errors import InputError

_NUMERIC = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")


@dataclass(frozen=True, eq=False)
class Table:
    """Labelled columns with their rows or, failing those, with a summary of the rows."""

    columns: pd.Index
    frame: pd.DataFrame | None = None
    """The rows, if they are in memory."""
    summary: Sample | None = None
    """What stands in for the rows, if they are not."""
    blocks: Any = None
    """The Dask collection that the summary came from, if it did."""
    has_means: bool = True
    """False for a covariance or correlation matrix."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns that stay out of the model, each with its reason."""
    notes: tuple[str, ...] = ()
    """What else a reader should know of how the table was read."""
    missing_codes: tuple[str, ...] = ()
    """The codes that meant missing in the table's file."""

    @cached_property
    def sample(self) -> Sample:
        """What the likelihood needs."""
        return self.summary or Sample.of(self.rows("The likelihood").to_numpy())

    @property
    def length(self) -> int:
        """The number of rows, empty ones included."""
        return self.sample.complete.count + self.sample.n_incomplete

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

    def matching(self, new: Any) -> pd.DataFrame:
        """Return new rows with this table's columns: by name if both have names."""
        frame = as_frame(new.to_frame().T if isinstance(new, pd.Series) else new, row_ok=True)
        wanted, given = self.columns.map(str), frame.columns.map(str)
        unnamed = [isinstance(each, pd.RangeIndex) for each in (frame.columns, self.columns)]
        # An array's positions are names only if it is the fitted array, with the columns left out.
        whole = len(given) == len(wanted) + len(self.left_out) > len(wanted)
        if not any(unnamed) or (wanted.isin(given).all() and (whole or not unnamed[0])):
            if len(absent := wanted.difference(given, sort=False)):
                raise InputError(
                    f"The new rows lack the fitted column {listing(list(absent))}. Add it, with "
                    "empty cells if it was not observed."
                )
            _check_names(given[given.isin(wanted)])
            if not given.equals(wanted):
                frame = frame.set_axis(given, axis=1)[wanted]
        elif len(given) != len(wanted):
            raise InputError(
                f"The new rows must have the {len(wanted)} fitted columns, not {len(given)}."
            )
        return numeric(frame.set_axis(self.columns, axis=1))

    def without(self, reasons: Mapping[Any, str]) -> "Table":
        """Return the table less some columns, with a record of why each went."""
        frame = self.rows("Leaving out columns").drop(columns=list(reasons))
        left_out = {**self.left_out, **{str(name): why for name, why in reasons.items()}}
        return replace(self, columns=frame.columns, frame=numeric(frame), left_out=left_out)


def as_table(data: Any, n_rows: int | None = None) -> Table:
    """Read an array, a DataFrame, a Dask collection, or a covariance matrix of `n_rows` rows."""
    if is_dask(data) and n_rows is None:
        from loadstone import blocks

        return blocks.as_table(data)
    frame = as_frame(data)
    columns = column_labels(frame.columns)
    frame = numeric(frame.set_axis(columns, axis=1), copy=not isinstance(data, pd.DataFrame))
    values = frame.to_numpy()
    if n_rows is not None:
        covariance = as_covariance(values, "With n_rows given, the matrix", len(columns))
        n = as_count(n_rows, "n_rows", least=len(columns) + 1)
        moments = Moments(n, np.zeros(len(columns)), root_of(n * covariance))
        return Table(columns, summary=Sample(moments), has_means=False)
    if len(values) == len(columns) > 2 and np.allclose(values, values.T, atol=0):
        raise InputError(
            "The table is square and symmetric, like a covariance or correlation matrix. If it is "
            "one, give the number of rows behind it as n_rows."
        )
    return Table(columns, frame)


def usable(table: Table, model: str, drop: bool, scaled: bool = False) -> Table:
    """Refuse the columns that a model cannot use or, if `drop`, leave them out."""
    sample, columns = table.sample, list(table.columns)
    if sample.n_rows < 3:
        raise InputError(f"A fit needs at least 3 rows, but there is data in {sample.n_rows}.")
    reasons = {columns[i]: "is empty" for i in np.flatnonzero(sample.counts == 0)}
    if model == "fa" or scaled:
        constant = np.flatnonzero((sample.variance == 0) & (sample.counts > 0))
        reasons |= {columns[i]: "is constant" for i in constant}
    if model == "fa":
        reasons |= duplicates(table)
    if reasons and not drop:
        first = [f"column {listing([name])} {why}" for name, why in list(reasons.items())[:5]]
        more = f"; and so on, for {len(reasons)} columns" if len(reasons) > 5 else ""
        raise InputError(
            f"Some columns cannot be fitted: {'; '.join(first)}{more}. Remove them, or pass "
            "drop_unusable=True."
        )
    if len(columns) - len(reasons) < 2:
        raise InputError(
            f"A fit needs at least 2 usable columns, but has {len(columns) - len(reasons)}."
        )
    return table.without(reasons) if reasons else table


def duplicates(table: Table) -> dict[Any, str]:
    """Name each column that repeats an earlier one, in any units or direction."""
    sample, complete = table.sample, table.sample.complete
    if sample.pairwise.rank < 2:  # All columns are then alike, and the rank is the thing to report.
        return {}

    def sketch(deviations: Array) -> Array:
        return np.random.default_rng(0).standard_normal((8, len(deviations))) @ deviations

    def of_block(block: Block) -> Array:
        return sketch((block.values - mean) * block.seen)

    # Columns that repeat each other have the same few random projections, up to sign.
    mean, varying = sample.mean, np.flatnonzero(sample.variance)
    keys = sketch(np.vstack([complete.root, np.sqrt(complete.count) * (complete.mean - mean)]))
    keys = (keys + sample.total(of_block) if sample.total else keys)[:, varying]
    keys /= np.linalg.norm(keys, axis=0)
    first = (np.abs(keys.T @ keys) > 1 - 1e-12).argmax(axis=0) if len(varying) else varying
    names = list(table.columns[varying])
    return {
        names[i]: f"duplicates column {listing([names[j]])}" for i, j in enumerate(first) if j < i
    }


def is_dask(data: Any) -> bool:
    """Tell whether this is a Dask collection, without importing Dask."""
    return type(data).__module__.startswith("dask.")


def as_frame(data: Any, row_ok: bool = False) -> pd.DataFrame:
    """Return any table as a DataFrame, without copying it."""
    data = data.to_pandas() if hasattr(data, "to_pandas") else data
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ma.MaskedArray):
        data = as_floats(data, "The data")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError("The data's rows must all have the same length.") from error
    array = array[None] if row_ok and array.ndim == 1 else array
    if array.ndim != 2:
        raise InputError(
            f"The data must be an array or DataFrame of rows by columns, but is a "
            f"{type(data).__name__} of shape {array.shape}."
        )
    return pd.DataFrame(array, copy=False)


def column_labels(columns: pd.Index) -> pd.Index:
    """Return distinct labels that a file can hold: whole numbers, or else text."""
    limits.check_columns(len(columns))
    columns = columns if is_integer_dtype(columns) else pd.Index(list(map(str, columns)))
    _check_names(columns)
    return columns.rename(None)


def coordinate(labels: pd.Index) -> np.ndarray:
    """Return labels that xarray can index by and NetCDF can hold; positions if they repeat."""
    if not is_integer_dtype(labels) or labels.hasnans:
        labels = pd.Index([str(label) for label in labels], dtype=object)
    return np.arange(len(labels)) if labels.has_duplicates else np.asarray(labels)


def numeric(frame: pd.DataFrame, copy: bool = False) -> pd.DataFrame:
    """Return a frame as one block of floats, naming any cell that is text or infinite."""
    for name, kind in frame.dtypes.items():
        if kind.kind not in "fiub":
            cells = frame[name].dropna().astype(object)
            if infer_dtype(cells) not in _NUMERIC:
                words = cells[pd.to_numeric(cells.astype(str), errors="coerce").isna()]
                row, cell = next((words if len(words) else cells).items())
                raise InputError(
                    f"Column {listing([name])} is not numeric: row {listing([row])} holds "
                    f"{cell!r}. Convert the column to numbers, make it the index, or remove it."
                )
    if (frame.dtypes == np.float64).all():
        result = frame.copy() if copy else frame
    else:
        result = frame.astype({k: "Float64" for k, v in frame.dtypes.items() if v.kind == "O"})
        result = pd.DataFrame(result.to_numpy(float, na_value=np.nan), frame.index, frame.columns)
    values = result.to_numpy()
    if np.isinf(values).any():
        rows, columns = np.nonzero(np.isinf(values))
        raise InputError(
            f"Column {listing([frame.columns[columns[0]]])} is infinite in row "
            f"{listing([frame.index[rows[0]]])} ({counted(len(rows), 'such cell')} in all). "
            "Correct the cell, or leave it empty to treat it as missing."
        )
    # pandas copies a frame's own block on write; one that is in pieces is joined once, here.
    joined = not np.may_share_memory(values, result.iloc[:, :1].to_numpy())
    return pd.DataFrame(values, frame.index, frame.columns, copy=False) if joined else result


def _check_names(columns: pd.Index) -> None:
    if columns.has_duplicates:
        repeated = listing(list(columns[columns.duplicated()].unique()))
        raise InputError(
            f"Column names must differ, but {repeated} is repeated. Rename or remove it."
        )
