"""loadstone select."""

from pathlib import Path
from typing import Any

import click

import loadstone
from loadstone.cli import options
from loadstone.cli.output import say
from loadstone.core.specification import FAMILIES, Specification


@click.command()
@click.argument("table", type=options.FILE)
@click.option(
    "--max-factors",
    type=click.IntRange(1),
    help="The most to try.  [default: 8, or more if the data call for it]",
)
@click.option("--model", type=click.Choice(["fa", "ppca", "both"]), default="fa", show_default=True)
@options.together(
    options.method,
    options.seed,
    options.quiet,
    options.modelling,
    options.choosing,
    options.reading,
)
def select(table: Path, model: str, n_rows: int | None, quiet: bool, **given: Any) -> bool:
    """Weigh the evidence for each number of factors in TABLE."""
    from loadstone.cli.inputs import read_for_fitting

    reading = options.take_reading(given)
    families = list(FAMILIES) if model == "both" else [model]
    specification = Specification(families[0], 0, given["standardize"])
    data = read_for_fitting(table, reading, n_rows, specification, quiet)
    found = loadstone.select(data, model=families, progress=not quiet, **given)
    say(found.n_factors if quiet else found)
    return True
