"""loadstone select."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import loadstone
from loadstone.cli import factors, options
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
@click.option(
    "--method",
    type=click.Choice(["nuts", "ml", "wls"]),
    default="nuts",
    help="Predict by NUTS or by maximum likelihood; or count on polychoric correlations.  "
    "[default: nuts, or wls for ordinal columns]",
)
@options.together(
    factors.scaling,
    options.seed,
    options.quiet,
    options.modelling,
    options.choosing,
    options.reading,
)
def select(table: Path, model: str, method: str, quiet: bool, **given: Any) -> bool:
    """Weigh the evidence for each number of factors in TABLE."""
    from loadstone.cli.inputs import read_for_fitting, spelt_out

    reading = options.take_reading(given)
    patterns = factors.take_ordinal(given)
    families = list(FAMILIES) if model == "both" else [model]
    specification = Specification(families[0], 0, given["standardize"])
    data = read_for_fitting(table, reading, given.pop("n_rows"), specification, quiet, patterns)
    ordinal = [name for name in spelt_out(patterns, data) if name in data.columns]
    source = click.get_current_context().get_parameter_source("method")
    if ordinal and source is ParameterSource.DEFAULT:
        method = "wls"
    found = loadstone.select(
        data, model=families, method=method, ordinal=ordinal or False, progress=not quiet, **given
    )
    say(found.n_factors if quiet else found)
    return True
