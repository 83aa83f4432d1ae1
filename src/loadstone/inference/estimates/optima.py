"""From a table to the optima of its likelihood."""

from dataclasses import dataclass

import pandas as pd

from loadstone.analytic import Estimate
from loadstone.analytic.estimation.estimate import comparable_optima
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.core import limits
from loadstone.core.categories import Categories
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class Optima:
    """What the likelihood says before any sampling."""

    best: Estimate
    supported_factors: int
    """How many of the factors BIC supports."""

    @property
    def comparable(self) -> list[Estimate]:
        """The best optimum, and the rivals that could hold a share of the posterior."""
        return comparable_optima(self.best)

    @property
    def has_surplus_factors(self) -> bool:
        """Whether the model has more factors than BIC supports."""
        return self.supported_factors < self.best.parameters.n_factors


def find_optima(table: Table, specification: Specification, thorough: bool = True) -> Optima:
    """Search the likelihood: for its best optimum or, if not `thorough`, for any.

    For ordinal columns it is the Gaussian likelihood of their normal scores, to guide the chains.
    """
    limits.check_factors(specification.n_factors)
    if specification.categories:
        table = _normal_scores(table, specification.categories)
    structure = structure_of(specification)
    family = family_of(specification)
    with single_threaded():
        best = structure.estimate(table.statistics, family, thorough)
        return Optima(best, structure.supported_factors(table.statistics, family))


def _normal_scores(table: Table, categories: Categories) -> Table:
    from loadstone.models.ordinal.normal_scores import NormalScores  # Its package imports PyMC.

    scores = NormalScores.of(table.rows("An ordinal model").to_numpy(), categories)
    return Table(table.columns, pd.DataFrame(scores.jittered(), columns=table.columns))
