"""Users' labels, in forms that a NetCDF file can hold."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr
from pandas.api.types import infer_dtype

# The kinds of label that Parquet gives back as they were. Any other is saved as text.
_KEPT = (
    *("string", "bytes", "boolean", "integer", "floating", "decimal"),
    *("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period", "interval"),
)
_ESCAPED = "written_as_json"


def index_to_bytes(index: pd.Index) -> np.ndarray:
    """Hold row labels as Parquet, which keeps dates, categories and several levels."""
    levels = [_storable(index.get_level_values(level)) for level in range(index.nlevels)]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    parquet = pd.DataFrame({"_": np.zeros(len(index), dtype=bool)}, index).to_parquet()
    return np.frombuffer(parquet, dtype=np.uint8)


def index_from_bytes(stored: np.ndarray) -> pd.Index:
    """Return the row labels that `index_to_bytes` holds."""
    return pd.read_parquet(io.BytesIO(stored.tobytes())).index


def escaped(group: xr.Dataset) -> xr.Dataset:
    """Write as JSON the labels of any coordinate that holds a NUL, which NetCDF's text cannot."""
    for name, labels in group.indexes.items():
        if labels.dtype.kind == "O" and any("\0" in str(label) for label in labels):
            text = [json.dumps(str(label)) for label in labels]
            group = group.assign_coords({name: (name, text, {_ESCAPED: 1})})
    return group


def unescaped(group: xr.Dataset) -> xr.Dataset:
    """Undo `escaped`."""
    for name, labels in group.indexes.items():
        if _ESCAPED in group[name].attrs:
            group = group.assign_coords({name: np.array(list(map(json.loads, labels)), object)})
    return group


def _storable(labels: pd.Index) -> pd.Index:
    if labels.name is not None and not isinstance(labels.name, str):
        labels = labels.rename(str(labels.name))
    if isinstance(labels, pd.CategoricalIndex):
        if infer_dtype(labels.categories) == "string":
            return labels
        labels = pd.Index(list(labels), name=labels.name)
    if infer_dtype(labels) in _KEPT and _parquet_takes(labels):
        return labels
    return pd.Index([str(label) for label in labels], name=labels.name)


def _parquet_takes(labels: pd.Index) -> bool:
    """Tell whether Python's objects have one Arrow type, as huge integers, say, have not."""
    try:
        pyarrow.array(labels)
    except (pyarrow.ArrowException, OverflowError):
        return False
    return True
