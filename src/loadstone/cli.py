"""The command line: its options, its messages and its exit statuses."""

import logging
import warnings
from collections.abc import Callable
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import click

from loadstone.errors import InputError
from loadstone.reading.options import Options
from loadstone.text import say

type _Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_ROTATIONS = ("varimax", "quartimax", "promax", "oblimin", "none")


def _options(*decorators: _Decorator) -> _Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _one_character(_context: object, _parameter: object, value: str | None) -> str | None:
    value = "\t" if value in ("tab", r"\t") else value
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise click.BadParameter("give one character, or 'tab'.")
    return value


_reading = _options(
    click.option("--id", "id_column", metavar="NAME", help="The column that labels the rows."),
    click.option(
        "--missing",
        multiple=True,
        metavar="CODE",
        help="A code for missing, such as -99. Repeatable.",
    ),
    click.option(
        "--encoding", default=Options.encoding, help="Such as cp1252 or utf-16.  [default: UTF-8]"
    ),
    click.option(
        "--separator", callback=_one_character, help="Between fields.  [default: , ; | or tab]"
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: as found]"
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: the first]"),
    click.option("--skip-rows", type=click.IntRange(0), default=0, help="Lines above the header."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
)
_choosing = _options(
    click.option(
        "--columns", multiple=True, metavar="NAMES", help="Use only these: a,b,c or 'item*'."
    ),
    click.option("--exclude", multiple=True, metavar="NAMES", help="Leave these out."),
)
_modelling = _options(
    click.option("--standardize", is_flag=True, help="For PPCA: give each column unit variance."),
    click.option(
        "--n-rows",
        type=int,
        help="TABLE is the covariance or correlation matrix of this many rows.",
    ),
)
_quiet = click.option(
    "--quiet", "-q", is_flag=True, help="Show no progress; print only what needs attention."
)
_seed = click.option("--seed", type=click.IntRange(0), help="The same seed gives the same result.")
_folder = click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results",
    show_default=True,
    help="The folder for fit.nc, loadings.csv, scores.csv and report.html.",
)
_method = click.option(
    "--method",
    type=click.Choice(["nuts", "ml"]),
    default="nuts",
    show_default=True,
    help="The posterior by NUTS, or maximum likelihood.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="loadstone")
def command() -> None:
    """Bayesian factor analysis and probabilistic PCA, proven against the closed form.

    Start with `loadstone demo`. Exit status: 0 for a sound result; 1 if it did not converge or
    validation did not pass (files are still written); 2 for bad input.
    """


@command.command()
@_folder
@_quiet
@click.pass_context
def demo(context: click.Context, out: Path, quiet: bool) -> Any:
    """Fit 3 factors to the Holzinger-Swineford ability tests."""
    if not quiet:
        click.echo("Nine ability tests of 301 pupils (Holzinger and Swineford, 1939).\n")
    with as_file(files("loadstone") / "data" / "holzinger_swineford.csv") as table:
        return context.invoke(fit, table=table, factors=3, seed=1939, out=out, quiet=quiet)


@command.command()
@click.argument("table", type=_FILE)
@click.option(
    "--factors", type=click.IntRange(1), help="How many.  [default: chosen from the data]"
)
@click.option(
    "--model",
    type=click.Choice(["fa", "ppca"]),
    default="fa",
    show_default=True,
    help="Factor analysis, or probabilistic PCA.",
)
@_method
@click.option("--rotation", type=click.Choice(_ROTATIONS), default="varimax", show_default=True)
@_options(_seed, _folder, _quiet, _modelling)
@click.option("--draws", type=int, help="In each chain.  [default: 1000]")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--target-accept", type=float, help="Raise it against divergences.  [default: 0.9]")
@_options(_choosing, _reading)
def fit(**options: Any) -> bool:
    """Fit a CSV, TSV, Excel or Parquet TABLE, and write a report.

    Text, ID, constant and duplicated columns stay out of the model, and the output names them.
    """
    from loadstone import commands

    return commands.fit(_reading_options(options), **options)


@command.command()
@click.argument("saved", metavar="FIT", type=_FILE)
@click.argument("table", type=_FILE)
@click.option("--out", type=click.Path(path_type=Path), help="A CSV file.  [default: print it]")
@_options(_quiet, _reading)
def score(**options: Any) -> bool:
    """Score the rows of TABLE with a saved FIT.

    Columns are matched by name, and cells may be missing.
    """
    from loadstone import commands

    return commands.score(_reading_options(options), **options)


@command.command()
@click.argument("table", type=_FILE)
@click.option(
    "--max-factors",
    type=click.IntRange(1),
    help="The most to try.  [default: 8, or more if the data call for it]",
)
@click.option("--model", type=click.Choice(["fa", "ppca", "both"]), default="fa", show_default=True)
@_options(_method, _seed, _quiet, _modelling, _choosing, _reading)
def select(**options: Any) -> bool:
    """Weigh the evidence for each number of factors in TABLE."""
    from loadstone import commands

    return commands.select(_reading_options(options), **options)


@command.command()
@click.argument("draws", type=_FILE)
@click.option("--data", type=_FILE, help="The table of x.  [default: the observed data in DRAWS]")
@click.option(
    "--parameters",
    type=_FILE,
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
@_options(_quiet, _choosing, _reading)
def validate(**options: Any) -> bool:
    """Judge the draws of z in a NetCDF file against equation 3.7.

    DRAWS may come from any sampler. Given a saved fit, this runs the fit's own validation.
    """
    from loadstone import commands

    return commands.validate(_reading_options(options), **options)


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            sound = command.main(arguments, "loadstone", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        say("Interrupted.", error=True)
        return 130
    except InputError as error:
        say(f"Error: {error}", error=True)
        return 2
    except OSError as error:
        say(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.",
            error=True,
        )
        return 2
    finally:
        logging.disable(logging.NOTSET)
    return 1 if sound is False else 0


def _reading_options(options: dict[str, Any]) -> Options:
    """Take the options for reading a table out of a command's."""
    return Options(**{name: options.pop(name) for name in vars(Options()) if name in options})
