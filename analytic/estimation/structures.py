"""Which loadings are free: the analytic half of each structure, and the place that chooses it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loadstone.analytic.estimation import confirmatory
from loadstone.analytic.estimation import exploratory as estimation
from loadstone.analytic.estimation.doubts import Doubts
from loadstone.analytic.estimation.estimate import Estimate
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core import structure as declared
from loadstone.core.specification import Specification

type Cells = tuple[Indices, Indices]


class Structure(Protocol):
    """What the closed forms need to know of a structure."""

    @property
    def correlated(self) -> bool:
        """Whether Φ is a parameter, and not merely the result of a rotation."""

    @property
    def n_rotations(self) -> int:
        """The number of directions in which the parameters can move with no effect."""

    @property
    def heywood_remedy(self) -> str:
        """What to try if a column is left with no noise."""

    @property
    def modes_remedy(self) -> str:
        """What to try if the likelihood has several modes."""

    def free(self, p: int) -> Mask:
        """Return which loadings are free."""

    def blocks(self, p: int) -> list[Cells]:
        """Return the rows and factors of each block of free loadings.

        A block can be turned with no effect, and has a matrix-t prior of its own by default.
        """

    def estimate(self, statistics: Statistics, family: Family, thorough: bool) -> Estimate:
        """Return the best optimum with its rivals or, if not `thorough`, the first found."""

    def supported_factors(self, statistics: Statistics, family: Family) -> int:
        """Return how many of the factors are not surplus."""

    def doubts(self, best: Estimate, statistics: Statistics, family: Family) -> list[str]:
        """Return a sentence for each way in which an estimate does not bear the structure out."""


@dataclass(frozen=True)
class Exploratory:
    """Every loading is free."""

    n_factors: int
    correlated = False
    heywood_remedy = "try fewer factors"
    modes_remedy = "Try another number of factors"

    @property
    def n_rotations(self) -> int:
        return self.n_factors * (self.n_factors - 1) // 2

    def free(self, p: int) -> Mask:
        return np.ones((p, self.n_factors), dtype=bool)

    def blocks(self, p: int) -> list[Cells]:
        return [(np.arange(p), np.arange(self.n_factors))]

    def estimate(self, statistics: Statistics, family: Family, thorough: bool) -> Estimate:
        return estimation.estimate(statistics, family, self.n_factors, thorough)

    def supported_factors(self, statistics: Statistics, family: Family) -> int:
        return estimation.supported_factors(statistics, family, self.n_factors)

    def doubts(self, best: Estimate, statistics: Statistics, family: Family) -> list[str]:
        return []  # It claims nothing of any one factor.


@dataclass(frozen=True)
class Confirmatory:
    """Each factor has its own list of columns."""

    listed: declared.Structure
    n_rotations = 0
    heywood_remedy = "give its factor more columns"
    modes_remedy = "Give each factor more columns of its own, or remove a weak factor"

    @property
    def correlated(self) -> bool:
        return self.listed.correlated

    def free(self, p: int) -> Mask:
        return self.listed.free

    def blocks(self, p: int) -> list[Cells]:
        return [(np.sort(rows), np.array([j])) for j, rows in enumerate(self.listed.members)]

    def estimate(self, statistics: Statistics, family: Family, thorough: bool) -> Estimate:
        estimation.check_columns(statistics, family)
        climbs = confirmatory.climbs(statistics, family, self.listed, thorough)
        return estimation.ranked(climbs, statistics, family)

    def supported_factors(self, statistics: Statistics, family: Family) -> int:
        return len(self.listed.factors)  # The user has vouched for each.

    def doubts(self, best: Estimate, statistics: Statistics, family: Family) -> list[str]:
        unknowns = free_parameters(self, family, statistics)
        return list(Doubts.of(best, unknowns).sentences(self.listed))


def structure_of(specification: Specification) -> Structure:
    """Return the analytic half of a model's structure."""
    if specification.structure:
        return Confirmatory(specification.structure)
    return Exploratory(specification.n_factors)


def free_parameters(structure: Structure, family: Family, statistics: Statistics) -> FreeParameters:
    """Return the parameters of a model of this table."""
    free = structure.free(len(statistics.mean))
    return FreeParameters(free, structure.correlated, family, statistics)
