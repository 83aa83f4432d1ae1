"""loadstone invariance."""

import warnings
from pathlib import Path
from typing import Any

import click

import loadstone
from loadstone.cli import factors, options
from loadstone.cli.output import check_distinct, say
from loadstone.core import files
from loadstone.core.errors import ConvergenceWarning, InputError
from loadstone.core.specification import Specification
from loadstone.presentation.text import paragraph, to_csv

_FITS = "^(scaled_)?(chi_square|df|cfi|rmsea|srmr)$"
_CHANGES = "_diff$|^p_value$|^worst$"


@click.command()
@click.argument("table", type=options.FILE)
@options.together(factors.structuring, options.robust)
@click.option("--out", type=click.Path(path_type=Path), help="A CSV file for the whole table.")
@options.reading
def invariance(table: Path, out: Path | None, **given: Any) -> bool:
    """Test whether TABLE's columns measure the same factors in every group.

    It fits the configural, metric, scalar and strict models by maximum likelihood.
    """
    from loadstone.cli.inputs import read_for_fitting
    from loadstone.cli.request import listed_in, read_structure, without_wildcards

    reading = options.take_reading(given)
    text = factors.structure_text(given.pop("structure"), given.pop("structure_file"))
    if not text or reading.group is None:
        raise InputError("invariance needs --group, and --structure or --structure-file.")
    if out is not None:
        check_distinct(out, table)
    if given.pop("uncorrelated"):
        given["correlated"] = False
    structure = read_structure(text, table, reading)
    listed = listed_in(structure, reading)
    data = read_for_fitting(table, reading, None, Specification("fa", 0), False, listed=listed)
    structure = without_wildcards(structure, data)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        steps = loadstone.invariance(data, structure, reading.group, **given)
    for columns in (_FITS, _CHANGES):
        say(steps.filter(regex=columns).round(3).to_string(na_rep="", index_names=False) + "\n")
    for each in caught:
        say(paragraph(f"Warning: {each.message}"), error=True)
    if out is not None:
        files.write(out, to_csv(steps).encode("utf-8-sig"))
        say(f"Wrote {out}.")
    return not any(each.category is ConvergenceWarning for each in caught)
