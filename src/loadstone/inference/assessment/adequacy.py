"""Do the table's correlations look like the model's? Residuals, and a predictive check."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.measures import indices
from loadstone.analytic.sufficient.moments import correlation_or_zero
from loadstone.core import limits
from loadstone.core.arguments import as_count
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.inference.observed import NO_COVARIANCE, Observed
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import of_groups


class PredictiveCheck(NamedTuple):
    """The observed correlations among those of tables simulated from a fit."""

    p_value: float
    """The share of simulated tables whose correlations are as far from the model's as the real."""
    pairs: pd.DataFrame
    """Each pair's observed correlation, its simulated mean and sd, and a z score; worst first."""


def kmo(solution: Solution) -> pd.Series:
    """Return each column's sampling adequacy."""
    parts = []
    for observed in solution.structure.observed:
        if observed.saturated is None:
            raise InputError(f"KMO needs a full covariance matrix, {NO_COVARIANCE}.")
        by_column = indices.kmo_by_column(observed.saturated.covariance)
        parts.append(pd.Series(by_column, solution.table.columns, name="kmo"))
    return of_groups(parts, solution.draws)


def residuals(solution: Solution) -> pd.DataFrame:
    """Return observed less implied correlations, of varying columns observed together."""
    parts = []
    for observed, draws in _by_group(solution, solution.stacked.thinned(200)):
        implied = sum(map(correlation_or_zero, draws.covariances())) / len(draws)
        labels = observed.table.columns
        found = pd.DataFrame(correlation_or_zero(observed.covariance) - implied, labels, labels)
        parts.append(found.where(observed.together).iloc[observed.varying, observed.varying])
    return of_groups(parts, solution.draws)


def predictive_check(
    solution: Solution, replicates: int, rng: np.random.Generator
) -> PredictiveCheck:
    """Simulate tables with the same missing cells, one for each of some draws."""
    count = as_count(replicates, "replicates", least=2)
    limits.check_repetitions(count, "replicates")
    if solution.table.statistics.total:
        solution.table.rows("Simulating the missing cells")
    chosen = solution.stacked[np.arange(count) * len(solution.stacked) // count]
    parts = [_simulated(*each, rng) for each in _by_group(solution, chosen)]
    excess = np.sum([each for each, _ in parts], axis=0)
    pairs = of_groups([each for _, each in parts], solution.draws)
    return PredictiveCheck(
        float(np.mean(excess >= 0)), pairs.sort_values("z", key=abs, ascending=False)
    )


def _by_group(solution: Solution, draws: ModelDraws) -> Iterator[tuple[Observed, ModelDraws]]:
    for group, observed in enumerate(solution.structure.observed):
        yield observed, draws.in_group(group)


def _simulated(
    observed: Observed, draws: ModelDraws, rng: np.random.Generator
) -> tuple[Array, pd.DataFrame]:
    """Return how much further from its model each simulated table is than the real; and pairs."""
    table = observed.table
    real = table.statistics.pairwise
    known = np.triu(observed.together, 1)
    excess = np.empty(len(draws))
    total, squares = np.zeros((2, known.sum()))
    tables = draws.simulated_moments(*table.layout(), rng)
    for i, (covariance, simulated) in enumerate(zip(draws.covariances(), tables, strict=True)):
        distance = draws[i : i + 1].distance
        excess[i] = distance(covariance, simulated, observed.together)
        excess[i] -= distance(covariance, real, observed.together)
        correlations = correlation_or_zero(simulated.covariance)[known]
        total += correlations
        squares += correlations**2
    seen = correlation_or_zero(real.covariance)[known]
    mean = total / len(draws)
    sd = np.sqrt((squares - total * mean).clip(0) / (len(draws) - 1))
    # Two covariates keep their correlation in every table.
    z = (seen - mean) / np.where(sd > 1e-6, sd, np.inf)
    pairs = pd.MultiIndex.from_arrays([table.columns[each] for each in np.nonzero(known)])
    frame = pd.DataFrame({"observed": seen, "mean": mean, "sd": sd, "z": z}, pairs)
    return table.statistics.n_rows * excess, frame
