"""Between a table's unknowns, its cells and the matrices. Draws lie along the first axis."""

from collections.abc import Iterable

import numpy as np

from loadstone.analytic.structural.equations import Matrices
from loadstone.core.arrays import Array
from loadstone.core.structural.scaling import Marker, markers
from loadstone.core.structural.syntax import COVARIANCE, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable, Places


def cells_at(table: ParameterTable, unknowns: Array) -> Array:
    """Return the value of each cell."""
    places = table.places
    return np.where(places.unknown == FIXED, places.value, unknowns[:, places.unknown])


def matrices_at(table: ParameterTable, unknowns: Array) -> Matrices:
    """Return the model's matrices, with first axes for the draws and the groups."""
    op, group, row, column, _, _ = table.places
    size = len(table.variables)
    # A, S and m are three layers of one array. m lies on the diagonal of its own.
    layer = (op == COVARIANCE) + 2 * (op == MEAN)
    layers = np.zeros((len(unknowns), 3, len(table.groups), size, size))
    layers[:, layer, group, row, column] = cells_at(table, unknowns)
    slopes, halves, means = layers.swapaxes(0, 1)
    covariance = halves + halves.mT * (1 - np.eye(size))
    return Matrices(slopes, covariance, np.diagonal(means, axis1=2, axis2=3).copy())


def gradient_at(places: Places, gradient: Matrices) -> Array:
    """Return the gradient in each of these cells, given that in the matrices."""
    op, group, row, column, _, _ = places
    by_covariance = gradient.covariance[:, group, row, column] * np.where(row == column, 1, 2)
    others = [by_covariance, gradient.intercept[:, group, row]]
    return np.select([op == COVARIANCE, op == MEAN], others, gradient.slopes[:, group, row, column])


def summed_by_unknown(places: Places, values: Array, n_unknowns: int) -> Array:
    """Add up, along the last axis, the values of the free cells that share each unknown."""
    totals = np.zeros((n_unknowns, *values.T.shape[1:]))
    np.add.at(totals, places.unknown, values.T)
    return totals.T


def rescaled(cells: Array, by: Iterable[Marker]) -> Array:
    """Return the cells of the same model, with its factors scaled so that these loadings hold."""
    for marker in by:
        cells = cells * (cells[:, [marker.cell]] / marker.value) ** marker.powers
    return cells


def converted(unknowns: Array, given: ParameterTable, wanted: ParameterTable) -> Array:
    """Take unknowns to another table of the same model, which fixes other loadings."""
    if given is wanted:
        return unknowns
    return rescaled(cells_at(given, unknowns), markers(wanted))[:, wanted.firsts]


def residual_variances(table: ParameterTable, cells: Array) -> Array:
    """Return the diagonal of S, as (draw, group, variable)."""
    op, group, row, column, _, _ = table.places
    own = (op == COVARIANCE) & (row == column)
    variances = np.zeros((len(cells), len(table.groups), len(table.variables)))
    variances[:, group[own], row[own]] = cells[:, own]
    return variances


def standardized(places: Places, cells: Array, variances: Array, residuals: Array) -> Array:
    """Return the cells for variables of unit variance, as lavaan's std.all does.

    A covariance becomes the correlation of the two residuals. `variances` and `residuals` hold
    each variable's variance, and that of its residual, as (draw, group, variable).
    """
    op, group, row, column, _, _ = places
    sd = np.sqrt(np.where(variances > 0, variances, np.nan))
    left = np.sqrt(np.where(residuals != 0, np.abs(residuals), np.nan))
    kinds = [op == MEAN, row == column, op == COVARIANCE]
    units = [
        sd[:, group, row],
        sd[:, group, row] ** 2,
        left[:, group, row] * left[:, group, column],
    ]
    unit = np.select(kinds, units, sd[:, group, row] / sd[:, group, column])
    return np.where(cells == 0, 0, cells / unit)


def defined(table: ParameterTable, cells: Array) -> Array:
    """Return each parameter that := defines. It is NaN where its expression has no value."""
    known = {label: cells[:, cell] for label, cell in table.labelled.items()}
    values = np.empty((len(cells), len(table.definitions)))
    with np.errstate(all="ignore"):
        for i, definition in enumerate(table.definitions):
            values[:, i] = known[definition.name] = definition.value(known, np)
    return np.where(np.isfinite(values), values, np.nan)
