"""From a file to its grid, by the reader that its ending calls for."""

from pathlib import Path

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.tables.reading import delimited, labelled, parquet, workbooks
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.options import Options

_SELF_NAMING = {
    ".parquet": parquet.read,
    ".pq": parquet.read,
    ".sav": labelled.read_spss,
    ".zsav": labelled.read_spss,
    ".dta": labelled.read_stata,
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_grid(path: Path, options: Options) -> Grid:
    """Read a file. One with no known ending is delimited text."""
    limits.check_file(path.stat().st_size)
    ending = path.suffix.lower()
    if ending in _WORKBOOKS:
        return workbooks.read(path, options)
    if options.sheet is not None:
        raise InputError(f"--sheet is for workbooks, and {path} is not one.")
    if ending not in _SELF_NAMING:
        return delimited.read(path, options)
    if options.skip_rows or options.header is False:
        raise InputError(f"{path} names its own columns: --skip-rows and --no-header do not apply.")
    return _SELF_NAMING[ending](path, options)
