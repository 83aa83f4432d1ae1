"""What each command does. Each returns whether its result is sound."""

import shlex
from dataclasses import replace
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd
import xarray as xr

from loadstone import files, names, storage, summaries
from loadstone.checks import listing
from loadstone.errors import InputError
from loadstone.fitting import fit_table
from loadstone.progress import showing
from loadstone.reading.columns import read_table
from loadstone.reading.options import Options
from loadstone.result import Fit, load
from loadstone.selection import select_table
from loadstone.settings import MODELS, Settings, as_seed
from loadstone.table import Table, as_table, usable
from loadstone.text import say, to_csv, write_out
from loadstone.validation import conditional

_OUTPUTS = ("fit.nc", "loadings.csv", "scores.csv", "report.html")


def fit(
    reading: Options,
    table: Path,
    factors: int | None,
    out: Path,
    quiet: bool,
    n_rows: int | None,
    seed: int | None,
    **arguments: Any,
) -> bool:
    """Fit, validate, and write the four files together."""
    given = {name: value for name, value in arguments.items() if value is not None}
    settings = Settings(factors or 1, seed=as_seed(seed), **given)
    data = _read(table, reading, n_rows, settings.model, settings.standardize, quiet)
    paths = _prepare(out, table)
    command = _command(table, reading, out, settings.seed, factors=factors, n_rows=n_rows, **given)
    selection = verdict = None
    with showing(not quiet) as stages:
        if factors is None:
            models, standardize = [settings.model], settings.standardize
            selection = select_table(data, None, models, "ml", settings.seed, standardize, stages)
            settings = replace(settings, n_factors=max(selection.n_factors, 1))
        result = fit_table(data, settings, stages)
        if data.frame is not None:
            verdict = result._validate(data.frame, stages)
        from loadstone.report import render

        page = render(result, verdict, stages, selection, command)
        scores = pd.DataFrame() if data.frame is None else result.scores()
        tables = (to_csv(each).encode("utf-8-sig") for each in (_loadings(result), scores))
        files.write(dict(zip(paths, (result._to_bytes(), *tables, page.encode()), strict=True)))

    if selection and (not quiet or selection.n_factors == 0):
        anyway = "" if selection.n_factors else " One factor was fitted all the same."
        say(fill(selection.reason + anyway, 96) + "\n", error=quiet)
    if quiet:
        for sentence in (*result.warnings, *(() if verdict is None else verdict.findings)):
            say(f"Warning: {sentence}", error=True)
    else:
        no_rows = "A matrix has no rows to validate or to score, so scores.csv is empty."
        say(f"{result}\n\n{no_rows if verdict is None else verdict}\n")
        say(f"Wrote {', '.join(_OUTPUTS)} in {out}. The seed was {settings.seed}.")
    return result.converged and (verdict is None or verdict.passed)


def score(reading: Options, saved: Path, table: Path, out: Path | None, quiet: bool) -> bool:
    """Score a table's rows."""
    result = load(saved)
    if out is not None:
        _check_distinct(out, table, saved)
    data = _read_like(result, table, reading)
    text = to_csv(result.scores(data.frame))
    for note in (*data.notes, *(() if result.converged else result.warnings[:1])):
        say(f"Note: {note}", error=True)
    if out is None:
        write_out(text)
    else:
        files.write({out: text.encode("utf-8-sig")})
        if not quiet:
            say(f"Wrote {out}.")
    return result.converged


def select(
    reading: Options,
    table: Path,
    max_factors: int | None,
    model: str,
    method: str,
    seed: int | None,
    quiet: bool,
    standardize: bool,
    n_rows: int | None,
) -> bool:
    """Print the evidence for each number of factors or, if quiet, only the recommended number."""
    models = list(MODELS) if model == "both" else [model]
    data = _read(table, reading, n_rows, models[0], standardize, quiet)
    with showing(not quiet) as stages:
        found = select_table(data, max_factors, models, method, as_seed(seed), standardize, stages)
    say(found.n_factors if quiet else found)
    return True


def validate(
    reading: Options,
    draws: Path,
    data: Path | None,
    parameters: Path | None,
    var_name: str | None,
    rename: tuple[str, ...],
    alpha: float,
    quiet: bool,
) -> bool:
    """Judge the draws in a file."""
    renamed = {role: name for role, _, name in (each.partition("=") for each in rename)}
    source = None if parameters is None else load(parameters)
    fixed, x = source.parameters if source else None, None
    if data is not None and source:
        x = source._rows(_read_like(source, data, reading).frame, "Validation")
    elif data is not None:
        x = read_table(data, reading).frame
    with storage.reading(draws):
        tree = xr.open_datatree(draws, engine="h5netcdf", phony_dims="sort", cache=False)
    with tree:
        if "loadstone_format" in tree.attrs and not (fixed or var_name or rename):
            verdict = load(draws).validate(x, alpha=alpha, progress=False if quiet else None)
        else:
            verdict = conditional.validate(
                tree, x, fixed, alpha=alpha, var_name=var_name, parameter_names=renamed
            )
    if not (quiet and verdict.passed):
        say(verdict)
    return verdict.passed


def _read(
    path: Path, reading: Options, n_rows: int | None, model: str, scaled: bool, quiet: bool
) -> Table:
    """Read a table, and say what was left out of it. Even a quiet run says so."""
    read = read_table(path, reading)
    frame = read.rows("Reading")
    if n_rows is not None and set(frame.columns) <= set(frame.index):
        frame = frame.loc[frame.columns]  # A column that is left out of a matrix takes its row.
    table = replace(
        as_table(frame, n_rows),
        left_out=read.left_out,
        notes=read.notes,
        missing_codes=read.missing_codes,
    )
    table = usable(table, model, drop=True, scaled=scaled)
    groups = table.left_out_by_reason().items()
    lines = [f"Left out, as it {why}: {listing(group)}." for why, group in groups]
    for line in (*lines, *(f"Note: {note}" for note in table.notes)):
        say(fill(line, 96, subsequent_indent="  "), error=quiet)
    return table


def _read_like(result: Fit, path: Path, reading: Options) -> Table:
    """Read the columns of a fit, with its codes for missing."""
    fitted = result._problem.table
    reading = replace(reading, missing=(*reading.missing, *fitted.missing_codes))
    return read_table(path, reading, needed=list(map(str, fitted.columns)))


def _prepare(out: Path, table: Path) -> list[Path]:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. See --out.") from error
    paths = [out / name for name in _OUTPUTS]
    for path in paths:
        _check_distinct(path, table)
    return paths


def _check_distinct(path: Path, *inputs: Path) -> None:
    files.check_writable(path)
    if path.exists() and any(path.samefile(each) for each in inputs):
        raise InputError(f"Writing {path} would destroy the input. Choose another --out.")


def _loadings(result: Fit) -> pd.DataFrame:
    """Return the standardised loadings and their intervals, then the same in the data's units."""
    draws, parts = result._draws, []
    for name, suffix in ((names.STANDARDIZED_LOADINGS, ""), (names.LOADINGS, "_raw")):
        parts.append(summaries.point(draws, name).add_suffix(suffix))
        if names.DRAW in draws.dims:
            lower, upper = summaries.interval(draws, name)
            parts += [lower.add_suffix(f"{suffix}_lower"), upper.add_suffix(f"{suffix}_upper")]
    shares = {names.COMMUNALITY: result.communalities, names.UNIQUENESS: result.uniquenesses}
    return pd.concat(parts, axis=1).assign(**shares)


def _command(table: Path, reading: Options, out: Path, seed: int, **arguments: Any) -> str:
    """Spell out the command that repeats this fit."""
    defaults = vars(Options())
    changed = {name: value for name, value in vars(reading).items() if value != defaults[name]}
    words = ["loadstone", "fit", str(table)]
    for name, value in (arguments | changed | {"seed": seed, "out": out}).items():
        flag = "--id" if name == "id_column" else f"--{name.replace('_', '-')}"
        if name == "header" or value is True:
            words.append(flag if value else "--no-header")
        elif value is not None and value is not False:
            for each in value if isinstance(value, tuple) else [value]:
                words += [flag, str(each)]
    return shlex.join(words)
