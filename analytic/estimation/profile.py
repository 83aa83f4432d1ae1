"""The optima of factor analysis on complete rows, from the profile likelihood in Ψ.

Given Ψ, the best Λ comes from the leading eigenvectors of Ψ^(−½) S Ψ^(−½), which leaves a smooth
function of p unknowns. Its local optima differ mostly in which noise variances are near zero, and
in which of several weak factors was taken. The search tries those changes one by one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.sufficient.moments import Moments, gram
from loadstone.core.arrays import Array

_RANDOM_STARTS = 24
_COLUMN_MOVES = 30
# Up to this many columns, or rows if they are fewer, the search is whole; beyond, it tries less.
WHOLE_SEARCH = 120


class Optimum(NamedTuple):
    """A local optimum. `deviance` is −2/N times the log-likelihood, without its constants."""

    deviance: float
    noise: Array
    converged: bool


class Profile:
    """The profile likelihood of `n_factors` factors, on the correlation scale."""

    def __init__(self, moments: Moments, n_factors: int, floor: float) -> None:
        self.moments = moments
        self.n_factors = n_factors
        self.floor = floor
        self.sd = np.sqrt(moments.variance)
        self.root = moments.root / (self.sd * np.sqrt(moments.count))
        self.effort = min(1, max((WHOLE_SEARCH / len(self.root)) ** 2, 0.125))
        self.correlation = None if len(self.root) < len(self.sd) else gram(self.root)

    def parameters(self, noise: Array) -> Parameters:
        """Return the best parameters that have these uniquenesses, in the data's units."""
        loadings = self._loadings(noise, *self._spectrum(noise, self.n_factors))
        return Parameters(loadings * self.sd[:, None], noise * self.sd**2, self.moments.mean)

    def log_likelihood(self, optimum: Optimum) -> float:
        """Return the total log-likelihood, in the data's units."""
        constant = len(self.sd) * LOG_2PI + 2 * np.log(self.sd).sum()
        return float(-self.moments.count * (optimum.deviance + constant) / 2)

    def first_guess(self) -> Array:
        """Return the uniquenesses that PPCA leaves."""
        ones = np.ones(len(self.sd))
        return 1 - np.sum(self._loadings(ones, *self._spectrum(ones, self.n_factors)) ** 2, axis=1)

    def optima(self) -> list[Optimum]:
        """Return the distinct optima found, best first. The search is deterministic."""
        rng = np.random.default_rng(0)
        first = self.climb(self.first_guess())
        if self.is_clear(first):
            return [first]
        found = [first]
        for start in self.random_starts(rng, round(self.effort * _RANDOM_STARTS)):
            self._keep(found, start)
        explored: list[Optimum] = []

        def leaders() -> list[Optimum]:
            # The optimum still sought is often one change away from the second best found.
            return found[: 2 if self.effort == 1 else 1]

        while fresh := [each for each in leaders() if not any(each is e for e in explored)]:
            explored.append(fresh[0])
            for start in self.neighbours(fresh[0].noise):
                self._keep(found, start)
        return [self.climb(found[0].noise), *found[1:]]

    def climb(self, noise: Array, tolerance: float = 1e-15) -> Optimum:
        """Return the optimum that L-BFGS reaches from these uniquenesses."""
        # In √ψ the likelihood is about as curved near the floor as away from it.
        lowest = np.sqrt(self.floor)
        result = optimize.minimize(
            self._deviance,
            np.sqrt(noise.clip(self.floor, 1)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(lowest, 1.1),
            options={"ftol": tolerance, "gtol": np.sqrt(tolerance), "maxiter": 1000},
        )
        gradient = np.asarray(result.jac)
        slope = np.where((result.x <= lowest) & (gradient > 0), 0, gradient * result.x)
        return Optimum(result.fun, result.x**2, bool(np.abs(slope).max() < 1e-4))

    def is_clear(self, optimum: Optimum) -> bool:
        """Tell whether every factor stands so far above what is left that none can be traded.

        A factor that rests on one or two columns may be an artefact of their small noise, so each
        factor is weighed without the two columns that say most about it.
        """
        q = self.n_factors
        noise = optimum.noise
        if q == 0:
            return True
        values, vectors = self._spectrum(noise, q + 1)
        white = vectors[:, :q] * np.sqrt((values[:q] - 1).clip(0))
        rest = np.delete(white, np.argsort(np.sum(vectors[:, :q] ** 2, axis=1))[-2:], axis=0)
        weakest = np.linalg.eigvalsh(rest.T @ rest)[0]
        return bool(weakest > 5 * (values[q] - 1) + 1 and noise.min() > 2 * self.floor)

    def random_starts(self, rng: np.random.Generator, count: int) -> Iterator[Array]:
        """Yield uniquenesses in which a few columns, chosen at random, have almost no noise."""
        p = len(self.sd)
        for _ in range(count):
            noise = rng.uniform(0.1, 1, p)
            noise[rng.choice(p, rng.integers(self.n_factors + 1), replace=False)] = 2 * self.floor
            yield noise

    def neighbours(self, noise: Array) -> Iterator[Array]:
        """Yield uniquenesses that differ from an optimum's by one factor or one column."""
        q = self.n_factors
        values, vectors = self._spectrum(noise, q + 3)
        loadings = self._loadings(noise, values, vectors)
        for dropped in range(max(q - 2, 0), q):
            for taken in range(q, len(values)):
                yield noise + loadings[:, dropped] ** 2 - 2 * loadings[:, taken] ** 2
        smallest = np.argsort(noise)[:q]
        promising = np.argsort(-np.sum(vectors[:, q - 1 :] ** 2, axis=1))[
            : round(self.effort * _COLUMN_MOVES)
        ]
        columns = np.arange(len(noise))
        for column in smallest:
            yield np.where(columns == column, 0.9, noise)
        for column in promising[noise[promising] > 2 * self.floor]:
            yield np.where(columns == column, self.floor, np.maximum(noise, 0.2))

    def _keep(self, found: list[Optimum], start: Array) -> None:
        """Climb from a start, and add its optimum to the sorted list if it is new."""
        new = self.climb(start, tolerance=1e-10)
        if not any(_same(new, old) for old in found):
            found.append(new)
            found.sort(key=lambda optimum: optimum.deviance)

    def _spectrum(self, noise: Array, count: int) -> tuple[Array, Array]:
        """Return the leading eigenvalues and eigenvectors of Ψ^(−½) S Ψ^(−½)."""
        scale = 1 / np.sqrt(noise)
        if self.correlation is None:
            white = self.root * scale
            matrix = gram(white.T)
        else:
            matrix = self.correlation * scale * scale[:, None]
        size = len(matrix)
        first = size - min(max(count, 1), size)
        values, vectors = linalg.eigh(matrix, subset_by_index=(first, size - 1), check_finite=False)
        values = values[::-1][:count]
        vectors = vectors[:, ::-1][:, :count]
        if self.correlation is None:
            vectors = white.T @ vectors / np.sqrt(values.clip(1e-12))
        return values, vectors

    @staticmethod
    def _loadings(noise: Array, values: Array, vectors: Array) -> Array:
        return np.sqrt(noise)[:, None] * vectors * np.sqrt((values - 1).clip(0))

    def _deviance(self, noise_sd: Array) -> tuple[float, Array]:
        noise = noise_sd**2
        values, vectors = self._spectrum(noise, self.n_factors)
        excess = (values - 1).clip(0)
        value = np.sum(np.log(noise) + 1 / noise) + np.sum(np.log1p(excess) - excess)
        return float(value), 2 * (vectors**2 @ excess + 1 - 1 / noise) / noise_sd


def _same(one: Optimum, other: Optimum) -> bool:
    return (
        abs(one.deviance - other.deviance) < 1e-4 and np.abs(one.noise - other.noise).max() < 0.05
    )
