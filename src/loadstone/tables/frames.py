"""Whatever holds rows, as a DataFrame of floats with labels that a file can hold."""

from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype, is_integer_dtype

from loadstone.core import limits
from loadstone.core.arguments import as_floats
from loadstone.core.arrays import Array, spaced
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe

type Blocks = dask.array.Array | dask.dataframe.DataFrame
type Data = ArrayLike | pd.DataFrame | Blocks
"""What a user may give as a table."""

_NUMERIC = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")
_CHECKED_CELLS = 2500
_CHECKED_ROWS = (10, 50)


def is_dask(data: object) -> TypeGuard[Blocks]:
    """Tell whether this is a Dask collection, without importing Dask."""
    return type(data).__module__.startswith("dask.")


def as_frame(data: object, row_ok: bool = False) -> pd.DataFrame:
    """Return any table as a DataFrame, without copying it."""
    data = data.compute() if is_dask(data) else data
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


def checked_columns(columns: pd.Index) -> pd.Index:
    """Return distinct labels that a file can hold: whole numbers, or else text."""
    limits.check_columns(len(columns))
    columns = columns if is_integer_dtype(columns) else pd.Index(list(map(str, columns)))
    check_names(columns)
    return columns.rename(None)


def coordinate(labels: pd.Index) -> np.ndarray:
    """Return labels that xarray can index by and NetCDF can hold; positions if they repeat."""
    if not is_integer_dtype(labels) or labels.hasnans:
        labels = pd.Index([str(label) for label in labels], dtype=object)
    return np.arange(len(labels)) if labels.has_duplicates else np.asarray(labels)


def numeric(frame: pd.DataFrame, copy: bool = False) -> pd.DataFrame:
    """Return a frame as one block of floats, naming any cell that is text or infinite."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "fiub":
            _check_numeric(frame[name])
    if not (frame.dtypes == np.float64).all():
        frame = _as_floats(frame)
    elif copy:
        frame = frame.copy()
    values = frame.to_numpy()
    _check_finite(values, frame)
    # pandas copies a frame's own block on write; one that is in pieces is joined once, here.
    if np.may_share_memory(values, frame.iloc[:, :1].to_numpy()):
        return frame
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def _as_floats(frame: pd.DataFrame) -> pd.DataFrame:
    objects = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
    values = frame.astype(dict.fromkeys(objects, "Float64")).to_numpy(float, na_value=np.nan)
    return pd.DataFrame(values, frame.index, frame.columns)


def _check_numeric(column: pd.Series) -> None:
    cells = column.dropna().astype(object)
    if infer_dtype(cells) in _NUMERIC:
        return
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        raise InputError(
            f"Column {listing([column.name])} is not numeric, but holds ordered categories. Fit it "
            "with ordinal=, or convert it to numbers."
        )
    words = cells[pd.to_numeric(cells.map(str), errors="coerce").isna()]
    row, cell = next((words if len(words) else cells).items())
    raise InputError(
        f"Column {listing([column.name])} is not numeric: row {listing([row])} holds "
        f"{cell!r}. Convert the column to numbers, make it the index, or remove it."
    )


def _check_finite(values: Array, frame: pd.DataFrame) -> None:
    if np.isinf(values).any():
        rows, columns = np.nonzero(np.isinf(values))
        raise InputError(
            f"Column {listing([frame.columns[columns[0]]])} is infinite in row "
            f"{listing([frame.index[rows[0]]])} ({counted(len(rows), 'such cell')} in all). "
            "Correct the cell, or leave it empty to treat it as missing."
        )


def check_names(columns: pd.Index) -> None:
    """Refuse column names that repeat."""
    if columns.has_duplicates:
        repeated = listing(list(columns[columns.duplicated()].unique()))
        raise InputError(
            f"Column names must differ, but {repeated} is repeated. Rename or remove it."
        )


def checked_rows(rows: pd.DataFrame) -> np.ndarray:
    """Return the positions of the rows whose z an ordinal fit keeps for its check."""
    return choose_rows(rows, int(np.clip(_CHECKED_CELLS // rows.shape[1], *_CHECKED_ROWS)))


def choose_rows(rows: pd.DataFrame, most: int) -> np.ndarray:
    """Return evenly spaced positions, giving up to a quarter of the places to incomplete rows."""
    incomplete = rows.isna().any(axis=1).to_numpy()
    gaps = spaced(np.flatnonzero(incomplete), max(most // 4, most - int(np.sum(~incomplete))))
    return np.sort(np.append(gaps, spaced(np.flatnonzero(~incomplete), most - len(gaps))))
