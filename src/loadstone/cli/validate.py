"""loadstone validate."""

from pathlib import Path
from typing import Any

import click

import loadstone
from loadstone.cli import options
from loadstone.cli.output import say
from loadstone.core.errors import InputError


@click.command()
@click.argument("draws", type=options.FILE)
@click.option(
    "--data", type=options.FILE, help="The table of x.  [default: the observed data in DRAWS]"
)
@click.option(
    "--parameters",
    type=options.FILE,
    help="A saved fit whose point estimate z was sampled at.  [default: the parameters in DRAWS]",
)
@click.option("--var-name", help="The variable that holds z.")
@click.option(
    "--rename",
    multiple=True,
    metavar="ROLE=NAME",
    help="A parameter's name in DRAWS, such as loadings=W. Repeatable.",
)
@click.option("--alpha", default=0.01, show_default=True, help="The risk of a false alarm.")
@options.together(options.quiet, options.details, options.choosing, options.reading)
def validate(
    draws: Path,
    data: Path | None,
    parameters: Path | None,
    var_name: str | None,
    rename: tuple[str, ...],
    alpha: float,
    quiet: bool,
    details: bool,
    **given: Any,
) -> bool:
    """Judge the draws of z in a NetCDF file against equation 3.7.

    DRAWS may come from any sampler. Given a saved fit, this runs the fit's own validation.
    """
    import pandas as pd
    import xarray as xr

    from loadstone.analytic import Parameters
    from loadstone.cli.inputs import read_like
    from loadstone.presentation.verdicts import briefly
    from loadstone.storage import netcdf
    from loadstone.tables.reading.columns import read_table

    reading = options.take_reading(given)
    renamed = {role: name for role, _, name in (each.partition("=") for each in rename)}
    source = None if parameters is None else loadstone.load(parameters)

    def rows(like: loadstone.Fit | None) -> pd.DataFrame | None:
        if data is None:
            return None
        return read_like(like, data, reading)[0] if like else read_table(data, reading).frame

    with netcdf.reading(draws):
        tree = xr.open_datatree(draws, engine="h5netcdf", phony_dims="sort", cache=False)
    with tree:
        if "loadstone_format" in tree.attrs and not (source or var_name or rename):
            fit = loadstone.load(draws)
            verdict = fit.validate(rows(fit), alpha=alpha, progress=False if quiet else None)
        else:
            fixed = source.parameters if source else None
            if not isinstance(fixed, Parameters | None):
                raise InputError(
                    "These draws are judged against a factor model of continuous columns, so "
                    "--parameters cannot be an ordinal fit or a structural one. To check that fit, "
                    "give it as DRAWS."
                )
            verdict = loadstone.validate(
                tree, rows(source), fixed, alpha=alpha, var_name=var_name, parameter_names=renamed
            )
    if not (quiet and verdict.passed):
        say(verdict if details else briefly(verdict))
    return verdict.passed
