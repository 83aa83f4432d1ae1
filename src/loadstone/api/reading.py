"""A file's table, as a DataFrame that is ready to fit."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from loadstone.core.arguments import as_count, check_choice
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.intake import annotated_frame
from loadstone.tables.reading import columns as reader
from loadstone.tables.reading.choice import EXCLUDED, NOT_CHOSEN
from loadstone.tables.reading.header import UNNAMED
from loadstone.tables.reading.options import Options, is_separator
from loadstone.tables.table import Table

_FLAG = re.compile(
    r"--(exclude|missing|encoding|separator|decimal|sheet|skip-rows)\b(?: ('.'|\d+|\S*\d\b))?"
)


def read_table(
    path: str | PathLike[str],
    *,
    columns: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    id_column: str | None = None,
    group: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
    header: bool | None = None,
) -> pd.DataFrame:
    """Read the measurements in a text, Excel, Parquet, SPSS or Stata file, as the commands do.

    Parameters
    ----------
    path : str or path
        Its ending tells the format.
    columns, exclude : str or list of str, optional
        The only columns to read, and those to leave out. Wildcards such as "item*" work. Name
        a covariate such as age in `columns`, since it might otherwise be left out as no item.
    id_column : str, optional
        The column that labels the rows. By default, the first that looks like an ID.
    group : str, optional
        A column to keep as text, for the argument `group` of `fit`. The codes of an SPSS or Stata
        file become their value labels, as a Categorical in the order of the codes.
    missing : number, str or list of them, optional
        Codes that mean missing, beside those that the file declares. A code holds in every
        column, unless it names one: "-9 in age", or "97 to 99 in age".
    encoding : str, optional
        By default UTF-8, or what an SPSS or Stata file declares.
    separator, decimal : str, optional
        The character between fields, and the decimal mark. By default, as found.
    sheet : str, optional
        The sheet of a workbook. By default, the first that holds numbers.
    skip_rows : int
        The number of lines to skip. A title above the header is found without it.
    header : bool, optional
        Whether the first row holds names. By default it must, and must not look like data.

    Returns
    -------
    DataFrame
        Floats, but for any group column, with NaN for missing cells and the IDs as its index.
        ``attrs["loadstone"]`` holds the columns' "labels", the columns "left_out" with their
        reasons, and the "notes" on reading. `fit` keeps that record.

    Warns
    -----
    UserWarning
        If anything was left out unasked, or had to be interpreted.
    """
    if separator is not None and not is_separator(separator):
        raise InputError(f"separator must be one character, but is {separator!r}.")
    if decimal is not None:
        check_choice(decimal, "decimal", (".", ","))
    options = Options(
        columns=_as_texts(columns),
        exclude=_as_texts(exclude),
        id_column=id_column,
        group=group,
        missing=_as_texts(missing),
        encoding=encoding or Options.encoding,
        separator=separator,
        decimal=decimal,
        sheet=sheet,
        skip_rows=as_count(skip_rows, "skip_rows", least=0),
        header=None if header is None else bool(header),
    )
    try:
        table = reader.read_table(Path(path).expanduser(), options)
    except InputError as error:
        raise InputError(_with_keywords(str(error))) from None
    table = replace(table, notes=tuple(map(_with_keywords, table.notes)))
    if remarks := [*_left_out_unasked(table), *table.notes]:
        warnings.warn(" ".join(remarks), stacklevel=2)
    return annotated_frame(table)


def _as_texts(value: object) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (str(value),)
    return tuple(map(str, value))


def _left_out_unasked(table: Table) -> list[str]:
    """Name the columns that are gone. The one that became the index is still there to see."""
    index = (table.rows_in_memory.index.name, UNNAMED)
    sentences = []
    for why, names in table.left_out_by_reason().items():
        gone = [name for name in names if name not in index]
        if gone and why not in (EXCLUDED, NOT_CHOSEN):
            sentences.append(f"Left out, as it {why}: {listing(gone)}.")
    return sentences


def _with_keywords(message: str) -> str:
    """Turn the command line's options, in a message, into this function's keywords."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        if flag[2] is None:
            return f"`{name}`"
        return f"{name}='{flag[2]}'" if name == "encoding" else f"{name}={flag[2]}"

    message = message.replace("--no-header", "header=False").replace("--header", "header=True")
    return _FLAG.sub(keyword, message)
