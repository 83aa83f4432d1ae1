"""A fit's reliabilities, by factor, with their intervals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.draws import Draws
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.measures import reliability as formulas
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.inference.assessment.adequacy import Assessment
from loadstone.inference.results.posterior import tails
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import point


class _Measured(NamedTuple):
    """A posterior mean or an estimate, with the ends of its interval."""

    value: float = np.nan
    lower: float = np.nan
    upper: float = np.nan


def reliability(assessment: Assessment, probability: float) -> pd.DataFrame:
    """Return a row for each factor."""
    solution = assessment.solution
    columns = solution.table.columns
    structure = structure_of(solution.settings.specification)
    order = list(solution.settings.naming.order)
    loadings = point(solution.draws, names.STANDARDIZED_LOADINGS).to_numpy()
    # The structure knows its factors in the order in which they were fitted.
    all_keys = structure.keys(loadings[:, np.argsort(order)])[:, order]
    measure = partial(_measured, solution, probability)
    determinacies = measure(formulas.determinacy)
    rows = []
    for j, keys in enumerate(all_keys.T):
        omega = share = _Measured()
        if keys.any():
            (omega,) = measure(partial(formulas.omega, keys=keys))
            (share,) = measure(partial(formulas.factor_share, keys=keys, factor=j))
        found = {"omega": omega}
        if structure.is_bifactor:
            found["omega_hierarchical"] = share
        found["alpha"] = _alpha(assessment, keys, probability)
        found["determinacy"] = determinacies[j]
        found["factor_share"] = share
        row: dict[str, object] = {
            f"{name}{end}": value
            for name, values in found.items()
            for end, value in zip(("", "_lower", "_upper"), values, strict=True)
        }
        row["columns"] = list(columns[keys != 0])
        row["reversed"] = list(columns[keys < 0])
        row["assigned_by"] = structure.assigned_by
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(solution.factors, name=names.FACTOR))


def _measured(
    solution: Solution, probability: float, quantity: Callable[[Draws], Array]
) -> list[_Measured]:
    """Measure each entry of a quantity that is a share or a correlation, and so lies in [0, 1]."""
    found = solution.result.measure(quantity, probability).clip(0, 1)
    return [_Measured(*each) for each in found.reshape(3, -1).T.tolist()]


def _alpha(assessment: Assessment, keys: Array, probability: float) -> _Measured:
    used = np.flatnonzero(keys)
    if len(used) < 2 or not assessment.observed_together(used):
        return _Measured()
    covariance = (assessment.observed_covariance * np.outer(keys, keys))[np.ix_(used, used)]
    n = int(assessment.table.statistics.counts[used].mean())
    draws = formulas.alpha_draws(covariance, n, assessment.solution.rng())
    ends = [] if draws is None else np.quantile(draws, tails(probability)).tolist()
    return _Measured(float(formulas.alpha(covariance)), *ends)
