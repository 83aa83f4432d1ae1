"""Evidence for a number of factors: parallel analysis, and how well each number predicts."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from loadstone import analytic
from loadstone.analytic.draws import Draws
from loadstone.analytic.estimation.exploratory import estimate
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.parameters import implied_variance
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError
from loadstone.tables.table import Table

FOLDS = 5
LOO_ROWS = 5000
MAJOR_COLUMNS = 3
MAJOR_LOADING = 0.3

_SIMULATIONS = 100
_LEAST_SIMULATIONS = 20
_SIMULATED_CELLS = 20_000_000


def parallel_analysis(table: Table, count: int) -> pd.DataFrame:
    """Return the leading eigenvalues of the correlations, and the 95th percentiles of pure noise.

    The noise has the table's size and, if the rows are in memory, its missing cells. It is always
    the same, so that one table gets one answer. Within `doubt` of it, other noise might differ.
    """
    rng = np.random.default_rng(0)
    statistics = table.statistics
    p = len(table.columns)
    varying = statistics.variance > 0
    noise = ParameterDraws.of(analytic.Parameters(np.zeros((p, 0)), 1))

    def eigenvalues(moments: Moments) -> Array:
        root = moments.root[:, varying] / np.linalg.norm(moments.root[:, varying], axis=0).clip(
            1e-300
        )
        return np.linalg.eigvalsh(root @ root.T if len(root) < p else root.T @ root)[::-1][:count]

    cells = p * (statistics.n_rows if statistics.total else min(statistics.n_rows, p))
    simulations = np.clip(_SIMULATED_CELLS // cells, _LEAST_SIMULATIONS, _SIMULATIONS)
    tables = noise[np.zeros(simulations, dtype=int)].simulated_moments(*table.layout(), rng)
    null = [eigenvalues(each) for each in tables]
    columns = {
        "eigenvalue": eigenvalues(statistics.pairwise)[: len(null[0])],
        "noise": np.quantile(null, 0.95, axis=0),
        "doubt": np.std(null, axis=0) / 2,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(null[0]) + 1, name="n_factors"))


def count_above_noise(eigenvalues: pd.DataFrame) -> int:
    """Count the eigenvalues before the first that does not stand above noise."""
    return int((eigenvalues["eigenvalue"] > eigenvalues["noise"]).cumprod().sum())


def close_call(eigenvalues: pd.DataFrame) -> int | None:
    """Return the factor at which parallel analysis could have gone either way, if there is one."""
    count = count_above_noise(eigenvalues)
    edge = eigenvalues.loc[count : count + 1]
    close = edge.index[(edge["eigenvalue"] - edge["noise"]).abs() < edge["doubt"]]
    return int(close[0]) if len(close) else None


def standardized_loadings(parameters: analytic.Parameters, weights: Array | float) -> Array:
    """Return the loadings on columns of unit variance, as they were before any weighting."""
    return np.asarray(
        parameters.loadings / (weights * np.sqrt(implied_variance(parameters)))[:, None]
    )


def all_major(standardized: Array) -> bool:
    """Tell whether each factor, after promax, holds three columns' largest loadings, from 0.3."""
    p, q = standardized.shape
    if p < MAJOR_COLUMNS * q:
        return False
    if np.linalg.matrix_rank(standardized) < q:
        return False
    sizes = np.abs(analytic.rotate(standardized, "promax").loadings)
    owners = sizes.argmax(axis=1)[sizes.max(axis=1) >= MAJOR_LOADING]
    return bool(np.bincount(owners, minlength=q).min() >= MAJOR_COLUMNS)


def major_factors(loadings: Sequence[Array], one: int, other: int) -> int:
    """Settle between two criteria's choices, given the standardised loadings of 0, 1, 2, … factors.

    If they differ, take the most factors, up to the higher choice, that are all major. If no number
    is such, take the lower choice.
    """
    if one == other:
        return one
    major = (q for q in range(max(one, other), 0, -1) if all_major(loadings[q]))
    return next(major, min(one, other))


def leave_one_out(draws: Draws, x: Array) -> tuple[Array, Array]:
    """Return each row's PSIS-LOO log predictive density and its Pareto k, a chunk at a time."""
    from arviz_stats.base import array_stats

    parts = [
        array_stats.loo(draws.log_likelihoods(x[block]).T[:, None, :])[:2]
        for block in row_blocks(len(x), len(draws), least=1000)
    ]
    elpd, pareto_k = np.concatenate(parts, axis=1)
    return elpd, pareto_k


class Folds:
    """The rows split at random into folds, for scoring maximum likelihood on unseen rows."""

    def __init__(self, x: Array, rng: np.random.Generator) -> None:
        self.fold = rng.permutation(len(x)) % FOLDS
        # A column that is constant in some training set could not be fitted there.
        varying = [Statistics.of(x[self.fold != k]).variance > 0 for k in range(FOLDS)]
        self.x = x[:, np.all(varying, axis=0)]
        self.training = [Statistics.of(self.x[self.fold != k]) for k in range(FOLDS) if self.x.size]

    def log_densities(self, family: Family, n_factors: int) -> Array:
        """Return each row's log-density under the fit to the other folds; NaN if there is none."""
        result = np.full(len(self.x), np.nan)
        for k, statistics in enumerate(self.training):
            with suppress(InputError):  # The training rows are too few for this many factors.
                parameters = estimate(statistics, family, n_factors, thorough=False).parameters
                result[self.fold == k] = analytic.log_density(parameters, self.x[self.fold == k])
        return result
