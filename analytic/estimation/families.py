"""How x depends on z: the analytic half of each family, and the one place that chooses it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loadstone.analytic.estimation import search
from loadstone.analytic.estimation.em import Climb
from loadstone.analytic.parameters import rescaled
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification

NOISE_FLOOR = 0.005


class Family(Protocol):
    """What the closed forms need to know of a family."""

    @property
    def noise_description(self) -> str:
        """The form of Ψ, in words."""

    @property
    def floor(self) -> float:
        """The least noise variance, as a share of a column's variance."""

    @property
    def keeps_units(self) -> bool:
        """Whether the columns' relative units matter. If so, a constant column can be fitted."""

    @property
    def allows_duplicates(self) -> bool:
        """Whether the likelihood still has a maximum when one column repeats another."""

    def n_noise_variances(self, p: int) -> int:
        """Count the free entries of Ψ."""

    def most_identified(self, p: int) -> int:
        """Return the most factors that p columns identify, however many rows they have."""

    def scale(self, variance: Array) -> Array:
        """Return what divides each column, of this variance, before the priors apply."""

    def rotation_scale(self, implied_variance: Array, variance: Array) -> Array:
        """Return what divides each column's loadings before a rotation's criterion applies."""

    def floors(self, variance: Array) -> Array:
        """Return the least noise variance of each column."""

    def climbs(self, statistics: Statistics, q: int, thorough: bool) -> list[Climb]:
        """Return local maxima of the likelihood, the best first."""

    def pooled(self, by_column: Array) -> Array:
        """Add up, along the last axis, the columns that share one noise variance."""

    def noise_prior_gradient(self, noise_variance: Array) -> Array:
        """Return the gradient in log ψ of the default prior of log ψ, for standardised columns."""


@dataclass(frozen=True)
class SeparateNoise:
    """Factor analysis: Ψ is any positive diagonal matrix."""

    floor: float = NOISE_FLOOR
    noise_description = "Ψ diagonal"
    keeps_units = False
    allows_duplicates = False

    def n_noise_variances(self, p: int) -> int:
        return p

    def most_identified(self, p: int) -> int:
        return sum((p - q) ** 2 >= p + q for q in range(1, p))

    def scale(self, variance: Array) -> Array:
        return np.sqrt(variance)

    def rotation_scale(self, implied_variance: Array, variance: Array) -> Array:
        return np.sqrt(implied_variance)

    def floors(self, variance: Array) -> Array:
        return self.floor * variance

    def climbs(self, statistics: Statistics, q: int, thorough: bool) -> list[Climb]:
        return search.with_separate_noise(statistics, q, self.floor, thorough)

    def pooled(self, by_column: Array) -> Array:
        return by_column

    def noise_prior_gradient(self, noise_variance: Array) -> Array:
        return 0.1 / noise_variance - 1  # InverseGamma(1, 0.1)


class CommonNoise:
    """Probabilistic PCA: Ψ = σ²I."""

    floor = 1e-10
    noise_description = "Ψ = σ²I"
    keeps_units = True
    allows_duplicates = True

    def n_noise_variances(self, p: int) -> int:
        return 1

    def most_identified(self, p: int) -> int:
        return p

    def scale(self, variance: Array) -> Array:
        return np.full_like(variance, np.sqrt(variance.mean()))

    def rotation_scale(self, implied_variance: Array, variance: Array) -> Array:
        return np.broadcast_to(self.scale(variance), implied_variance.shape)

    def floors(self, variance: Array) -> Array:
        return np.full_like(variance, self.floor * variance[variance > 0].min())

    def climbs(self, statistics: Statistics, q: int, thorough: bool) -> list[Climb]:
        return search.with_common_noise(statistics, q, self.floors(statistics.variance), thorough)

    def pooled(self, by_column: Array) -> Array:
        return np.asarray(by_column.sum(axis=-1, keepdims=True))

    def noise_prior_gradient(self, noise_variance: Array) -> Array:
        return np.asarray(-(np.log(noise_variance) + 1) / 4)  # LogNormal(−1, 2)


class ProportionalNoise(CommonNoise):
    """Probabilistic PCA of standardised columns: Ψ is σ² times the columns' variances."""

    keeps_units = False

    def scale(self, variance: Array) -> Array:
        return np.sqrt(variance)

    def floors(self, variance: Array) -> Array:
        return self.floor * variance

    def climbs(self, statistics: Statistics, q: int, thorough: bool) -> list[Climb]:
        sd = self.scale(statistics.variance)
        change_of_units = float(statistics.counts @ np.log(sd))
        return [
            Climb(
                rescaled(climb.parameters, np.zeros_like(sd), sd),
                [height - change_of_units for height in climb.history],
                climb.converged,
            )
            for climb in CommonNoise().climbs(statistics.scaled(sd), q, thorough)
        ]


def family_of(specification: Specification) -> Family:
    """Return the analytic half of a model's family."""
    if not specification.has_common_noise:
        return SeparateNoise()
    return ProportionalNoise() if specification.standardize else CommonNoise()
