"""A fit's reliabilities, by factor, with their intervals."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.measures import reliability as formulas
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.inference.assessment.adequacy import Assessment
from loadstone.inference.draws import stack
from loadstone.inference.estimates.standard_errors import standard_error
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import point

BY_STRUCTURE = "the structure"
BY_LOADING = "each column's largest loading"

_NOTHING = (np.nan, np.nan, np.nan)


def reliability(assessment: Assessment, probability: float) -> pd.DataFrame:
    """Return a row for each factor."""
    solution = assessment.solution
    columns = solution.table.columns
    members = _members(solution)
    general = _general_factor(solution, members)
    measure = partial(_measured, solution, probability)
    determinacies = np.transpose(measure(formulas.determinacy))
    rows = []
    for j, keys in enumerate(_keys(solution, members, general).T):
        omega = share = _NOTHING
        if keys.any():
            omega = measure(partial(formulas.omega, keys=keys))
            share = measure(partial(formulas.factor_share, keys=keys, factor=j))
        found: dict[str, Iterable[Any]] = {"omega": omega}
        if general is not None:
            found["omega_hierarchical"] = share
        found |= {"alpha": _alpha(assessment, keys, probability), "determinacy": determinacies[j]}
        found["factor_share"] = share
        row: dict[str, object] = {
            f"{name}{end}": float(value)
            for name, values in found.items()
            for end, value in zip(("", "_lower", "_upper"), values, strict=True)
        }
        row["columns"] = list(columns[keys != 0])
        row["reversed"] = list(columns[keys < 0])
        row["assigned_by"] = (
            BY_STRUCTURE if solution.settings.specification.structure else BY_LOADING
        )
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(solution.factors, name=names.FACTOR))


def _members(solution: Solution) -> np.ndarray:
    """Mark the columns of each factor's scale."""
    if structure := solution.settings.specification.structure:
        return structure.free[:, solution.settings.naming.order]
    sizes = point(solution.draws, names.STANDARDIZED_LOADINGS).abs().to_numpy()
    return np.asarray(sizes.argmax(axis=1)[:, None] == np.arange(sizes.shape[1]))


def _general_factor(solution: Solution, members: np.ndarray) -> int | None:
    """Return the factor that every column loads on, if this is a bifactor model."""
    has_all = members.all(axis=0)
    if solution.settings.specification.structure and len(has_all) > 1 and has_all.any():
        return int(has_all.argmax())
    return None


def _keys(solution: Solution, members: np.ndarray, general: int | None) -> Array:
    """Reverse the columns that run against their scale: as a rule, those that load negatively."""
    loadings = point(solution.draws, names.STANDARDIZED_LOADINGS).to_numpy()
    directions = loadings.copy()
    if general is not None:
        for j in np.flatnonzero(~members.all(axis=0)):
            directions[members[:, j], j] = _shared_direction(loadings[members[:, j]])
    return np.asarray(members * np.where(directions < 0, -1.0, 1.0))


def _shared_direction(loadings: Array) -> Array:
    """Return the loadings on the one blend of factors that explains the most of these columns.

    In a bifactor model's subscale, either the general factor or its own may be too weak to key it.
    """
    blend = np.linalg.svd(loadings, full_matrices=False).Vh[0]
    return np.asarray(loadings @ blend * np.sign(blend[np.abs(blend).argmax()]))


def _measured(
    solution: Solution, probability: float, quantity: Callable[[ParameterDraws], Array]
) -> tuple[Array, Array, Array]:
    """Return a quantity's posterior mean or its estimate, and the ends of its interval."""
    tail = (1 - probability) / 2
    values = quantity(solution.stacked)
    if solution.settings.sampled:
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0)
        return values.mean(axis=0), lower, upper
    near = solution.neighbourhood
    error = np.nan if isinstance(near, str) else standard_error(quantity(stack(near)), near)
    reach = -special.ndtri(tail) * error
    return values[0], (values[0] - reach).clip(0), (values[0] + reach).clip(max=1)


def _alpha(assessment: Assessment, keys: Array, probability: float) -> tuple[float, ...]:
    used = np.flatnonzero(keys)
    if len(used) < 2 or not assessment.observed_together(used):
        return _NOTHING
    covariance = (assessment.observed_covariance * np.outer(keys, keys))[np.ix_(used, used)]
    n = int(assessment.table.statistics.counts[used].mean())
    draws = formulas.alpha_draws(covariance, n, assessment.solution.rng())
    tail = (1 - probability) / 2
    ends = _NOTHING[1:] if draws is None else np.quantile(draws, [tail, 1 - tail])
    return float(formulas.alpha(covariance)), *ends
