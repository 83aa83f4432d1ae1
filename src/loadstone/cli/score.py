"""loadstone score."""

from pathlib import Path
from typing import Any

import click

import loadstone
from loadstone.cli import options
from loadstone.cli.output import check_distinct, say, write_out
from loadstone.core import files
from loadstone.presentation.text import to_csv


@click.command()
@click.argument("saved", metavar="FIT", type=options.FILE)
@click.argument("table", type=options.FILE)
@click.option("--out", type=click.Path(path_type=Path), help="A CSV file.  [default: print it]")
@options.together(options.quiet, options.reading)
def score(saved: Path, table: Path, out: Path | None, quiet: bool, **given: Any) -> bool:
    """Score the rows of TABLE with a saved FIT.

    Columns are matched by name, and cells may be missing. A fit with groups needs their column.
    """
    from loadstone.cli.inputs import read_like

    result = loadstone.load(saved)
    if out is not None:
        check_distinct(out, table, saved)
    rows, notes = read_like(result, table, options.take_reading(given))
    text = to_csv(result.scores(rows))
    for note in notes:
        say(f"Note: {note}", error=True)
    if not result.converged:
        say(f"Note: {result.warnings[0]}", error=True)
    if out is None:
        write_out(text)
    else:
        files.write(out, text.encode("utf-8-sig"))
        if not quiet:
            say(f"Wrote {out}.")
    return result.converged
