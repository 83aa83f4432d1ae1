"""loadstone fit."""

import shlex
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

import click
from click.core import ParameterSource

import loadstone
from loadstone.cli import options
from loadstone.cli.factors import labelling, scaling, structuring
from loadstone.cli.output import check_distinct, say
from loadstone.core import files
from loadstone.core.arguments import as_probability
from loadstone.core.errors import InputError
from loadstone.core.settings import as_seed
from loadstone.presentation.text import to_csv
from loadstone.tables.reading.options import Options

_ROTATIONS = ("varimax", "quartimax", "promax", "oblimin", "geomin", "none")
_OUTPUTS = (
    "fit.nc",
    "loadings.csv",
    "loadings.html",
    "loadings.tex",
    "methods.txt",
    "scores.csv",
    "report.html",
)
_OF_A_STRUCTURE = ("parameters.csv", "diagram.svg")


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
@options.robust
@click.option("--rotation", type=click.Choice(_ROTATIONS), default="varimax", show_default=True)
@structuring
@click.option(
    "--equal",
    multiple=True,
    metavar="KINDS",
    help="What the groups share, such as loadings,intercepts. Repeatable.",
)
@options.together(scaling, labelling)
@click.option(
    "--probability",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="The level of the intervals, such as 0.95.",
)
@click.option(
    "--show-rows", is_flag=True, help="Put rows' labels and single rows' scores in the report."
)
@click.option(
    "--full-check",
    is_flag=True,
    help="With --method ml, check the scores and the PyMC models too, which compiles and samples.",
)
@options.together(options.seed, options.folder, options.quiet, options.details, options.modelling)
@click.option("--draws", type=int, help="In each chain.  [default: 1000]")
@click.option("--chains", type=int, help="[default: 4]")
@click.option("--target-accept", type=float, help="Raise it against divergences.  [default: 0.9]")
@options.together(options.choosing, options.reading)
def fit(
    table: Path,
    seed: int | None,
    out: Path,
    quiet: bool,
    details: bool,
    **given: Any,
) -> bool:
    """Fit a CSV, TSV, Excel, Parquet, SPSS or Stata TABLE, and write a report.

    Text, ID, constant and duplicated columns stay out of the model, and the output names them.
    """
    from loadstone.api.reporting import appraise, check_without_sampling, report_page
    from loadstone.api.result import solution_of
    from loadstone.cli.request import Request
    from loadstone.presentation.overview import poor_fit, with_appraisal
    from loadstone.presentation.verdicts import briefly

    reading = options.take_reading(given)
    if click.get_current_context().get_parameter_source("rotation") is ParameterSource.DEFAULT:
        given["rotation"] = None  # A structure takes none.
    seed = as_seed(seed)
    command = _command(table, given | _changed(reading) | {"seed": seed, "out": out})
    # Click lets NaN through.
    probability = as_probability(given.pop("probability"), "--probability")
    show_rows = given.pop("show_rows")
    full_check = given.pop("full_check")
    request = Request.of(given, reading, table)
    data = request.read(table, quiet)
    _prepare(out, table, _OUTPUTS + _OF_A_STRUCTURE * bool(request.structure))

    result, selection = request.fit(data, seed, quiet)
    solution = solution_of(result)
    in_full = solution.settings.method != "ml" or full_check
    verdict = result.validate(progress=not quiet) if in_full else check_without_sampling(solution)
    appraisal = appraise(solution, probability)
    page = report_page(
        solution, verdict, selection, command, probability, show_rows, not quiet, appraisal
    )
    contents = _tables(result, probability) | _of_a_structure(result, probability)
    contents["report.html"] = page.encode()
    written = [name for name in _OUTPUTS + _OF_A_STRUCTURE if name in (*_OUTPUTS, *contents)]
    with files.replacing([out / name for name in written]) as drafts:
        draft = dict(zip(written, drafts, strict=True))
        result.save(draft["fit.nc"])
        for name, content in contents.items():
            draft[name].write_bytes(content)

    if selection and (not quiet or selection.n_factors == 0):
        anyway = "" if selection.n_factors else " One factor was fitted all the same."
        say(fill(selection.reason + anyway, 96) + "\n", error=quiet)
    for name in _OF_A_STRUCTURE:
        if name not in written and (out / name).exists():
            say(f"Note: {out / name} is not of this fit.", error=True)
    if quiet:
        for sentence in filter(None, (poor_fit(appraisal), *result.warnings, *verdict.findings)):
            say(f"Warning: {sentence}", error=True)
    else:
        say(f"{with_appraisal(solution, probability, appraisal)}\n")
        say(f"{verdict if details else briefly(verdict)}\n")
        if data.rows_in_memory.empty:
            say("A matrix has no rows to score, so scores.csv is empty.")
        elif not solution.factors:
            say("The model has no factor, so loadings.csv and scores.csv are empty.")
        elif not in_full:
            say("Nothing was sampled, so the scores were not checked. --full-check does that.")
        say(f"Wrote in {out}: {', '.join(written)}.\nThe seed was {seed}.")
    return result.converged and verdict.passed


def _prepare(out: Path, table: Path, names: tuple[str, ...]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. See --out.") from error
    for name in names:
        check_distinct(out / name, table)


def _tables(result: "loadstone.Fit", probability: float) -> dict[str, bytes]:
    """Return the content of each file of text, but for the report."""
    import pandas as pd

    from loadstone.api.result import solution_of
    from loadstone.presentation.estimates import loadings_frame

    solution = solution_of(result)
    loadings = loadings_frame(solution, probability) if solution.factors else pd.DataFrame()
    scores = result.scores() if solution.has_scores else pd.DataFrame()
    # Excel and Word take a file for UTF-8 only if it has the byte-order mark.
    return {
        "loadings.csv": to_csv(loadings).encode("utf-8-sig"),
        "loadings.html": f"{result.table('html', probability)}\n".encode(),
        "loadings.tex": f"{result.table('latex', probability)}\n".encode(),
        "methods.txt": f"{result.methods(probability)}\n".encode("utf-8-sig"),
        "scores.csv": to_csv(scores).encode("utf-8-sig"),
    }


def _of_a_structure(result: "loadstone.Fit", probability: float) -> dict[str, bytes]:
    """Return the table of parameters and, unless it is too large, the diagram."""
    from loadstone.api.result import solution_of
    from loadstone.presentation.figures.diagram import why_no_diagram
    from loadstone.presentation.report import as_svg

    solution = solution_of(result)
    if not solution.settings.specification.has_structure:
        return {}
    table = result.parameter_table(probability).set_index(["lhs", "op", "rhs", "group", "label"])
    contents = {"parameters.csv": to_csv(table).encode("utf-8-sig")}
    if not why_no_diagram(solution):
        contents["diagram.svg"] = as_svg(result.diagram)
    return contents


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
