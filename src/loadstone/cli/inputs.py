"""Read the table that a command was given. It needs pandas, which the help should not wait for."""

from dataclasses import replace
from pathlib import Path
from textwrap import fill

from loadstone import Fit
from loadstone.analytic.families import family_of
from loadstone.cli.terminal import say
from loadstone.core.specification import Specification
from loadstone.core.wording import listing
from loadstone.tables.intake import as_table
from loadstone.tables.provenance import annotated_frame
from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options
from loadstone.tables.screening import usable
from loadstone.tables.suspicions import suspected_codes
from loadstone.tables.table import Table


def read_for_fitting(
    path: Path, reading: Options, n_rows: int | None, specification: Specification, quiet: bool
) -> Table:
    """Read a table, and say what was left out of it. Even a quiet run says so."""
    table = as_table(annotated_frame(read_table(path, reading)), n_rows)
    table = usable(table, family_of(specification), drop=True)
    groups = table.left_out_by_reason().items()
    lines = [f"Left out, as it {why}: {listing(group)}." for why, group in groups]
    for line in (*lines, *(f"Note: {note}" for note in table.notes)):
        say(fill(line, 96, subsequent_indent="  "), error=quiet)
    return table


def read_like(fit: Fit, path: Path, reading: Options) -> Table:
    """Read the columns of a fit, with its codes for missing, and point out any others."""
    reading = replace(reading, missing=(*reading.missing, *fit.missing_codes))
    table = read_table(path, reading, needed=list(map(str, fit.loadings.index)))
    return replace(table, notes=(*table.notes, *suspected_codes(table.rows("Scoring"))))
