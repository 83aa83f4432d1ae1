"""The scales of a table's variables.

A factor has no scale of its own, so the text fixes its first loading. If that column is weak, every
other parameter of the factor is a ratio with a denominator near zero, which no search or sampler
can follow. The model is then fitted with a stronger column as its anchor, and converted afterwards.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.names import INTERCEPT, NOISE_VARIANCE
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable

_WEAK = 0.6  # Of the strongest column's correlations.


class Scale(NamedTuple):
    """Factors that labels and fixed paths tie together, and that can be multiplied by one c."""

    powers: NDArray[np.int_]
    """The power of c by which each cell is then multiplied."""
    pinned: NDArray[np.intp]
    """The fixed cells that would change, and so set the scale."""
    loadings: NDArray[np.intp]
    """The cells of the factors' free loadings."""

    @property
    def is_reversible(self) -> bool:
        """Whether c = −1 changes no fixed cell, so that the data cannot tell the factors' sign."""
        return not (self.powers[self.pinned] % 2).any()


class Marker(NamedTuple):
    """A loading that alone sets a scale. To convert to it, take c = its value over `value`."""

    cell: int
    value: float
    powers: NDArray[np.int_]


def scales(table: ParameterTable) -> list[Scale]:
    """Return each set of factors whose rescaling would keep equal the cells that are held equal."""
    op, group, row, column, unknown, value = table.places
    q = len(table.factors)
    is_free = unknown != FIXED
    source = group * q + column
    shared = np.flatnonzero((op == LOADING) & is_free)
    held = np.flatnonzero((op == LOADING) & ~is_free & (value != 0) & (row < q))
    ends = (
        np.append(source[shared], source[held]),
        np.append(source[table.firsts[unknown[shared]]], (group * q + row)[held]),
    )
    size = len(table.groups) * q
    is_link = op[np.append(table.firsts[unknown[shared]], held)] == LOADING
    links = coo_array((np.ones(is_link.sum()), tuple(each[is_link] for each in ends)), (size, size))
    count, labels = connected_components(links, directed=False) if q else (0, np.zeros(0))

    found = []
    for label in range(count):
        inside = np.zeros((len(table.groups), len(table.variables)), dtype=int)
        inside[:, :q] = (labels == label).reshape(-1, q)
        of_column = np.select([op == COVARIANCE, op == MEAN], [1, 0], -1)
        powers = inside[group, row] + of_column * inside[group, column]
        if (powers[is_free] == powers[table.firsts[unknown[is_free]]]).all():
            pinned = np.flatnonzero(~is_free & (value != 0) & (powers != 0))
            found.append(Scale(powers, pinned, shared[powers[shared] == -1]))
    return found


def markers(table: ParameterTable) -> list[Marker]:
    """Return the fixed loadings that do nothing but set a scale."""
    return [
        Marker(int(each.pinned[0]), table.cells[each.pinned[0]].value, each.powers)
        for each in scales(table)
        if _has_marker(table, each)
    ]


def anchored(table: ParameterTable) -> ParameterTable:
    """Return the same model as it is fitted: with each anchor fixed, and its marker free."""
    if not table.anchors:
        return table
    cells = list(table.cells)
    all_scales = scales(table)
    for anchor, value in table.anchors:
        unknown = table.cells[anchor].unknown
        (scale,) = (each for each in all_scales if anchor in each.loadings)
        for i in np.flatnonzero(table.places.unknown == unknown):
            cells[i] = cells[i]._replace(unknown=FIXED, value=value)
        for i in scale.pinned:
            cells[i] = cells[i]._replace(unknown=unknown, value=0.0)
    return replace(table, cells=tuple(cells), anchors=())


def allows_anchors(priors: Collection[str]) -> bool:
    """Tell whether a user's priors of these kinds mean the same on any scale of the factors."""
    return set(priors) <= {NOISE_VARIANCE, INTERCEPT}


def for_data(
    table: ParameterTable,
    means: Sequence[Array],
    covariances: Sequence[Array],
    may_anchor: bool = True,
) -> ParameterTable:
    """Give a table what it takes from each group's moments: its covariates, anchors and units."""
    q = len(table.factors)
    cells = list(table.cells)
    for i, (op, group, row, column, _, _) in enumerate(zip(*table.places, strict=True)):
        if cells[i].lhs in table.covariates:
            given = means[group] if op == MEAN else covariances[group][column - q]
            cells[i] = cells[i]._replace(value=float(given[row - q]))
    table = replace(table, cells=tuple(cells))

    pooled = np.mean(covariances, axis=0)
    sd = np.sqrt(np.diag(pooled))
    if may_anchor:
        correlation = pooled / np.outer(sd, sd) - np.eye(len(sd))
        chosen = (_anchor(table, each, correlation) for each in scales(table))
        table = replace(table, anchors=tuple(filter(None, chosen)))
    centers = (0.0,) * q + tuple(np.mean(means, axis=0).tolist())
    return replace(table, centers=centers, units=_units(anchored(table), sd))


def units_of_unknowns(table: ParameterTable) -> tuple[Array, Array]:
    """Return each unknown's centre and unit: those that standardised variables would give it."""
    op, _, row, column, _, _ = table.places.at(table.firsts)
    units = np.array(table.units)
    others = np.select([op == COVARIANCE, op == MEAN], [units[column], 1], 1 / units[column])
    return np.where(op == MEAN, np.array(table.centers)[row], 0), units[row] * others


def _has_marker(table: ParameterTable, scale: Scale) -> bool:
    op, _, row, _, _, value = table.places.at(scale.pinned)
    on_columns = (op == LOADING) & (row >= len(table.factors))
    return len(set(value)) == 1 and bool(on_columns.all())


def _anchor(table: ParameterTable, scale: Scale, correlation: Array) -> tuple[int, float] | None:
    """Return a stronger loading to fix, and its value, if the marker's column is weak."""
    if not _has_marker(table, scale):
        return None
    places = table.places
    q = len(table.factors)
    marker = scale.pinned[0]
    is_own = places.column[scale.loadings] == places.column[marker]
    cells = np.append(marker, scale.loadings[is_own & (places.row[scale.loadings] >= q)])
    columns = places.row[cells] - q
    # Two columns have but one correlation, so the other columns must tell which is the weak one.
    others = np.unique(columns) if len(set(columns)) > 2 else np.arange(len(correlation))
    profiles = correlation[np.ix_(columns, others)]
    strengths = np.linalg.norm(profiles, axis=1)
    best = strengths.argmax()
    if strengths[0] >= _WEAK * strengths[best]:
        return None
    agreement = profiles[0] @ profiles[best] + correlation[columns[0], columns[best]]
    return int(cells[best]), float(places.value[marker] * (-1 if agreement < 0 else 1))


def _units(table: ParameterTable, sd: Array) -> tuple[float, ...]:
    """Return each variable's unit. A factor's follows from its fixed variance, or fixed loading."""
    units = dict(zip(table.columns, sd.tolist(), strict=True))
    fixed = [cell for cell in table.cells if cell.unknown == FIXED and cell.value]
    units = {cell.lhs: cell.value**0.5 for cell in reversed(fixed) if cell.is_variance} | units
    for _ in table.factors:  # A factor may be measured by factors that come after it.
        for cell in fixed:
            if cell.op == LOADING and cell.rhs in units:
                units.setdefault(cell.lhs, units[cell.rhs] / abs(cell.value))
    return tuple(units.get(name, 1.0) for name in table.variables)
