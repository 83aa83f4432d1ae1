"""Where the search for a structural model's optimum begins."""

from collections.abc import Iterator

import numpy as np

from loadstone.analytic.structural.cells import matrices_at
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.structural.scaling import units_of_unknowns
from loadstone.core.structural.syntax import COVARIANCE, LOADING
from loadstone.core.structural.table import FIXED, ParameterTable

_SPREADS = (0, 0.2, 0.3, 0.4, 0.5)
_MOST_DOUBLINGS = 30
_MARGIN = 1e-9  # So that rounding cannot make a singular matrix pass for positive definite.


def starts(table: ParameterTable, correlation: Array) -> Iterator[Array]:
    """Yield a guess from the columns' correlations, and then disturbed copies of it.

    A loading begins at its variable's correlation with a stand-in for the factor, a variance at
    half of its unit, and any other path or covariance at zero.
    """
    op, _, row, column, _, _ = table.places.at(table.firsts)
    is_variance = (op == COVARIANCE) & (row == column)
    guess = np.where(op == LOADING, _among_stand_ins(table, correlation)[row, column], 0)
    center, unit = units_of_unknowns(table)
    rng = np.random.default_rng(0)
    for spread in _SPREADS:
        moved = guess + spread * (op != COVARIANCE) * rng.standard_normal(len(guess))
        yield _with_room(table, center + unit * moved, unit * is_variance / 2)


def _among_stand_ins(table: ParameterTable, correlation: Array) -> Array:
    """Return the correlations of v, with each factor as its columns' first principal component."""
    q, p = len(table.factors), len(table.columns)
    weights = np.vstack([np.zeros((q, p)), np.eye(p)])
    for j, factor in enumerate(table.factors):
        if (own := np.isin(table.columns, table.columns_under(factor))).any():
            values, vectors = np.linalg.eigh(correlation[np.ix_(own, own)])
            weights[j, own] = vectors[:, -1] / np.sqrt(values[-1])
    found = weights @ correlation @ weights.T
    places = table.places
    fixed = places.at((places.op == LOADING) & (places.unknown == FIXED))
    for _ in table.factors:  # A factor's sign may depend on that of a later one.
        for j in range(q):
            held = fixed.at(fixed.column == j)
            if found[held.row, j] @ held.value < 0:
                found[j] *= -1
                found[:, j] *= -1
    return np.asarray(found)


def _with_room(table: ParameterTable, others: Array, variances: Array) -> Array:
    """Add the variances, enlarged until they outweigh any covariances that the text fixes."""
    for doublings in range(_MOST_DOUBLINGS):
        point = others + variances * 2**doublings
        try:
            _, covariance = matrices_at(table, point[None]).marginal(len(table.factors))
            np.linalg.cholesky(covariance * (1 - _MARGIN * np.eye(len(table.columns))))
        except np.linalg.LinAlgError:
            continue
        return np.asarray(point)
    raise InputError(
        "The structure gives the columns no covariance matrix that data could have. Look for "
        "variances that are fixed at zero, and for fixed covariances that are too large."
    )
