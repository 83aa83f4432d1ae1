"""Fits of one table side by side: by likelihood ratio and information criteria, or by LOO."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from loadstone.analytic.measures import indices
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.threads import single_threaded
from loadstone.core.wording import listing
from loadstone.inference import groups
from loadstone.inference.solution import Solution
from loadstone.inference.structures.structure import Structure
from loadstone.tables.table import Table

_SHOWN = ["chi_square", "df", "cfi", "rmsea", "srmr"]
_EXACT = 1e-5  # The chi-square, for each row, below which a model reproduces another's moments.


def compared(solutions: Mapping[str, Solution]) -> pd.DataFrame:
    """Return a row for each fit."""
    (name, first), *others = solutions.items()
    for other_name, other in others:
        if difference := _difference(first, other):
            raise InputError(f"The fits {listing([name, other_name])} {difference}.")
    table = _by_loo(solutions) if first.settings.sampled else _by_likelihood(solutions)
    return table.rename_axis("model")


def _difference(one: Solution, other: Solution) -> str | None:
    """Say why two fits cannot be compared, if they cannot."""
    if one.settings.method != other.settings.method:
        return "were made by different methods. Fit both by one"
    if unshared := _names(one.table) ^ _names(other.table):
        return f"model different columns: only one has {listing(sorted(unshared))}"
    if unshared := _covariates(one) ^ _covariates(other):
        return (
            f"are conditional on different covariates: only one on {listing(sorted(unshared))}. To "
            "drop a covariate's effect, fix its slope at zero, as in 'y ~ 0*x'"
        )
    if one.table.scales != other.table.scales:
        return "do not take the same columns as ordinal"
    order = _order(other.table, one.table)
    ours, theirs = _contents(one.table, slice(None)), _contents(other.table, order)
    is_same = ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-9, 0, equal_nan=True)
    return None if is_same else "are not of the same rows, in the same order"


def _by_loo(solutions: Mapping[str, Solution]) -> pd.DataFrame:
    import arviz_stats  # It is slow to import.

    estimates = {}
    for name, solution in solutions.items():
        (densities,) = groups.log_likelihood(solution).values()
        # Its draws of the rows' total stand for the posterior, whose ESS is all that LOO needs.
        tree = {"posterior": densities.sum(densities.x.dims[-1]), "log_likelihood": densities}
        estimates[name] = arviz_stats.loo(xr.DataTree.from_dict(tree), pointwise=True)
    return pd.DataFrame(arviz_stats.compare(estimates, round_to="none"))


def _by_likelihood(solutions: Mapping[str, Solution]) -> pd.DataFrame:
    """Test each model against the next larger one in which it is nested."""
    structures = {name: each.structure for name, each in solutions.items()}
    table = pd.DataFrame({name: each.indices() for name, each in structures.items()}).T
    table = table.reindex(columns=["n_parameters", "log_likelihood", "aic", "bic", *_SHOWN])
    maxima = [each.maximum for each in structures.values()]
    if any(each.means for each in maxima):  # Then every model's intercepts must count.
        table["n_parameters"] += [0 if m.means else np.sum(~m.is_covariate) for m in maxima]
    n = next(iter(solutions.values())).table.statistics.n_rows
    table["aic"] = 2 * table["n_parameters"] - 2 * table["log_likelihood"]
    table["bic"] = np.log(n) * table["n_parameters"] - 2 * table["log_likelihood"]
    table = table.sort_values("n_parameters", ascending=False, kind="stable")

    sizes, heights = table["n_parameters"], table["log_likelihood"]
    against = {}
    for name in table.index:
        larger = sizes.index[sizes > sizes[name]][::-1]
        against[name] = next(
            (k for k in larger if _is_nested(structures[name], structures[k])), None
        )
    table["against"] = pd.Series(against, dtype=str)
    table["chi_square_diff"] = (2 * (table["against"].map(heights) - heights)).clip(lower=0)
    table["df_diff"] = table["against"].map(sizes) - sizes
    table["p_value"] = special.chdtrc(table["df_diff"], table["chi_square_diff"])
    return table.astype({"n_parameters": int})


def _is_nested(small: Structure, large: Structure) -> bool:
    """Tell whether one model can reproduce the other's moments (Bentler and Satorra 2010).

    An exploratory model with a factor to spare can, but the ratio is then no chi-square.
    """
    specification = large.specification
    if not specification.has_structure and specification.n_factors > small.specification.n_factors:
        return False
    own = small.table.groups_of(None)
    if own is not None and not np.array_equal(own, np.asarray(large.table.groups_of(None))):
        return False
    maximum = small.maximum
    order = _order(small.table, large.table)
    given = maximum.is_covariate[order]
    ideal = []
    saturated = 0.0
    for group, rows in enumerate(large.table.by_group):
        g = 0 if own is None else group
        mean = (maximum.means or [small.table.statistics.mean])[g][order]
        covariance = maximum.covariances[g][np.ix_(order, order)]
        # The covariates keep the moments that the larger model is conditional on.
        slopes = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given]).T
        real = large.maximum.covariances[group][np.ix_(given, given)]
        mean = mean + slopes @ (rows.statistics.mean - mean)[given]
        covariance = covariance + slopes @ (real - covariance[np.ix_(given, given)]) @ slopes.T
        n = rows.statistics.n_rows
        ideal.append(Moments(n, mean, root_of(n * covariance)))
        saturated += indices.saturated_log_likelihood(covariance, n)
        saturated -= indices.saturated_log_likelihood(real, n)
    with single_threaded():
        return 2 * (saturated - large.height_for(ideal)) < _EXACT * large.table.statistics.n_rows


def _names(table: Table) -> set[str]:
    return set(table.columns.map(str))


def _covariates(solution: Solution) -> set[str]:
    paths = solution.settings.specification.paths
    return set(paths.covariates if paths else ())


def _order(table: Table, like: Table) -> np.ndarray:
    """Return where each of another table's columns stands in this one."""
    return table.columns.map(str).get_indexer(like.columns.map(str))


def _contents(table: Table, order: np.ndarray | slice) -> Array:
    """Return a table's rows or, if they are not in memory, its count, means and variances."""
    if table.frame is not None:
        return table.frame.to_numpy()[:, order]
    statistics = table.statistics
    return np.vstack([statistics.counts, statistics.mean, statistics.variance])[:, order]
