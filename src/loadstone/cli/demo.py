"""loadstone demo."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import click

from loadstone.cli import options
from loadstone.cli.fit import fit
from loadstone.cli.verdicts import details_option


@click.command()
@options.folder
@options.quiet
@details_option
@click.pass_context
def demo(context: click.Context, out: Path, quiet: bool, details: bool) -> Any:
    """Fit 3 factors to the Holzinger-Swineford ability tests."""
    if not quiet:
        click.echo("Nine ability tests of 301 pupils (Holzinger and Swineford, 1939).\n")
    with as_file(files("loadstone") / "data" / "holzinger_swineford.csv") as table:
        return context.invoke(
            fit, table=table, factors=3, seed=1939, out=out, quiet=quiet, details=details
        )
