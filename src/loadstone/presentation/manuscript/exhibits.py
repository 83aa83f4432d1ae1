"""The tables of a manuscript, as values. `as_text`, `as_latex` and `as_html` write them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loadstone.core import names
from loadstone.core.categories import Categories
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import Estimates, Weight, estimates
from loadstone.presentation.kinds.results import result_words
from loadstone.presentation.text import for_print

# In letters.
_LONGEST_SHORT_STUB = 18
_NARROW = 6
_ROOM = 48
_ROOM_BESIDE_LONG_STUBS = 36


class Cell(NamedTuple):
    """A number, with the ends of its interval if it has one."""

    value: float
    ends: tuple[float, float] | None = None
    weight: Weight = "plain"
    decimals: int | None = None
    """Those of a number in the data's units. Any other is written like a correlation."""

    def for_print(self, minus: str = "−") -> list[str]:
        """Write the number, and then any ends, as journals do."""
        if self.weight == "fixed":
            return [f"{self.value:zg}".replace("-", minus)]
        numbers = (self.value, *(self.ends or ()))
        if self.decimals is None:
            return [for_print(each, minus) for each in numbers]
        return [f"{each:z.{self.decimals}f}".replace("-", minus) for each in numbers]


class Row(NamedTuple):
    """A name, what it stands for, and a cell or a blank under each heading."""

    name: str
    cells: Sequence[Cell | None]
    label: str = ""

    @property
    def stub(self) -> str:
        """The name and the label together."""
        return f"{self.name}: {self.label}" if self.label else self.name


@dataclass(frozen=True)
class Exhibit:
    """A table, with its rows in groups."""

    title: str
    headings: list[str]
    groups: list[list[Row]]
    note: str = ""
    cutoff: float | None = None
    """The size from which its cells are strong. Each format says how it shows that."""
    n_factors: int = 0
    """How many of its first headings are factors' names."""
    subtitles: Sequence[str] = ()
    """A line above each group of rows, if they have any."""

    @property
    def parts(self) -> list[tuple[str, list[Row]]]:
        """Each group of rows, after its subtitle or else an empty one."""
        return list(zip(self.subtitles or [""] * len(self.groups), self.groups, strict=True))

    @property
    def rows(self) -> list[Row]:
        """The rows of all groups."""
        return [row for group in self.groups for row in group]

    @property
    def has_intervals(self) -> bool:
        """Whether any cell has an interval."""
        return any(cell and cell.ends for row in self.rows for cell in row.cells)

    @property
    def has_muted_cells(self) -> bool:
        """Whether any cell is muted."""
        return any(cell and cell.weight == "muted" for row in self.rows for cell in row.cells)

    @property
    def has_long_stubs(self) -> bool:
        """Whether the first column needs all the width that the numbers leave."""
        return any(len(row.stub) > _LONGEST_SHORT_STUB for row in self.rows)

    def for_a_page(self) -> "Exhibit":
        """Move the factors' names to the note, and number them, if they would crowd a page."""
        factors = self.headings[: self.n_factors]
        room = _ROOM_BESIDE_LONG_STUBS if self.has_long_stubs else _ROOM
        if sum(len(each) for each in factors if len(each) > _NARROW) <= room:
            return self
        numbers = [str(j + 1) for j in range(len(factors))]
        key = "; ".join(map(" = ".join, zip(numbers, factors, strict=True)))
        headings = [*numbers, *self.headings[self.n_factors :]]
        return replace(self, headings=headings, note=f"{key}. {self.note}")

    def panels(self, most: int) -> list["Exhibit"]:
        """Split a wide table evenly into tables of at most so many columns."""
        positions = np.arange(len(self.headings))
        first, *later = (
            self._part(slice(each[0], each[-1] + 1))
            for each in np.array_split(positions, -(-len(positions) // most))
        )
        return [first, *(replace(each, title=f"{self.title}, continued") for each in later)]

    def _part(self, columns: slice) -> "Exhibit":
        groups = [[row._replace(cells=row.cells[columns]) for row in rows] for rows in self.groups]
        return replace(self, headings=self.headings[columns], groups=groups)


def thresholds_exhibit(solution: Solution, categories: Categories, probability: float) -> Exhibit:
    """Tabulate the thresholds, with a heading for each place among a column's."""
    cells = iter(cells_of(estimates(solution, names.THRESHOLDS, probability)))
    rows = [
        Row(str(name), [next(cells) if each else None for each in has])
        for name, has in zip(categories.columns, categories.has_threshold, strict=True)
        if has.any()
    ]
    note = (
        "Threshold k is the value of a column's standardised latent response that parts its lowest "
        f"k categories from the others. {what_cells_are(solution, probability)}"
    )
    return Exhibit("Thresholds", [str(k + 1) for k in range(len(rows[0].cells))], [rows], note)


def cells_of(found: Estimates) -> list[Cell]:
    """Return a variable's cells, row by row."""
    return [
        Cell(value, None if np.isnan(lower) else (lower, upper))
        for value, lower, upper in zip(*map(np.ravel, found), strict=True)
    ]


def what_cells_are(solution: Solution, probability: float | None) -> str:
    """Say, for a table's note, how its estimates and any intervals were found."""
    if probability is None:
        return "Fit.table adds the intervals of these estimates."
    return result_words(solution).note(probability)
