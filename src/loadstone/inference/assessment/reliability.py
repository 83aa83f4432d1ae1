"""A fit's reliabilities, by factor, with their intervals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.measures import reliability as formulas
from loadstone.analytic.measures.validity import average_variance_extracted
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE, GROUP
from loadstone.inference.draws import flat
from loadstone.inference.results.posterior import tails
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import of_groups
from loadstone.tables.observed import Observed


class _Measured(NamedTuple):
    """A posterior mean or an estimate, with the ends of its interval."""

    value: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


def reliability(solution: Solution, probability: float) -> pd.DataFrame:
    """Return a row for each factor, in each group."""
    groups = range(len(solution.table.by_group))
    return of_groups([_in_group(solution, each, probability) for each in groups], solution.draws)


def keys_of(solution: Solution, group: int) -> Array:
    """Return each factor's scale: 1 for a column that is added, −1 if reversed, and else 0."""
    if not solution.factors:
        raise InputError("This is of a factor's scale, but this model has no factor.")
    loadings = flat(solution.draws, names.STANDARDIZED_LOADINGS, GROUP, FEATURE, FACTOR)[:, group]
    correlations = solution.stacked.in_group(group).correlations_with_factors()
    naming = solution.settings.naming
    return solution.structure.keys(loadings.mean(axis=0), correlations.mean(axis=0), naming)


def _in_group(solution: Solution, group: int, probability: float) -> pd.DataFrame:
    structure = solution.structure
    columns = solution.table.columns
    all_keys = keys_of(solution, group)
    measure = partial(_measured, solution, group, probability)
    determinacies = measure(formulas.determinacy)
    rows = []
    for j, keys in enumerate(all_keys.T):
        omega = share = extracted = _Measured()
        if keys.any():
            (omega,) = measure(partial(formulas.omega, keys=keys))
            (share,) = measure(partial(formulas.factor_share, keys=keys, factor=j))
            (extracted,) = measure(partial(average_variance_extracted, keys=keys, factor=j))
        found = {"omega": omega}
        if structure.is_bifactor:
            found["omega_hierarchical"] = share
        found["alpha"] = _alpha(structure.observed[group], keys, probability, solution.rng())
        found["determinacy"] = determinacies[j]
        found["factor_share"] = share
        row = _with_ends(found)
        row["columns"] = list(columns[keys != 0])
        row["reversed"] = list(columns[keys < 0])
        row["assigned_by"] = structure.assigned_by
        rows.append(row | _with_ends({"ave": extracted}))
    return pd.DataFrame(rows, pd.Index(solution.factors, name=names.FACTOR))


def _with_ends(found: dict[str, _Measured]) -> dict[str, object]:
    return {
        f"{name}{end}": value
        for name, values in found.items()
        for end, value in zip(("", "_lower", "_upper"), values, strict=True)
    }


def _measured(
    solution: Solution, group: int, probability: float, quantity: Callable[[ModelDraws], Array]
) -> list[_Measured]:
    """Measure each entry of a quantity that is a share or a correlation, and so lies in [0, 1]."""
    found = solution.result.measure(lambda draws: quantity(draws.in_group(group)), probability)
    by_entry = found.clip(0, 1).reshape(len(found), -1).T.tolist()
    return [_Measured(value, lower, upper) for value, _, lower, upper in by_entry]


def _alpha(
    observed: Observed, keys: Array, probability: float, rng: np.random.Generator
) -> _Measured:
    used = np.flatnonzero(keys)
    if len(used) < 2 or not observed.are_together(used):
        return _Measured()
    covariance = (observed.covariance * np.outer(keys, keys))[np.ix_(used, used)]
    n = int(observed.table.statistics.counts[used].mean())
    draws = formulas.alpha_draws(covariance, n, rng)
    ends = [] if draws is None else np.quantile(draws, tails(probability)).tolist()
    return _Measured(float(formulas.alpha(covariance)), *ends)
