"""Fits of one table side by side: by a difference of chi-squares, or by LOO."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from loadstone.analytic.measures import indices
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.core.errors import InputError
from loadstone.core.threads import single_threaded
from loadstone.core.wording import listing
from loadstone.inference import groups
from loadstone.inference.solution import Solution
from loadstone.inference.structures.kinds import by_likelihood
from loadstone.inference.structures.likelihood import ByLikelihood
from loadstone.inference.structures.structure import FittedStructure
from loadstone.inference.structures.weighted import Weighted
from loadstone.tables.table import Table

_SHOWN = ["chi_square", "df", "cfi", "rmsea", "srmr"]
_SCALED = ["scaled_chi_square", "df", "scaled_cfi", "scaled_rmsea", "srmr"]
_EXACT = 1e-5  # The chi-square, for each row, below which a model reproduces another's moments.
_NO_RESIDUAL = 1e-4  # The SRMR of a model that reproduces the table's own.


def compared(solutions: Mapping[str, Solution]) -> pd.DataFrame:
    """Return a row for each fit."""
    (name, first), *others = solutions.items()
    for other_name, other in others:
        if difference := _difference(first, other):
            raise InputError(f"The fits {listing([name, other_name])} {difference}.")
    by_method = {"nuts": _by_loo, "ml": _by_likelihood, "wls": _by_least_squares}
    return by_method[first.settings.method](solutions).rename_axis("model")


def _difference(one: Solution, other: Solution) -> str | None:
    """Say why two fits cannot be compared, if they cannot."""
    if one.settings.method != other.settings.method:
        return "were made by different methods. Fit both by one"
    if one.settings.robust != other.settings.robust:
        return "differ in robust. Give it to both, or to neither"
    if unshared := _names(one.table) ^ _names(other.table):
        return f"model different columns: only one has {listing(sorted(unshared))}"
    if unshared := _covariates(one) ^ _covariates(other):
        return (
            f"are conditional on different covariates: only one on {listing(sorted(unshared))}. To "
            "drop a covariate's effect, fix its slope at zero, as in 'y ~ 0*x'"
        )
    if one.table.scales != other.table.scales:
        return "do not take the same columns as ordinal"
    if one.settings.method == "wls" and (np.diff(other.table.places_of(one.table)) < 0).any():
        return "have their columns in different orders. Fit both to one table"
    if not one.table.has_rows_of(other.table):
        return "are not of the same rows, in the same order"
    return None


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
    structures = {k: by_likelihood(each.structure, "Ratios") for k, each in solutions.items()}
    table = pd.DataFrame({name: each.indices() for name, each in structures.items()}).T
    is_robust = any(each.robust for each in structures.values())
    shown = _SCALED if is_robust else _SHOWN
    table = table.reindex(columns=["n_parameters", "log_likelihood", "aic", "bic", *shown])
    maxima = [each.maximum for each in structures.values()]
    if any(each.means for each in maxima):  # Then every model's intercepts must count.
        table["n_parameters"] += [0 if m.means else np.sum(~m.is_covariate) for m in maxima]
    n = next(iter(solutions.values())).table.statistics.n_rows
    table["aic"] = 2 * table["n_parameters"] - 2 * table["log_likelihood"]
    table["bic"] = np.log(n) * table["n_parameters"] - 2 * table["log_likelihood"]

    def ratio(small: str, large: str, df: int) -> float:
        heights = table["log_likelihood"]
        statistic = max(2 * (heights[large] - heights[small]), 0)
        if not is_robust:
            return float(statistic)
        # Satorra and Bentler (2001). With few rows their factor may be negative, and gives no test.
        less, more = structures[small].sandwich, structures[large].sandwich
        factor = (more.trace - less.trace) / df if more and less else 0
        return float(statistic / factor if factor > 0 else np.nan)

    return _with_tests(table, structures, _is_nested, ratio)


def _by_least_squares(solutions: Mapping[str, Solution]) -> pd.DataFrame:
    """Likewise, by Satorra's (2000) scaled and shifted difference."""
    structures = {
        k: s for k, each in solutions.items() if isinstance(s := each.structure, Weighted)
    }
    table = pd.DataFrame({name: each.indices() for name, each in structures.items()}).T

    def is_nested(small: Weighted, large: Weighted) -> bool:
        return large.adjusted.can_reproduce(small.adjusted)

    def difference(small: str, large: str, df: int) -> float:
        return max(structures[large].adjusted.difference(structures[small].adjusted, df).scaled, 0)

    with single_threaded():
        table = table.reindex(columns=["n_parameters", *_SCALED])
        return _with_tests(table, structures, is_nested, difference)


def _with_tests[S: (ByLikelihood, Weighted)](
    table: pd.DataFrame,
    structures: Mapping[str, S],
    is_nested: Callable[[S, S], bool],
    statistic: Callable[[str, str, int], float],
) -> pd.DataFrame:
    """Sort the models by size, and test each against the next larger one in which it is nested."""
    table = _with_saturated(table, [name for name, each in structures.items() if each.df == 0])
    table = table.astype({"n_parameters": int})
    table = table.sort_values("n_parameters", ascending=False, kind="stable")
    sizes = table["n_parameters"]
    tests = {}
    for name in table.index:
        small = structures[name]
        for other in sizes.index[sizes > sizes[name]][::-1]:
            if not _has_spare_factor(structures[other], small) and is_nested(
                small, structures[other]
            ):
                df = sizes[other] - sizes[name]
                tests[name] = other, statistic(name, other, df), df
                break
    kinds = {"against": str, "chi_square_diff": float, "df_diff": float}
    table = table.join(pd.DataFrame(list(tests.values()), list(tests), list(kinds)).astype(kinds))
    return table.assign(p_value=special.chdtrc(table["df_diff"], table["chi_square_diff"]))


def _with_saturated(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Fill in the models with no degrees of freedom. One at a bound may still miss the moments."""
    table = table.copy()
    table.loc[names, "df"] = 0
    exact = [name for name in names if table["srmr"][name] < _NO_RESIDUAL]
    table.loc[exact, table.columns.intersection(["chi_square", "scaled_chi_square"])] = 0
    return table


def _has_spare_factor(large: FittedStructure, small: FittedStructure) -> bool:
    """Tell whether an exploratory model has more factors. The difference is then no chi-square."""
    specification = large.specification
    return (
        not specification.has_structure and specification.n_factors > small.specification.n_factors
    )


def _is_nested(small: ByLikelihood, large: ByLikelihood) -> bool:
    """Tell whether one model can reproduce the other's moments (Bentler and Satorra 2010)."""
    own = small.table.groups_of(None)
    if own is not None and not np.array_equal(own, np.asarray(large.table.groups_of(None))):
        return False
    maximum = small.maximum
    order = small.table.places_of(large.table)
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
