"""Whether a model plainly does not suit its table, which readers are told before all else."""

from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from loadstone.core.errors import InputError
from loadstone.core.wording import beside
from loadstone.inference.assessment import adequacy
from loadstone.inference.solution import Solution
from loadstone.tables.table import Table

HEADLINE = "The model fits poorly."

# An index, the side on which it is poor, and its usual limit.
_LIMITS = (("rmsea", "above", 0.08), ("cfi", "below", 0.9), ("srmr", "above", 0.1))
_TESTS = ("scaled_p_value", "corrected_p_value", "p_value")
_ALPHA = 0.05
_TINY_P = 0.01

REPLICATES = 200
_MOST_CELLS = 100_000_000
_QUICK_CELLS = 20_000_000
_QUICK_COLUMNS = 300
_QUICK_ORDINAL_COLUMNS = 100
_QUICK_PRODUCTS = 10_000_000_000
_QUICK_WORK = 50_000_000


class Misfit(NamedTuple):
    """The evidence against a model."""

    signs: list[str]
    """A sentence for each."""
    is_clear: bool
    """Whether they are both large, and beyond chance."""


def misfit(indices: pd.Series | None, predictive_p: float | None) -> Misfit:
    """Weigh the fit indices, and the predictive check. Either may be lacking."""
    found = {} if indices is None else indices.to_dict()
    signs = []
    for name, side, limit in _LIMITS:
        value = found.get(f"scaled_{name}", found.get(name, limit))
        if value > limit if side == "above" else value < limit:
            signs.append(f"{name.upper()} is {beside(value, limit, 3)} ({side} {limit} is poor).")
    p_value = next((found[name] for name in _TESTS if name in found), None)
    if p_value is not None and p_value < _ALPHA and signs:
        return Misfit(signs, is_clear=True)
    if p_value is not None and signs:
        signs.append("Yet chi-square is not significant, so that misfit may be chance.")
    if predictive_p is None or predictive_p >= _TINY_P:
        return Misfit(signs, is_clear=False)

    check = f"The predictive check rejects the model ({written_p(predictive_p)})"
    if p_value is None:
        return Misfit([*signs, f"{check}: see the residual correlations."], is_clear=True)
    slight = "" if signs else ", though its indices are within their usual limits"
    return Misfit([*signs, f"{check}{slight}."], is_clear=False)


def written_p(predictive_p: float) -> str:
    """Write the share of the replicates that were as far from the model as the table."""
    if predictive_p == 1:
        return f"p > {1 - 1 / REPLICATES:g}"
    return f"p = {predictive_p:.3g}" if predictive_p else f"p < {1 / REPLICATES:g}"


def predictive_p(solution: Solution, most_cells: int = _MOST_CELLS) -> float | None:
    """Return the predictive p-value, unless it needs rows that are not at hand, or too many."""
    table = solution.table
    p = len(table.columns)
    n = solution.observation.n_simulated_rows(table.statistics)
    if n > len(table.rows_in_memory) or REPLICATES * (n + p) * p > most_cells:
        return None
    return adequacy.predictive_check(solution, REPLICATES, solution.rng()).p_value


def quick_evidence(solution: Solution) -> tuple[pd.Series | None, float | None]:
    """Return what a printout can afford: the indices and, if they hold no test, the check."""
    indices = None
    if all(map(_has_quick_covariance, solution.table.by_group)):
        with suppress(InputError):  # It is past a limit.
            indices = adequacy.fit_indices(solution)
    if indices is not None and "chi_square" in indices:
        return indices, None
    return indices, predictive_p(solution, _QUICK_CELLS)


def _has_quick_covariance(table: Table) -> bool:
    """With missing cells, a full covariance takes steps that each pass over every pattern."""
    p = len(table.columns)
    if table.categories:  # Their test multiplies the rows' effects on every pair.
        sizes = table.statistics.n_rows, p * p // 2
        return max(sizes) * min(sizes) ** 2 <= _QUICK_PRODUCTS and p <= _QUICK_ORDINAL_COLUMNS
    n_patterns = min(table.statistics.n_incomplete, 2**p)
    return p <= _QUICK_COLUMNS and n_patterns * (p**3 + 50_000) <= _QUICK_WORK
