"""The table of parameters: one row for each cell of a structural model that is not simply zero.

Factors and columns make one vector v = m + Av + u, with u ~ N(0, S). Loadings and slopes are the
cells of A, variances and covariances those of S, and intercepts and means those of m.
"""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.core.structural.expressions import Definition, Step
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN, SLOPE

FIXED = -1


class Cell(NamedTuple):
    """One parameter in one group."""

    lhs: str
    op: str
    rhs: str
    group: int
    label: str = ""
    unknown: int = FIXED
    """Which of the model's unknowns it is. Cells that are held equal share one."""
    value: float = 0.0
    """Its value, if it is fixed."""

    @property
    def name(self) -> str:
        """The parameter as the syntax writes it."""
        return f"{self.lhs} ~ 1" if self.op == MEAN else f"{self.lhs} {self.op} {self.rhs}"

    @property
    def is_variance(self) -> bool:
        """Whether it lies on the diagonal of S."""
        return self.op == COVARIANCE and self.lhs == self.rhs


class Places(NamedTuple):
    """The cells as arrays, with the variables numbered: the factors first, and then the columns."""

    op: NDArray[np.str_]
    group: NDArray[np.intp]
    row: NDArray[np.intp]
    """In A, the variable that the path leads to."""
    column: NDArray[np.intp]
    """In A, the variable that the path comes from. For a mean, the same as its row."""
    unknown: NDArray[np.intp]
    value: Array

    def at(self, cells: NDArray[np.intp] | NDArray[np.bool_]) -> "Places":
        """Return the places of some of the cells."""
        return Places._make(each[cells] for each in self)


class Request(NamedTuple):
    """The arguments of `fit` that a table was made from."""

    structure: str | dict[str, list[str]]
    group: str | None = None
    equal: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    correlated: bool | None = None
    unit_variance: bool = False
    """Whether a factor's variance is fixed at 1, in place of its first loading."""


@dataclass(frozen=True)
class ParameterTable:
    """A structural model, as a plain value."""

    request: Request = field(compare=False)
    factors: tuple[str, ...]
    columns: tuple[str, ...]
    covariates: tuple[str, ...]
    """The columns that only predict. The model is conditional on them, and their cells are fixed
    at their means and covariances in the data."""
    groups: tuple[str, ...]
    """The groups' labels. A model without groups has one, whose label is empty."""
    cells: tuple[Cell, ...]
    definitions: tuple[Definition, ...]
    has_mean_structure: bool
    """Whether the model says something of the means, which its fit indices then count."""
    anchors: tuple[tuple[int, float], ...] = ()
    """The loadings that set factors' scales in place of weak first ones: each cell, and value."""
    centers: tuple[float, ...] = ()
    """Each variable's typical value, which priors and starts follow."""
    units: tuple[float, ...] = ()
    """Each variable's typical spread, likewise. A factor's is on the scale of its anchor."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The entries of v."""
        return self.factors + self.columns

    @cached_property
    def is_covariate(self) -> NDArray[np.bool_]:
        """Which of the columns the model is conditional on."""
        return np.isin(self.columns, self.covariates)

    @cached_property
    def predicted(self) -> frozenset[str]:
        """The variables that a path leads to, whose cells in S and m are those of a residual."""
        paths = (cell for cell in self.cells if cell.op not in (COVARIANCE, MEAN))
        return frozenset(cell.rhs if cell.op == LOADING else cell.lhs for cell in paths)

    @cached_property
    def places(self) -> Places:
        """Where each cell lies."""
        number = {name: i for i, name in enumerate(self.variables)}
        lhs, op, rhs, group, _, unknown, value = map(np.array, zip(*self.cells, strict=True))
        left = np.array([number[name] for name in lhs])
        right = np.array([number[name] for name in np.where(op == MEAN, lhs, rhs)])
        row, column = np.where(op == LOADING, [right, left], [left, right])
        return Places(op, group, row, column, unknown, value.astype(float))

    @cached_property
    def firsts(self) -> NDArray[np.intp]:
        """The first cell of each unknown."""
        unknowns, cells = np.unique(self.places.unknown, return_index=True)
        return np.asarray(cells[unknowns != FIXED])

    @cached_property
    def is_mean(self) -> NDArray[np.bool_]:
        """Which unknowns are only intercepts and means. The mean of v is linear in those."""
        others = self.places.unknown[self.places.op != MEAN]
        return ~np.isin(np.arange(len(self.firsts)), others)

    @cached_property
    def across_groups(self) -> dict[tuple[str, str, str], list[Cell]]:
        """Each parameter's cell in every group, by its lhs, op and rhs."""
        found: dict[tuple[str, str, str], list[Cell]] = {}
        for cell in self.cells:
            found.setdefault((cell.lhs, cell.op, cell.rhs), []).append(cell)
        return found

    @property
    def is_confirmatory(self) -> bool:
        """Whether it only estimates how columns measure factors, with no regression."""
        has_loadings = any(cell.op == LOADING and cell.unknown != FIXED for cell in self.cells)
        return has_loadings and not self.no_items and SLOPE not in self.places.op

    @property
    def labelled(self) -> dict[str, int]:
        """The first cell that has each label."""
        return {cell.label: i for i, cell in reversed(list(enumerate(self.cells))) if cell.label}

    @property
    def unknown_names(self) -> list[str]:
        """A name for each unknown: that of its first cell, with its group unless others share."""
        names = []
        for unknown, first in enumerate(self.firsts):
            cell = self.cells[first]
            is_shared = np.ptp(self.places.group[self.places.unknown == unknown]) > 0
            names.append(cell.name if is_shared else self.name_of(cell))
        return names

    def name_of(self, cell: Cell) -> str:
        """Name a cell, with its group if there are several."""
        return f"{cell.name} ({self.groups[cell.group]})" if len(self.groups) > 1 else cell.name

    def indicators(self, factor: str) -> list[str]:
        """Return the variables that measure a factor, as they were listed."""
        loadings = (c for c in self.cells if c.op == LOADING and c.lhs == factor)
        return list(dict.fromkeys(c.rhs for c in loadings if c.unknown != FIXED or c.value))

    def columns_under(self, factor: str) -> list[str]:
        """Return the columns that measure a factor, directly or through other factors."""
        reached = [factor]
        for name in reached:
            reached += [each for each in self.indicators(name) if each not in reached]
        return [name for name in self.columns if name in reached]

    @property
    def no_items(self) -> list[str]:
        """The columns that measure no factor: covariates, and the variables of regressions."""
        measuring = {cell.rhs for cell in self.cells if cell.op == LOADING}
        return [name for name in self.columns if name not in measuring]

    def as_record(self) -> dict[str, Any]:
        """Return the table in types that JSON can hold."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Undo `as_record`. The text is not read again, so no later rule can change a saved fit."""
        structure, group, equal, free, *others = record["request"]
        return cls(
            request=Request(structure, group, tuple(equal), tuple(free), *others),
            factors=tuple(record["factors"]),
            columns=tuple(record["columns"]),
            covariates=tuple(record["covariates"]),
            groups=tuple(record["groups"]),
            cells=tuple(Cell(*each) for each in record["cells"]),
            definitions=tuple(
                Definition(name, text, tuple(Step(*each) for each in steps))
                for name, text, steps in record["definitions"]
            ),
            has_mean_structure=record["has_mean_structure"],
            anchors=tuple((cell, value) for cell, value in record["anchors"]),
            centers=tuple(record["centers"]),
            units=tuple(record["units"]),
        )
