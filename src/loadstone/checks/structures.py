"""What the checks do differently under each structure, and the one place that chooses."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loadstone.analytic.draws import Draws
from loadstone.analytic.estimation import correlations
from loadstone.analytic.estimation.confirmatory import MOST_CORRELATION
from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR_CORRELATION, LOADINGS
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.judges.stein import Unknowns, impossible
from loadstone.judges.verdict import Verdict


class StructureChecks(Protocol):
    """The unknowns behind Λ and Φ. Each `gradient` is the log-likelihood's, in Λ·chol(Φ)."""

    def loadings(self, draws: Draws, gradient: Array, labels: list[str]) -> Unknowns:
        """Return the loadings that the prior applies to, with the likelihood's gradient in them."""

    def correlations(self, draws: Draws, gradient: Array) -> dict[str, Unknowns]:
        """Return the coordinates of Φ, if it is free, with the log-posterior's gradient in them."""

    def correlation_slopes(self, point: Draws, gradient: Array) -> list[Array]:
        """Return the slopes in any such coordinates, but for those that press against a bound."""

    def violation(self, draws: Draws) -> Verdict | None:
        """Return a failure if the structure rules some draws out."""

    def quantities(self, draws: Draws) -> dict[str, Array]:
        """Return what calibration can rank, beyond the quantities that no rotation changes."""


class Exploratory:
    """Every loading is free. Any correlation of the factors is only the result of a rotation."""

    def loadings(self, draws: Draws, gradient: Array, labels: list[str]) -> Unknowns:
        return Unknowns(LOADINGS, labels, draws.uncorrelated_loadings, gradient)

    def correlations(self, draws: Draws, gradient: Array) -> dict[str, Unknowns]:
        return {}

    def correlation_slopes(self, point: Draws, gradient: Array) -> list[Array]:
        return []

    def violation(self, draws: Draws) -> None:
        return None

    def quantities(self, draws: Draws) -> dict[str, Array]:
        return {}


@dataclass(frozen=True)
class Confirmatory:
    """Each factor has its own list of columns."""

    listed: Structure

    def loadings(self, draws: Draws, gradient: Array, labels: list[str]) -> Unknowns:
        gradient = gradient @ np.linalg.cholesky(draws.factor_correlation).mT
        free = dict(zip(self.listed.factors, map(np.sort, self.listed.members), strict=True))
        return Unknowns(LOADINGS, labels, draws.loadings, gradient * self.listed.free, free=free)

    def correlations(self, draws: Draws, gradient: Array) -> dict[str, Unknowns]:
        if not self.listed.correlated:
            return {}
        factors = self.listed.factors
        values = correlations.coordinates_of(draws.factor_correlation)
        slopes = correlations.likelihood_gradient_at(values, draws.loadings, gradient)
        slopes += correlations.prior_gradient_at(values, len(factors))
        pairs = zip(*np.tril_indices(len(factors), -1), strict=True)
        labels = [f"'{factors[k]}' with '{factors[j]}'" for j, k in pairs]
        unknowns = Unknowns(FACTOR_CORRELATION, labels, values, slopes, whole="all pairs")
        return {FACTOR_CORRELATION: unknowns}

    def correlation_slopes(self, point: Draws, gradient: Array) -> list[Array]:
        if not self.listed.correlated:
            return []
        (correlation,) = point.factor_correlation
        root = np.linalg.cholesky(correlation)
        by_entries = point.loadings[0].T @ gradient[0] @ np.linalg.inv(root)
        # An all but singular Φ is at a bound on its least eigenvalue. It can move along that.
        values, vectors = np.linalg.eigh(correlation)
        bound = values[0] if values[0] < 1.001 * (1 - MOST_CORRELATION) else 0
        room = correlation - bound * np.eye(len(values))
        by_entries -= np.diag(np.diag(by_entries @ room) / np.diag(room))  # The diagonal is fixed.
        held = vectors[:, values < 1.001 * bound]
        away_from_bound = np.linalg.eigvalsh(held.T @ by_entries @ held).clip(0)
        return [np.append(by_entries @ room, away_from_bound)]

    def violation(self, draws: Draws) -> Verdict | None:
        if draws.loadings[:, ~self.listed.free].any():
            return impossible(LOADINGS)
        smallest = np.linalg.eigvalsh(draws.factor_correlation).min()
        if smallest <= 0 or (not self.listed.correlated and smallest < 1 - 1e-12):
            return impossible(FACTOR_CORRELATION)
        return None

    def quantities(self, draws: Draws) -> dict[str, Array]:
        # Only the factors' signs are left open, so sizes are identified.
        found = {"the size of a loading": np.abs(draws.loadings[:, self.listed.markers[-1], -1])}
        if self.listed.correlated:
            found["the size of a factor correlation"] = np.abs(draws.factor_correlation[:, -2, -1])
        return found


def structure_checks(specification: Specification) -> StructureChecks:
    """Return the checks' side of a model's structure."""
    return Confirmatory(specification.structure) if specification.structure else Exploratory()
