"""Whether a fit's scales measure different things, and where along its factor each is precise."""

import numpy as np
import pandas as pd

from loadstone.analytic.measures import validity
from loadstone.analytic.measures.information import item_information
from loadstone.analytic.ordinal.draws import AVERAGED_DRAWS, OrdinalDraws
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, Z
from loadstone.inference.assessment.reliability import keys_of
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import of_groups

_VALUES = np.arange(-40, 41) / 10


def htmt(solution: Solution, geometric: bool) -> pd.DataFrame:
    """Return the ratio for each pair of scales, in each group. Two that overlap have none."""
    labels = pd.Index(solution.factors, name=FACTOR)
    parts = []
    for group, observed in enumerate(solution.structure.observed):
        keys = keys_of(solution, group)
        ratios = validity.htmt(observed.correlations, keys, geometric)
        overlap = (np.abs(keys.T) @ np.abs(keys) > 0) & ~np.eye(len(labels), dtype=bool)
        parts.append(pd.DataFrame(np.where(overlap, np.nan, ratios), labels, labels))
    return of_groups(parts, solution.draws)


def information(solution: Solution) -> pd.DataFrame:
    """Return each column's information about each factor in whose scale it is."""
    if not isinstance(draws := solution.stacked, OrdinalDraws):
        raise InputError("Information curves belong to ordinal columns, so fit with ordinal=True.")
    draws = draws.thinned(AVERAGED_DRAWS)
    parts = [
        pd.DataFrame(
            np.where(keys != 0, item_information(draws, j, _VALUES).mean(axis=0), np.nan),
            _VALUES,
            solution.table.columns,
        )
        for j, keys in enumerate(keys_of(solution, 0).T)
    ]
    return pd.concat(parts, keys=solution.factors, names=[FACTOR, Z])
