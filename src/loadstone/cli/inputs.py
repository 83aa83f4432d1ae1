"""Read the table that a command was given. It needs pandas, which the help should not wait for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loadstone import Fit
from loadstone.analytic.estimation.families import family_of
from loadstone.api.result import solution_of
from loadstone.cli.terminal import say
from loadstone.core.errors import InputError
from loadstone.core.specification import Specification
from loadstone.presentation.overview import left_out
from loadstone.presentation.text import paragraph
from loadstone.tables.choosing import NOT_LISTED
from loadstone.tables.intake import as_table
from loadstone.tables.provenance import annotated_frame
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
) -> Table:
    """Read a table, and say what was left out of it. Even a quiet run says so."""
    return _announced(_usable(path, reading, n_rows, specification, ordinal), quiet)


def read_for_structure(
    path: Path,
    reading: Options,
    n_rows: int | None,
    specification: Specification,
    quiet: bool,
    ordinal: Sequence[str],
    structure: dict[str, list[str]],
) -> tuple[Table, dict[str, list[str]]]:
    """Read only a structure's columns. Return it too, with its wildcards spelt out."""
    listed = tuple(each for patterns in structure.values() for each in patterns)
    table = _usable(path, replace(reading, columns=listed), n_rows, specification, ordinal)
    known = [*table.columns, *table.left_out]
    spelt = {factor: matching(patterns, known) for factor, patterns in structure.items()}
    reasons = {k: NOT_LISTED if why == NOT_CHOSEN else why for k, why in table.left_out.items()}
    table = _announced(replace(table, left_out=reasons), quiet)
    return table, {factor: list(dict.fromkeys(columns)) for factor, columns in spelt.items()}


def read_like(fit: Fit, path: Path, reading: Options) -> Table:
    """Read the columns of a fit, with its codes for missing, and point out any others."""
    fitted = solution_of(fit).table
    if fitted.categories and fitted.categories.has_text:
        raise InputError(
            "This fit's categories are text, and the commands read only numbers. Give it new rows "
            "in Python: loadstone.load(path).scores(frame)."
        )
    reading = replace(reading, missing=(*reading.missing, *fit.missing_codes))
    table = read_table(path, reading, needed=list(map(str, fit.loadings.index)))
    return replace(table, notes=(*table.notes, *suspicions_of_new_file(fitted, table)))


def _usable(
    path: Path,
    reading: Options,
    n_rows: int | None,
    specification: Specification,
    ordinal: Sequence[str],
) -> Table:
    table = as_table(annotated_frame(read_table(path, reading)), n_rows)
    may_repeat = matching(ordinal, [*table.columns, *table.left_out])
    return usable(table, family_of(specification), drop=True, may_repeat=may_repeat)


def _announced(table: Table, quiet: bool) -> Table:
    for line in (*left_out(table), *(f"Note: {note}" for note in table.notes)):
        say(paragraph(line), error=quiet)
    return table
