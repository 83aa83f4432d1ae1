"""The tables of a manuscript, as values. `as_text`, `as_latex` and `as_html` write them."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from loadstone.core import names
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import (
    CUTOFF,
    PROBABILITY,
    Estimates,
    estimates,
    grouped,
    has_intervals,
    level,
)
from loadstone.presentation.labels import Labels, column_labels
from loadstone.presentation.methods import rotation_name

type Weight = Literal["strong", "plain", "muted"]

_LONGEST_SHORT_STUB = 18


class Cell(NamedTuple):
    """A number, with the ends of its interval if it has one."""

    value: float
    ends: tuple[float, float] | None = None
    weight: Weight = "plain"


class Row(NamedTuple):
    """A name, what it stands for, and a cell or a blank under each heading."""

    name: str
    cells: list[Cell | None]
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
    """The size below which its cells are muted. Each format says how."""

    @property
    def rows(self) -> list[Row]:
        """The rows of all groups."""
        return [row for group in self.groups for row in group]

    @property
    def has_intervals(self) -> bool:
        """Whether any cell has an interval."""
        return any(cell and cell.ends for row in self.rows for cell in row.cells)

    @property
    def has_long_stubs(self) -> bool:
        """Whether the first column needs all the width that the numbers leave."""
        return any(len(row.stub) > _LONGEST_SHORT_STUB for row in self.rows)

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


def exhibits(
    solution: Solution,
    probability: float = PROBABILITY,
    cutoff: float = CUTOFF,
    labels: bool = True,
) -> list[Exhibit]:
    """Return a fit's tables: its loadings first, and then Φ if the factors correlate."""
    said = column_labels(solution.table) if labels else Labels({})
    found = [_loadings(solution, probability, cutoff, said)]
    if names.FACTOR_CORRELATION in solution.draws:
        found.append(_correlations(solution, probability))
    return found


def _loadings(solution: Solution, probability: float, cutoff: float, labels: Labels) -> Exhibit:
    draws = solution.draws
    loadings = estimates(draws, names.STANDARDIZED_LOADINGS, probability)
    cells = _cells(loadings)
    communalities = _cells(estimates(draws, names.COMMUNALITY, probability))
    explained = _cells(estimates(draws, names.VARIANCE_EXPLAINED, probability))
    q = len(explained)

    groups: dict[str, list[Row]] = {}
    for name, factor in grouped(loadings.value).items():
        i = loadings.value.index.get_loc(name)
        weighed = [_weighed(cell, cutoff) for cell in cells[i * q : (i + 1) * q]]
        row = Row(str(name), [*weighed, communalities[i]], labels.by_name.get(name, ""))
        groups.setdefault(factor, []).append(row)
    total = Row("Variance explained", [*explained, None])
    kind = "pattern loadings" if names.FACTOR_CORRELATION in draws else "loadings"
    stem = f"Each label begins “{labels.stem}”. " if labels.stem else ""
    return Exhibit(
        title=f"Standardised {kind}",
        headings=[*map(str, loadings.value.columns), "Communality"],
        groups=[*groups.values(), [total]],
        note=(
            f"N = {solution.table.statistics.n_rows:,}. {stem}"
            f"{_what_cells_are(solution, probability)} "
            f"Rotation: {rotation_name(solution.settings)}."
        ),
        cutoff=cutoff,
    )


def _correlations(solution: Solution, probability: float) -> Exhibit:
    factors = list(map(str, solution.draws.indexes[names.FACTOR]))
    cells = _cells(estimates(solution.draws, names.FACTOR_CORRELATION, probability))
    q = len(factors)
    pairs = zip(*np.triu_indices(q, 1), cells, strict=True)
    below = {(k, j): cell for j, k, cell in pairs} | {(j, j): Cell(1) for j in range(q)}
    rows = [Row(name, [below.get((j, k)) for k in range(q)]) for j, name in enumerate(factors)]
    return Exhibit("Factor correlations", factors, [rows], _what_cells_are(solution, probability))


def _cells(found: Estimates) -> list[Cell]:
    """Return a variable's cells, row by row."""
    return [
        Cell(value, None if np.isnan(lower) else (lower, upper))
        for value, lower, upper in zip(*map(np.ravel, found), strict=True)
    ]


def _weighed(cell: Cell, cutoff: float) -> Cell:
    # As printed, so that no 0.30 is muted beside another that stands out.
    return cell._replace(weight="strong" if round(abs(cell.value), 2) >= cutoff else "muted")


def _what_cells_are(solution: Solution, probability: float) -> str:
    kind = "Posterior means" if solution.settings.sampled else "Maximum-likelihood estimates"
    if has_intervals(solution.draws):
        return f"{kind}, with {level(probability)} intervals."
    return f"{kind}."
