"""The options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from loadstone.tables.reading.options import Options, is_separator

type _Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def together(*decorators: _Decorator) -> _Decorator:
    """Return one decorator that adds all these options, in this order."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _one_character(_context: object, _parameter: object, value: str | None) -> str | None:
    if value in ("tab", r"\t"):
        return "\t"
    if value is not None and not is_separator(value):
        raise click.BadParameter("give one character, or 'tab'.")
    return value


reading = together(
    click.option("--id", "id_column", metavar="NAME", help="The column that labels the rows."),
    click.option(
        "--missing",
        multiple=True,
        metavar="CODE",
        help="A code for missing, such as -99 or '9 in age'. Repeatable.",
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
    click.option(
        "--sheet",
        metavar="NAME",
        help="The sheet of a workbook.  [default: the first with numbers]",
    ),
    click.option(
        "--skip-rows", type=click.IntRange(0), default=0, help="Lines to skip at the top."
    ),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names."),
)
choosing = together(
    click.option(
        "--columns", multiple=True, metavar="NAMES", help="Use only these: a,b,c or 'item*'."
    ),
    click.option("--exclude", multiple=True, metavar="NAMES", help="Leave these out."),
)
modelling = together(
    click.option("--standardize", is_flag=True, help="For PPCA: give each column unit variance."),
    click.option(
        "--n-rows",
        type=int,
        help="TABLE is the covariance or correlation matrix of this many rows, or its triangle.",
    ),
)
quiet = click.option(
    "--quiet", "-q", is_flag=True, help="Show no progress; print only what needs attention."
)
details = click.option(
    "--details", is_flag=True, help="Print the table of checks even if they all pass."
)
seed = click.option("--seed", type=click.IntRange(0), help="The same seed gives the same result.")
folder = click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="results",
    show_default=True,
    help="The folder for the fit, its tables and its report.",
)
method = click.option(
    "--method",
    type=click.Choice(["nuts", "ml", "wls"]),
    default="nuts",
    show_default=True,
    help="The posterior by NUTS, maximum likelihood or, for ordinal columns, least squares.",
)
robust = click.option(
    "--robust", is_flag=True, help="By maximum likelihood, errors and tests for non-normal columns."
)


def take_reading(given: dict[str, Any]) -> Options:
    """Take the options for reading a table out of a command's."""
    names = [each.name for each in fields(Options) if each.name in given]
    return Options(**{name: given.pop(name) for name in names})
