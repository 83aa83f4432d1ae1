"""Which columns a user asked for, and which the options rule out."""

import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.reading.grid import Grid
from loadstone.tables.reading.options import Options

EXCLUDED = "was excluded"
NOT_CHOSEN = "was not chosen"


class Choice(NamedTuple):
    """What is settled about the columns before their cells are read."""

    chosen: list[str]
    """Asked for by name, and so never taken for text or an ID."""
    left_out: dict[str, str]
    id_column: str | None
    candidates: list[str]
    """The columns that are measurements, unless their cells say otherwise."""


def choose(grid: Grid, options: Options, needed: Sequence[str] | None) -> Choice:
    """Apply the options to the columns' names. If given, `needed` replaces `options.columns`."""
    names = list(grid.cells.columns)
    chosen = matching(options.columns, names)
    if needed is not None:
        chosen = [name for name in names if name in needed]
    id_column = options.id_column or grid.id_column
    for name in (id_column, options.group):
        if name is not None and name not in names:
            raise InputError(f"There is no column '{name}', only {listing(names)}.")
    if id_column is not None and id_column == options.group:
        raise InputError(f"Column '{id_column}' cannot both label the rows and make the groups.")

    left_out = dict(grid.set_aside)
    if options.columns or needed is not None:
        left_out = {name: NOT_CHOSEN for name in names if name not in chosen}
    left_out |= dict.fromkeys(matching(options.exclude, names), EXCLUDED)
    candidates = [
        name for name in names if name not in left_out and name not in (id_column, options.group)
    ]
    return Choice(chosen, left_out, id_column, candidates)


def matching(patterns: Sequence[str], names: list[str]) -> list[str]:
    """Return the columns that are named: in full, in a list with commas, or with wildcards."""
    found: list[str] = []
    for pattern in (unicodedata.normalize("NFC", each) for each in patterns):
        parts = [pattern] if pattern in names else [part.strip() for part in pattern.split(",")]
        for part in parts:
            matches = [part] if part in names else [n for n in names if fnmatchcase(n, part)]
            if not matches:
                raise InputError(f"There is no column '{part}', only {listing(names)}.")
            found += matches
    return found
