"""Many draws of the parameters, and what each way of observing x must be able to do with them.

Behind every column is a Gaussian response, x | z ~ N(μ + Λz, Ψ). A way of observing x says what a
table shows of it. Each has a folder with one subclass of `Draws`: `gaussian` shows the response
itself, and `ordinal` the interval that it lies in.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from loadstone.analytic.parameters import Parameters
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import pairwise_of_each
from loadstone.core.arrays import Array

# Each pattern of missing cells costs a q × q inverse a draw, and each density a pass over the row.
_THINNED = 500


@dataclass(frozen=True, eq=False)
class Draws(ABC):
    """Equally weighted sets of parameters, stacked along a first axis. One set is a point.

    A subclass may add fields. Those that are arrays must have the same first axis.
    """

    loadings: Array
    noise_variance: Array
    intercept: Array
    factor_correlation: Array

    @abstractmethod
    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row, over all the draws."""

    @abstractmethod
    def score_variances(self) -> Array:
        """Return the variance of each factor given a complete row, as (draw, factor)."""

    @abstractmethod
    def predictions(self, x: Array, missing_only: bool) -> tuple[Array, Array]:
        """Return the mean and sd of the missing cells, or else of E[x | z] in every cell."""

    @abstractmethod
    def log_likelihoods(self, x: Array) -> Array:
        """Return the log-likelihood of each row's observed cells, as (draw, row)."""

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """Return the logarithm of each row's likelihood, averaged over the draws."""

    @abstractmethod
    def simulations(self, n: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield a new table of n rows for each draw."""

    @abstractmethod
    def covariances(self) -> Iterator[Array]:
        """Yield the covariance of the table's columns under each draw."""

    @abstractmethod
    def variance_of_sum(self, weights: Array) -> tuple[Array, Array]:
        """Return the variance of a weighted sum of the columns: that of E[sum | z], and all."""

    def simulated_moments(
        self, n: int, seen: Mask | None, rng: np.random.Generator
    ) -> Iterator[Moments]:
        """Yield the pairwise moments of a new table for each draw: of `seen` cells, or of all."""
        tables = self.simulations(n, rng)
        return map(Moments.of, tables) if seen is None else pairwise_of_each(tables, seen)

    def __len__(self) -> int:
        return len(self.loadings)

    def __getitem__(self, which: slice | Indices) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
        return replace(self, **{name: each[which] for name, each in arrays.items()})

    def __iter__(self) -> Iterator[Parameters]:
        for draw in range(len(self)):
            yield Parameters(
                self.loadings[draw],
                self.noise_variance[draw],
                self.intercept[draw],
                factor_correlation=self.factor_correlation[draw],
            )

    @property
    def uncorrelated_loadings(self) -> Array:
        """Λ·chol(Φ): loadings of uncorrelated factors that give x the same distribution."""
        return self.loadings @ np.linalg.cholesky(self.factor_correlation)

    @property
    def implied_variance(self) -> Array:
        """The variance of each column's response under each draw."""
        loadings = self.uncorrelated_loadings
        return np.asarray(np.einsum("sij,sij->si", loadings, loadings) + self.noise_variance)

    @property
    def stride(self) -> int:
        """The step between the draws that `thinned` keeps by default."""
        return -(-len(self) // _THINNED)

    def thinned(self, most: int = _THINNED) -> Self:
        """Return at most this many draws, evenly spaced."""
        return self[:: -(-len(self) // most)]

    def with_one_factor(self, j: int) -> Self:
        """Return the model of each column given factor j alone. What is left counts as noise."""
        loadings = self.loadings @ self.factor_correlation[:, :, j : j + 1]
        rest = np.maximum(self.implied_variance - loadings[:, :, 0] ** 2, self.noise_variance)
        ones = np.ones((len(self), 1, 1))
        return replace(self, loadings=loadings, noise_variance=rest, factor_correlation=ones)
