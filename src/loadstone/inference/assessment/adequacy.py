"""Do the table's correlations look like the model's? Residuals, indices and a predictive check."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.measures import indices
from loadstone.analytic.sufficient.moments import correlation_or_zero
from loadstone.core import limits
from loadstone.core.arguments import as_count
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.inference.results.posterior import tails
from loadstone.inference.solution import Solution
from loadstone.inference.structures.weighted import WeightedFactors
from loadstone.inference.summaries import of_groups
from loadstone.tables.observed import NO_COVARIANCE, Observed

_TESTED_COLUMNS = 100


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
        try:
            seen, implied = observed.correlations, draws.response_correlations()
        except InputError:  # Past the limit on polychoric ones, take the categories as numbers.
            seen, implied = observed.of_numbers, map(correlation_or_zero, draws.covariances())
        labels = observed.table.columns
        found = pd.DataFrame(seen - sum(implied) / len(draws), labels, labels)
        parts.append(found.iloc[observed.varying, observed.varying])
    return of_groups(parts, solution.draws)


def residual_intervals(solution: Solution, probability: float) -> pd.DataFrame:
    """Return a row for each pair's residual, the clearest first.

    Its variance is that of the observed correlation, and that of the model's over any draws.
    """
    parts = []
    for observed, draws in _by_group(solution, solution.stacked.thinned(200)):
        seen = observed.correlations
        pairs = np.nonzero(np.triu(np.isfinite(seen), 1))
        total, squares = np.zeros((2, len(pairs[0])))
        for implied in draws.response_correlations():
            total += (seen - implied)[pairs] / len(draws)
            squares += (seen - implied)[pairs] ** 2 / len(draws)
        sd = np.sqrt(observed.correlation_variances[pairs] + (squares - total**2).clip(0))
        lower, upper = total + np.outer(special.ndtri(tails(probability)), sd)
        columns = {"observed": seen[pairs], "residual": total, "lower": lower, "upper": upper}
        labels = pd.MultiIndex.from_arrays([observed.table.columns[each] for each in pairs])
        parts.append(pd.DataFrame(columns | {"z": total / sd}, labels))
    return of_groups(parts, solution.draws).sort_values("z", key=abs, ascending=False)


def fit_indices(solution: Solution) -> pd.Series:
    """Return the indices of a model's best fit. An ordinal posterior has its own SRMR."""
    if not (solution.table.categories and solution.settings.sampled):
        return solution.structure.indices()
    found = _of_least_squares(solution)
    (observed,) = solution.structure.observed
    seen = observed.correlations
    known = np.tril(np.isfinite(seen))
    implied = solution.stacked.thinned().response_correlations()
    draws = [np.sqrt(np.mean((seen - each)[known] ** 2)) for each in implied]
    found["srmr"] = np.mean(draws)
    found["srmr_lower"], found["srmr_upper"] = np.quantile(draws, tails(0.9))
    return found


def _of_least_squares(solution: Solution) -> pd.Series:
    """Test an ordinal model as least squares does, since its likelihood has no quick maximum."""
    table = solution.table
    why_not = f"They need more rows than columns, and at most {_TESTED_COLUMNS} columns."
    if len(table.columns) <= min(table.statistics.n_rows - 1, _TESTED_COLUMNS):
        try:
            return WeightedFactors.searched(table, solution.settings.specification).indices()
        except InputError as error:
            why_not = str(error)
    found = pd.Series(dtype=float)
    found.attrs["unavailable"] = why_not
    return found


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
