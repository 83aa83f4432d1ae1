"""loadstone demo."""

from importlib.resources import as_file, files
from pathlib import Path

import click

from loadstone.cli import options
from loadstone.cli.fit import fit


@click.command()
@options.folder
@options.quiet
@options.details
@click.pass_context
def demo(context: click.Context, out: Path, quiet: bool, details: bool) -> bool:
    """Fit 3 factors to the Holzinger-Swineford ability tests."""
    if not quiet:
        click.echo("Nine ability tests of 301 pupils (Holzinger and Swineford, 1939).\n")
    with as_file(files("loadstone") / "data" / "holzinger_swineford.csv") as table:
        sound: bool = context.invoke(
            fit, table=table, factors=3, seed=1939, out=out, quiet=quiet, details=details
        )
    return sound
