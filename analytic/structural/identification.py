"""Refuse a table of parameters that no data could determine, and name the parameters at fault.

The unknowns are locally identified if their effects on the means and covariances of the columns
are linearly independent. That holds at almost all values or at none, so it is tested at one.
"""

from dataclasses import replace

import numpy as np

from loadstone.analytic.structural.cells import matrices_at, summed_by_unknown
from loadstone.analytic.structural.effects import Effects, axes_of
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, Cell, ParameterTable
from loadstone.core.wording import listing

_NAMED = 12


def check_identified(table: ParameterTable) -> None:
    """Refuse a model in which some unknowns can change with no effect on the columns."""
    if len(table.firsts) == 0:
        raise InputError("The structure fixes every parameter, so there is nothing to estimate.")
    information = _information(table)
    directions, is_level = axes_of(information, table.is_mean)
    if not is_level.any():
        return
    moves = directions[is_level] * np.sqrt(np.diag(information).clip(1e-12))
    shares = np.linalg.norm(moves, axis=0)
    loose = [table.unknown_names[i] for i in np.flatnonzero(shares > 1e-4 * shares.max())]
    raise InputError(
        f"The structure is not identified: {listing(loose, _NAMED)} can change without changing "
        f"any mean or covariance. It needs {is_level.sum()} more of them fixed or held equal, or "
        "more columns."
    )


def _information(table: ParameterTable) -> Array:
    """Return the overlaps of the unknowns' effects, at arbitrary values of moderate size."""
    rng = np.random.default_rng(0)
    given = [
        cell._replace(value=_arbitrary(cell, rng)) if cell.lhs in table.covariates else cell
        for cell in table.cells
    ]
    point = np.array([_arbitrary(table.cells[i], rng) for i in table.firsts])
    try:
        models = matrices_at(replace(table, cells=tuple(given)), point[None])[0]
        sizes = np.abs(models.variances[:, len(table.factors) :])
    except np.linalg.LinAlgError:
        raise InputError("The structure's fixed paths make a loop that has no solution.") from None
    information = np.zeros((len(point), len(point)))
    for group, size in enumerate(sizes):
        cells = table.places.at((table.places.unknown != FIXED) & (table.places.group == group))
        effects = Effects.of(cells, models[group], len(table.factors))
        by_cell = effects.information(effects, np.diag(1 / size.clip(1e-12)))
        halfway = summed_by_unknown(cells, by_cell, len(point))
        information += summed_by_unknown(cells, halfway.T, len(point))
    return information


def _arbitrary(cell: Cell, rng: np.random.Generator) -> float:
    if cell.is_variance:
        return rng.uniform(1, 2)
    size = {LOADING: 1.2, MEAN: 1, COVARIANCE: 0.5}.get(cell.op, 0.7)
    return float(size * rng.uniform(0.4, 1) * rng.choice([-1, 1]))
