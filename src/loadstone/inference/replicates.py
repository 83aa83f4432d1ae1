"""The pairwise moments of simulated tables that have a real one's size and missing cells."""

from collections.abc import Iterable, Iterator

import numpy as np

from loadstone import analytic
from loadstone.analytic import Parameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.parameters import factor_root
from loadstone.analytic.patterns import Mask
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.tables.table import Table


def replicates_of(
    table: Table, draws: ParameterDraws, rng: np.random.Generator
) -> Iterator[Moments]:
    """Yield a replicate for each draw of a fit, ordinal or not."""
    if table.categories is None:
        return gaussian_replicates(table, draws, rng)
    seen = table.rows("An ordinal model").notna().to_numpy()
    return _pairwise(draws.simulations(len(seen), rng), seen)


def gaussian_replicates(
    table: Table, sets: Iterable[Parameters], rng: np.random.Generator
) -> Iterator[Moments]:
    """Yield a replicate for each set of parameters; complete, if the rows are not in memory."""
    if table.statistics.total is None or table.frame is None:
        return (_complete(each, table.statistics.n_rows, rng) for each in sets)
    seen = table.frame.notna().to_numpy()
    return _pairwise((analytic.simulate(each, len(seen), seed=rng).x for each in sets), seen)


def _complete(parameters: Parameters, n: int, rng: np.random.Generator) -> Moments:
    p, q = parameters.loadings.shape
    # A triangle of normals and chi-squares has the scatter of n standard normal rows (Bartlett).
    root = np.triu(rng.standard_normal((min(n - 1, p + q), p + q)), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(n - 1 - np.arange(len(root)))))
    common = root[:, :q] @ (parameters.loadings @ factor_root(parameters)).T
    return Moments(
        n, parameters.intercept, common + root[:, q:] * np.sqrt(parameters.noise_variance)
    )


def _pairwise(tables: Iterable[Array], seen: Mask) -> Iterator[Moments]:
    """Yield `Statistics.pairwise` of each table's seen cells, without sorting rows by pattern."""
    n = int(seen.any(axis=1).sum())
    if n <= seen.shape[1]:
        yield from (Statistics.of(np.where(seen, x, np.nan)).pairwise for x in tables)
        return
    weights = seen.astype(float, order="C")
    pairs = (weights.T @ weights).clip(1)
    for x in tables:
        mean = np.einsum("ni,ni->i", x, weights) / np.diag(pairs)
        deviations = (x - mean) * weights
        yield Moments(n, mean, root_of(n * (deviations.T @ deviations) / pairs))
