"""Read the table that a command was given. It needs pandas, which the help should not wait for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from loadstone import Fit
from loadstone.analytic.estimation.families import family_of
from loadstone.api.result import solution_of
from loadstone.cli.output import say
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.specification import Specification
from loadstone.presentation.overview import left_out
from loadstone.presentation.text import paragraph
from loadstone.tables.intake import NOT_LISTED, annotated_frame, as_table
from loadstone.tables.reading.choice import NOT_CHOSEN, matching
from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options
from loadstone.tables.screening import usable
from loadstone.tables.table import Table
from loadstone.tables.warnings.suspicions import suspicions_of_new_file


def read_for_fitting(
    path: Path,
    reading: Options,
    n_rows: int | None,
    specification: Specification,
    quiet: bool,
    ordinal: Sequence[str] = (),
    listed: Sequence[str] = (),
) -> Table:
    """Read a table, or only a structure's `listed` columns, and say what was left out of it.

    Both lists may hold wildcards. Even a quiet run says what was left out.
    """
    reading = replace(reading, columns=tuple(listed) or reading.columns)
    frame = annotated_frame(read_table(path, reading).without_ungrouped())
    if reading.group is None:
        table = as_table(frame, n_rows)
    else:
        table = as_table(frame.drop(columns=reading.group))
        table = replace(table, grouping=Grouping.of(frame, reading.group))
    table = usable(table, family_of(specification), drop=True, may_repeat=spelt_out(ordinal, table))
    if listed:
        unlisted = [name for name, why in table.left_out.items() if why == NOT_CHOSEN]
        table = replace(table, left_out={**table.left_out, **dict.fromkeys(unlisted, NOT_LISTED)})
    for line in (*left_out(table), *(f"Note: {note}" for note in table.notes)):
        say(paragraph(line), error=quiet)
    return table


def spelt_out(patterns: Sequence[str], table: Table) -> list[str]:
    """Return the columns that names and wildcards stand for, with any that were left out."""
    return list(dict.fromkeys(matching(patterns, [*table.columns, *table.left_out])))


def read_like(fit: Fit, path: Path, reading: Options) -> tuple[pd.DataFrame, list[str]]:
    """Read a fit's columns and groups, with its codes for missing. Return the rows, and notes."""
    fitted = solution_of(fit).table
    if fitted.categories and fitted.categories.has_text:
        raise InputError(
            "This fit's categories are text, and the commands read only numbers. Give it new rows "
            "in Python: loadstone.load(path).scores(frame)."
        )
    group = fitted.grouping.name if fitted.grouping else None
    reading = replace(reading, missing=(*reading.missing, *fit.missing_codes), group=group)
    table = read_table(path, reading, needed=list(map(str, fitted.columns))).without_ungrouped()
    return annotated_frame(table), [*table.notes, *suspicions_of_new_file(fitted, table)]
