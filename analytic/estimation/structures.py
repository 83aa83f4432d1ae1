"""Which loadings are free: the analytic half of each structure, and the place that chooses it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from loadstone.analytic.estimate import Estimate
from loadstone.analytic.estimation import confirmatory, exploratory
from loadstone.analytic.estimation.doubts import Doubts
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.measures import indices
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.names import STRUCTURE
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure

type Cells = tuple[Indices, Indices]


class Remedies(NamedTuple):
    """What to try when a fit goes wrong. Each is a part of a sentence."""

    heywood: str
    """If a column is left with no noise."""
    modes: str
    """If the likelihood has several modes."""
    split_chains: str
    """If the chains sit in different modes."""
    easier: str
    """If the search or the sampler does not converge."""


class StructureSearch(Protocol):
    """What the closed forms need to know of a structure."""

    @property
    def correlated(self) -> bool:
        """Whether Φ is a parameter, and not merely the result of a rotation."""

    @property
    def n_rotations(self) -> int:
        """The number of directions in which the parameters can move with no effect."""

    @property
    def is_bifactor(self) -> bool:
        """Whether one of several factors is a general one, which lists every column."""

    @property
    def assigned_by(self) -> str:
        """What gives a column to a factor's scale, in words."""

    @property
    def remedies(self) -> Remedies:
        """What a user can change about such a structure."""

    @property
    def constants(self) -> dict[str, Indices]:
        """What the structure fixes, as arrays of shape (p, q), for ArviZ's constant_data."""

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

    def corrected_test(self, statistic: float, df: float, n: int, p: int) -> dict[str, float]:
        """Return the chi-square test as corrected for few rows, if a correction is known."""

    def keys(self, loadings: Array) -> Array:
        """Return each factor's scale: 1 for a column that is added, −1 if reversed, and else 0."""


@dataclass(frozen=True)
class Exploratory:
    """Every loading is free."""

    n_factors: int
    correlated = False
    is_bifactor = False
    assigned_by = "each column's largest loading"
    remedies = Remedies(
        heywood="try fewer factors",
        modes="Try another number of factors",
        split_chains="Try another number of factors: one more often joins two modes",
        easier="fewer factors",
    )

    @property
    def constants(self) -> dict[str, Indices]:
        return {}

    @property
    def n_rotations(self) -> int:
        return self.n_factors * (self.n_factors - 1) // 2

    def free(self, p: int) -> Mask:
        return np.ones((p, self.n_factors), dtype=bool)

    def blocks(self, p: int) -> list[Cells]:
        return [(np.arange(p), np.arange(self.n_factors))]

    def estimate(self, statistics: Statistics, family: Family, thorough: bool) -> Estimate:
        return exploratory.estimate(statistics, family, self.n_factors, thorough)

    def supported_factors(self, statistics: Statistics, family: Family) -> int:
        return exploratory.supported_factors(statistics, family, self.n_factors)

    def doubts(self, best: Estimate, statistics: Statistics, family: Family) -> list[str]:
        return []  # It claims nothing of any one factor.

    def corrected_test(self, statistic: float, df: float, n: int, p: int) -> dict[str, float]:
        return indices.corrected_test(statistic, df, n, p, self.n_factors)

    def keys(self, loadings: Array) -> Array:
        members = np.abs(loadings).argmax(axis=1)[:, None] == np.arange(self.n_factors)
        return np.asarray(members * np.where(loadings < 0, -1.0, 1.0))


@dataclass(frozen=True)
class Confirmatory:
    """Each factor has its own list of columns."""

    listed: Structure
    n_rotations = 0
    assigned_by = "the structure"
    remedies = Remedies(
        heywood="give its factor more columns",
        modes="Give each factor more columns of its own, or remove a weak factor",
        split_chains="Give each factor more columns of its own, or remove a weak factor",
        easier="a structure without its weakest factor",
    )

    @property
    def constants(self) -> dict[str, Indices]:
        return {STRUCTURE: self.listed.places}

    @property
    def correlated(self) -> bool:
        return self.listed.correlated

    @property
    def is_bifactor(self) -> bool:
        return len(self.listed.factors) > 1 and bool(self.listed.free.all(axis=0).any())

    def free(self, p: int) -> Mask:
        return self.listed.free

    def blocks(self, p: int) -> list[Cells]:
        return [(np.sort(rows), np.array([j])) for j, rows in enumerate(self.listed.members)]

    def estimate(self, statistics: Statistics, family: Family, thorough: bool) -> Estimate:
        exploratory.check_columns(statistics, family)
        climbs = confirmatory.climbs(statistics, family, self.listed, thorough)
        return exploratory.ranked(climbs, statistics, family)

    def supported_factors(self, statistics: Statistics, family: Family) -> int:
        return len(self.listed.factors)  # The user has vouched for each.

    def doubts(self, best: Estimate, statistics: Statistics, family: Family) -> list[str]:
        unknowns = free_parameters(self, family, statistics)
        return list(Doubts.of(best, unknowns).sentences(self.listed))

    def corrected_test(self, statistic: float, df: float, n: int, p: int) -> dict[str, float]:
        return {}

    def keys(self, loadings: Array) -> Array:
        members = self.listed.free
        directions = loadings.copy()
        for j, own in enumerate(members.T):
            if self.is_bifactor and not own.all():
                directions[own, j] = _shared_direction(loadings[own])
        return np.asarray(members * np.where(directions < 0, -1.0, 1.0))


def _shared_direction(loadings: Array) -> Array:
    """Return the loadings on the one blend of factors that explains the most of these columns.

    In a bifactor model's subscale, either the general factor or its own may be too weak to key it.
    """
    blend = np.linalg.svd(loadings, full_matrices=False).Vh[0]
    return np.asarray(loadings @ blend * np.sign(blend[np.abs(blend).argmax()]))


def structure_of(specification: Specification) -> StructureSearch:
    """Return the analytic half of a model's structure."""
    if specification.structure:
        return Confirmatory(specification.structure)
    return Exploratory(specification.n_factors)


def free_parameters(
    structure: StructureSearch, family: Family, statistics: Statistics
) -> FreeParameters:
    """Return the parameters of a model of this table."""
    free = structure.free(len(statistics.mean))
    return FreeParameters(free, structure.correlated, family, statistics)
