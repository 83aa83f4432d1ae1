"""Count the factors behind ordinal columns, on their weighted polychoric correlations.

Taken as numbers, items of like difficulty correlate more than others, which looks like a factor.
Polychoric correlations are free of that, but those of rare answers are so noisy that they look like
one too. So each is multiplied by a weight for each of its columns. That keeps the number of
factors, and leaves each correlation about as noisy as Pearson's. The criteria for Gaussian columns
then apply.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from loadstone.analytic.ordinal.polychoric import Correlations, correlations
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.progress import Stages
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.inference.selection import criteria
from loadstone.inference.selection.candidates import USUAL_MOST, Evidence, Search
from loadstone.tables.table import Table
from loadstone.tables.warnings.suspicions import suspicions

_MOST_STEPS = 100
_TOLERANCE = 1e-3


def weigh_ordinal(
    table: Table, categories: Categories, stages: Stages, max_factors: int | None
) -> Evidence:
    """Fit each number of factors: up to `max_factors`, or else as far as needed."""
    stages.begin("Polychoric correlations")
    found = correlations(table.rows("This count").dropna(how="all").to_numpy(), categories)
    weights = np.sqrt(found.margins.information)
    with single_threaded():
        weighted = _as_table(_completed(found, weights, table), table)
    search = Search(weighted, [Specification("fa", 0)], stages, thorough=False, weights=weights)
    evidence = search.run(max_factors, USUAL_MOST)
    warnings = (*suspicions(table), *found.doubts(), *evidence.warnings)
    return replace(evidence, warnings=warnings, basis="weighted polychoric correlations")


def _completed(found: Correlations, weights: Array, table: Table) -> Array:
    """Return the weighted correlations, completed by the fewest factors that leave only noise."""
    uncorrelated = _as_table(np.eye(len(weights)), table)
    noise = criteria.parallel_analysis(uncorrelated, limits.FACTORS + 1)["noise"].to_numpy()
    for q in range(1, len(noise)):
        matrix = _completed_by(q, found, weights)
        if np.linalg.eigvalsh(matrix)[-q - 1] <= noise[q]:
            break
    return matrix


def _completed_by(q: int, found: Correlations, weights: Array) -> Array:
    """Let q principal axes speak for the pairs whose own rows say little.

    A pair that shares fewer rows than its weights suppose is drawn toward the axes' value. A table
    with empty cells gives only the least size of its correlation, and the axes may say more.
    """
    p = len(weights)
    most = np.outer(weights, weights)
    own = found.matrix * most
    seen = found.margins.seen.astype(float)
    supposed = np.outer(seen.sum(axis=1), seen.mean(axis=1))
    trust = found.is_known * np.sqrt(seen @ seen.T / supposed).clip(max=1)
    np.fill_diagonal(trust, 0)
    matrix = own
    for _ in range(_MOST_STEPS):
        values, vectors = linalg.eigh(matrix, subset_by_index=(p - q, p - 1))
        implied = ((vectors * values) @ vectors.T).clip(-most, most)
        is_understated = found.is_smoothed & (np.abs(implied) > np.abs(own))
        last, matrix = matrix, np.where(is_understated, implied, implied + trust * (own - implied))
        if np.abs(np.triu(matrix - last, 1)).max() < _TOLERANCE:
            break
    np.fill_diagonal(matrix, 1)
    return matrix


def _as_table(matrix: Array, table: Table) -> Table:
    """Return a complete table of as many rows, with these correlations."""
    n = table.statistics.n_rows
    moments = Moments(n, np.zeros(len(matrix)), root_of(n * matrix))
    return Table(table.columns, reduced=Statistics(moments), has_means=False)
