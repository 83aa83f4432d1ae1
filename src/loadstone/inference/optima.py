"""From a table to the optima of its likelihood."""

from dataclasses import dataclass

from loadstone.analytic import Estimate
from loadstone.analytic.estimate import comparable_optima
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.observations import observation_of
from loadstone.core import limits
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
    statistics = observation_of(specification).to_search(
        table.statistics, lambda: table.rows("This model").to_numpy()
    )
    structure = structure_of(specification)
    family = family_of(specification)
    with single_threaded():
        best = structure.estimate(statistics, family, thorough)
        return Optima(best, structure.supported_factors(statistics, family))
