"""From a file to its grid, by the reader that its ending calls for."""

from pathlib import Path

import pandas as pd
import pyarrow

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.tables.reading import delimited, labelled, workbooks
from loadstone.tables.reading.grid import Grid, typed_cells
from loadstone.tables.reading.options import Options

_PARQUET = (".parquet", ".pq")
_LABELLED = (".sav", ".zsav", ".dta")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_grid(path: Path, options: Options) -> Grid:
    """Read a file. One with no known ending is delimited text."""
    limits.check_file(path.stat().st_size)
    ending = path.suffix.lower()
    if ending in _WORKBOOKS:
        return workbooks.read(path, options)
    if options.sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {path} is not one.")
    if ending not in (*_PARQUET, *_LABELLED):
        return delimited.read(path, options)
    if options.skip_rows or options.header is False:
        raise InputError(f"{path} names its own columns: --skip-rows and --no-header do not apply.")
    return _read_parquet(path) if ending in _PARQUET else labelled.read(path, options)


def _read_parquet(path: Path) -> Grid:
    """Read the columns, after any index that pandas saved with them."""
    try:
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    return Grid(typed_cells(frame), named=True)
