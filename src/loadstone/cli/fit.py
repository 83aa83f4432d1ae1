"""loadstone fit."""

import shlex
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

import click

import loadstone
from loadstone.cli import options
from loadstone.cli.paths import check_distinct
from loadstone.cli.terminal import say
from loadstone.cli.verdicts import details_option
from loadstone.core import files
from loadstone.core.errors import InputError
from loadstone.core.settings import as_seed
from loadstone.core.specification import Specification
from loadstone.presentation.text import to_csv
from loadstone.tables.reading.options import Options

_ROTATIONS = ("varimax", "quartimax", "promax", "oblimin", "none")
_OUTPUTS = ("fit.nc", "loadings.csv", "scores.csv", "report.html")


@click.command()
@click.argument("table", type=options.FILE)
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
@options.method
@click.option("--rotation", type=click.Choice(_ROTATIONS), default="varimax", show_default=True)
@options.together(options.seed, options.folder, options.quiet, details_option, options.modelling)
@click.option("--draws", type=int, help="In each chain.  [default: 1000]")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--target-accept", type=float, help="Raise it against divergences.  [default: 0.9]")
@options.together(options.choosing, options.reading)
def fit(
    table: Path,
    factors: int | None,
    seed: int | None,
    out: Path,
    quiet: bool,
    details: bool,
    **given: Any,
) -> bool:
    """Fit a CSV, TSV, Excel, Parquet, SPSS or Stata TABLE, and write a report.

    Text, ID, constant and duplicated columns stay out of the model, and the output names them.
    """
    from loadstone.cli.inputs import read_for_fitting
    from loadstone.presentation.verdicts import briefly

    reading = options.take_reading(given)
    n_rows = given.pop("n_rows")
    arguments = {name: value for name, value in given.items() if value is not None}
    seed = as_seed(seed)
    specification = Specification(arguments["model"], 0, arguments["standardize"])
    data = read_for_fitting(table, reading, n_rows, specification, quiet)
    paths = _prepare(out, table)

    selection = None
    n_factors = factors
    if n_factors is None:
        selection = loadstone.select(
            data,
            None,
            specification.family,
            "ml",
            seed,
            standardize=specification.standardize,
            progress=not quiet,
        )
        n_factors = max(selection.n_factors, 1)
    result = loadstone.fit(data, n_factors, seed=seed, progress=not quiet, **arguments)
    has_rows = data.frame is not None
    verdict = result.validate(progress=not quiet)
    flags = {"factors": factors, "n_rows": n_rows, **arguments}
    command = _command(table, flags | _changed(reading) | {"seed": seed, "out": out})
    with files.replacing(paths) as (saved, loadings, scores, page):
        result.report(
            page, verdict=verdict, selection=selection, command=command, progress=not quiet
        )
        result.save(saved)
        _write_tables(result, has_rows, loadings, scores)

    if selection and (not quiet or selection.n_factors == 0):
        anyway = "" if selection.n_factors else " One factor was fitted all the same."
        say(fill(selection.reason + anyway, 96) + "\n", error=quiet)
    if quiet:
        for sentence in (*result.warnings, *verdict.findings):
            say(f"Warning: {sentence}", error=True)
    else:
        say(f"{result}\n\n{verdict if details else briefly(verdict)}\n")
        if not has_rows:
            say("A matrix has no rows to score, so scores.csv is empty.")
        say(f"Wrote {', '.join(_OUTPUTS)} in {out}. The seed was {seed}.")
    return result.converged and verdict.passed


def _prepare(out: Path, table: Path) -> list[Path]:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. See --out.") from error
    paths = [out / name for name in _OUTPUTS]
    for path in paths:
        check_distinct(path, table)
    return paths


def _write_tables(result: "loadstone.Fit", has_rows: bool, loadings: Path, scores: Path) -> None:
    import pandas as pd

    from loadstone.presentation.overview import loadings_table

    draws = result.idata["posterior" if "posterior" in result.idata else "estimate"].to_dataset()
    loadings.write_bytes(to_csv(loadings_table(draws)).encode("utf-8-sig"))
    scores.write_bytes(to_csv(result.scores() if has_rows else pd.DataFrame()).encode("utf-8-sig"))


def _changed(reading: Options) -> dict[str, Any]:
    return {name: v for name, v in asdict(reading).items() if v != getattr(Options, name)}


def _command(table: Path, flags: dict[str, Any]) -> str:
    """Spell out the command that repeats this fit."""
    words = ["loadstone", "fit", str(table)]
    for name, value in flags.items():
        flag = "--id" if name == "id_column" else f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif name == "header":
            words.append("--no-header")
        elif isinstance(value, tuple):
            words += [word for each in value for word in (flag, str(each))]
        elif value is not None and value is not False:
            words += [flag, str(value)]
    return shlex.join(words)
