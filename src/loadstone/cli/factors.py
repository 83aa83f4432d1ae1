"""The options that say which factors to fit and how to show them, and their parsing."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from loadstone.cli import options
from loadstone.core.errors import InputError

_LINE = re.compile(r"(?P<factor>.+?)(?P<sign>:|=~)(?P<columns>.*\S.*)")
_QUOTED = re.compile(r'"[^"]*"')

structuring = options.together(
    click.option(
        "--structure",
        multiple=True,
        metavar="LINE",
        help="A confirmatory factor: 'visual: x1 x2 x3'. Part names that hold spaces by commas. "
        "Wildcards work. Or else lavaan's syntax: 'visual =~ x1 + x2 + x3; x1 ~~ x2'. Repeatable.",
    ),
    click.option("--structure-file", type=options.FILE, help="A file of such lines."),
    click.option(
        "--uncorrelated", is_flag=True, help="The structure's factors, as in a bifactor model."
    ),
    click.option("--group", metavar="NAME", help="The column that divides the rows into groups."),
    click.option(
        "--free",
        multiple=True,
        metavar="PARAMETER",
        help="One that the groups do not share: 'x3 ~ 1'. Repeatable.",
    ),
)
scaling = options.together(
    click.option(
        "--ordinal", is_flag=True, help="All columns are ratings, votes or yes/no answers."
    ),
    click.option(
        "--ordinal-columns",
        multiple=True,
        metavar="NAMES",
        help="Only these are. Commas and wildcards work. Repeatable.",
    ),
)
labelling = options.together(
    click.option(
        "--name", multiple=True, metavar="OLD=NEW", help="Such as F1=Anxiety. Repeatable."
    ),
    click.option("--flip", multiple=True, metavar="FACTOR", help="Reverse its sign. Repeatable."),
)


def take_ordinal(given: dict[str, Any]) -> tuple[str, ...]:
    """Take the ordinal columns' names or wildcards out of a command's options."""
    ordinal: tuple[str, ...] = given.pop("ordinal_columns")
    if given.pop("ordinal"):
        if ordinal:
            raise InputError("--ordinal means all columns, so leave out --ordinal-columns.")
        ordinal = ("*",)
    if ordinal and given["n_rows"] is not None:
        raise InputError("An ordinal model needs the rows, and --n-rows means a matrix.")
    return ordinal


def structure_text(lines: Sequence[str], path: Path | None) -> str:
    """Return a file's lines, and then these."""
    if not all(any(map(_says_something, each.splitlines())) for each in lines):
        raise InputError("--structure is empty. Give a line such as 'visual: x1 x2 x3'.")
    return "\n".join([*(_lines_of(path) if path else ()), *lines])


def as_lists(text: str) -> dict[str, list[str]]:
    """Return each factor's columns or wildcards, from text that has a factor on every line."""
    structure = {}
    for line in filter(_says_something, text.splitlines()):
        factor, columns = _factor(line.strip())
        if factor in structure:
            raise InputError(f"The structure lists the factor '{factor}' twice.")
        structure[factor] = columns
    return structure


def read_names(pairs: Sequence[str]) -> dict[str, str]:
    """Return each renamed factor's new name."""
    names = {}
    for pair in pairs:
        old, sign, new = (each.strip() for each in pair.partition("="))
        if not sign:
            raise InputError(f"--name takes OLD=NEW, such as F1=Anxiety, but has '{pair}'.")
        if old in names:
            raise InputError(f"--name renames '{old}' twice.")
        names[old] = new
    return names


def _lines_of(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from error
    if not any(map(_says_something, lines)):
        raise InputError(f"{path} lists no factor. Write a line such as 'visual: x1 x2 x3'.")
    return lines


def _says_something(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _factor(line: str) -> tuple[str, list[str]]:
    """Read 'f: a b', 'f: a, b' or lavaan's 'f =~ a + b'. Double quotes keep a name whole."""
    match = _LINE.fullmatch(line)
    if match is None:
        raise InputError(
            f"A line of a structure gives a factor and its columns, as in 'visual: x1 x2 x3', but "
            f"one is '{line}'. For a file of them, use --structure-file."
        )
    columns = match["columns"].replace("\t", " ")
    between = "," if "," in _QUOTED.sub("", columns) else " "
    if match["sign"] == "=~":
        between = "+"
    (parts,) = csv.reader([columns], delimiter=between, skipinitialspace=True)
    return match["factor"].strip(), [each.strip() for each in parts if each.strip()]
