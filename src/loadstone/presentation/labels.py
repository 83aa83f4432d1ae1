"""What a table's file says of its columns, such as each item's question."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from loadstone.presentation.text import shortened
from loadstone.tables.table import Table

_SHORTEST_STEM = 4  # In words.


class Labels(NamedTuple):
    """The columns' labels. A long beginning that all of them share is held once, as the stem."""

    by_name: Mapping[Any, str]
    stem: str = ""

    def beside(self, name: Any, most: int) -> str:
        """Return a column's name, and as much of any label as fits in so many letters."""
        if name not in self.by_name:
            return str(name)
        short = shortened(name, most // 2)
        return f"{short}: {shortened(self.by_name[name], most - len(short) - 2)}"


def column_labels(table: Table) -> Labels:
    """Return the labels that add something to their columns' names."""
    words = {name: table.labels.get(name, "").split() for name in table.columns}
    words = {name: each for name, each in words.items() if " ".join(each) not in ("", name)}
    # Every label keeps its last word.
    in_step = zip(*(each[:-1] for each in words.values()), strict=False)
    stem = [each[0] for each in takewhile(lambda each: len(set(each)) == 1, in_step)]
    if len(words) < 2 or len(stem) < _SHORTEST_STEM:
        stem = []
    mark = "… " if stem else ""
    rests = {name: mark + " ".join(each[len(stem) :]) for name, each in words.items()}
    return Labels(rests, " ".join(stem))
