"""Where an estimate does not bear a structural model out."""

from collections.abc import Iterator

import numpy as np

from loadstone.analytic.structural.cells import matrices_at
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array
from loadstone.core.structural.scaling import anchored, scales
from loadstone.core.structural.table import ParameterTable
from loadstone.core.wording import listing

_SINGULAR = 3e-3  # An eigenvalue of a correlation matrix.


def doubts(table: ParameterTable, point: Array) -> Iterator[str]:
    """Yield a sentence for each doubt, with its remedy. The point is of the anchored table."""
    covariances = matrices_at(anchored(table), point[None]).covariance[0]
    for label, covariance in zip(table.groups, covariances, strict=True):
        where = f" in group '{label}'" if len(table.groups) > 1 else ""
        if negative := _named(table, np.diag(covariance) < 0):
            yield (
                f"The best-fitting residual variance of {negative}{where} is negative (a Heywood "
                "case), which no real variable's can be. Look for a path or a covariance that the "
                "model lacks, or use more rows."
            )
        if dependent := _named(table, _dependent(covariance)):
            yield (
                f"At the best fit, the covariance matrix of {dependent}{where}, or of their "
                "residuals, is singular or not positive definite, so they are not distinct. Merge "
                "them, look for misplaced columns, or use more rows."
            )
    yield from dict.fromkeys(_weak_marker(table, anchor) for anchor, _ in table.anchors)


def _named(table: ParameterTable, marked: np.ndarray) -> str:
    return listing([table.variables[i] for i in np.flatnonzero(marked)])


def _dependent(covariance: Array) -> np.ndarray:
    """Mark the variables that share in a direction with no variance, or with less than none."""
    varying = np.diag(covariance) > 0
    values, vectors = np.linalg.eigh(correlation_of(covariance[np.ix_(varying, varying)]))
    marked = np.zeros_like(varying)
    marked[varying] = np.linalg.norm(vectors[:, values < _SINGULAR], axis=1) > 0.1
    return marked


def _weak_marker(table: ParameterTable, anchor: int) -> str:
    (scale,) = (each for each in scales(table) if anchor in each.loadings)
    marker = table.cells[scale.pinned[0]]
    return (
        f"Column '{marker.rhs}' sets the scale of factor '{marker.lhs}', but loads weakly, so that "
        "factor's unstandardised estimates are imprecise. The standardised ones and the scores do "
        f"not suffer. To mend it, list '{table.cells[anchor].rhs}' first."
    )
