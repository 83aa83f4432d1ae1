"""Parquet files."""

from pathlib import Path

import pandas as pd
import pyarrow

from loadstone.core.errors import InputError
from loadstone.tables.reading.grid import Grid, typed_cells
from loadstone.tables.reading.options import Options


def read(path: Path, _options: Options) -> Grid:
    """Read the columns, after any index that pandas saved with them."""
    try:
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    return Grid(typed_cells(frame), named=True)
