"""Many draws of a model's parameters, and what every model must be able to do with them.

In a factor model there is a Gaussian response behind every column, x | z ~ N(μ + Λz, Ψ). A way of
observing x says what a table shows of it. Each has a folder with one subclass of `Draws`:
`gaussian` shows the response itself, and `ordinal` the interval that it lies in. `structural` has
the draws of a table of parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from loadstone.analytic.equations import posterior
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import Moments, correlation_or_zero
from loadstone.analytic.sufficient.statistics import pairwise_of_each
from loadstone.core.arrays import Array
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import ParameterTable

# Each pattern of missing cells costs a q × q inverse a draw, and each density a pass over the row.
_THINNED = 500


@dataclass(frozen=True, eq=False)
class ModelDraws(ABC):
    """Equally weighted sets of parameters, stacked along a first axis. One set is a point.

    Every field of a subclass that is an array must have that first axis.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cells(self, table: ParameterTable) -> tuple[Array, Array]:
        """Return the cells of the model's table, with its factors on any scale, as (draw, cell).

        Return also the variance of each variable on that scale, as (draw, group, variable).
        """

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

    @abstractmethod
    def variance_from_factor(self, weights: Array, factor: int) -> Array:
        """Return the variance of a weighted sum's expectation given one factor."""

    @abstractmethod
    def correlations_with_factors(self) -> Array:
        """Return the correlation of each column's response with each factor."""

    @abstractmethod
    def distance(self, covariance: Array, moments: Moments, known: Mask) -> float:
        """Measure how far the `known` pairs of a table lie from one draw, of this covariance."""

    def simulated_moments(
        self, n: int, seen: Mask | None, rng: np.random.Generator
    ) -> Iterator[Moments]:
        """Yield the pairwise moments of a new table for each draw: of `seen` cells, or of all."""
        tables = self.simulations(n, rng)
        return map(Moments.of, tables) if seen is None else pairwise_of_each(tables, seen)

    def response_correlations(self) -> Iterator[Array]:
        """Yield the correlations of the columns' responses under each draw."""
        return map(correlation_or_zero, self.covariances())

    def for_rows(self, groups: Indices | None) -> Self:
        """Return the model of new rows, which belong to these groups if it has any."""
        return self

    def in_group(self, group: int) -> Self:
        """Return the model of one group's rows."""
        return self

    def __getitem__(self, which: slice | Indices) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
        return replace(self, **{name: each[which] for name, each in arrays.items()})

    @property
    def stride(self) -> int:
        """The step between the draws that `thinned` keeps by default."""
        return -(-len(self) // _THINNED)

    def thinned(self, most: int = _THINNED) -> Self:
        """Return at most this many draws, evenly spaced."""
        return self[:: -(-len(self) // most)]


@dataclass(frozen=True, eq=False)
class Draws(ModelDraws):
    """Draws of a factor model, whose noise is diagonal."""

    loadings: Array
    noise_variance: Array
    intercept: Array
    factor_correlation: Array

    def __len__(self) -> int:
        return len(self.loadings)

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

    def cells(self, table: ParameterTable) -> tuple[Array, Array]:
        """Return the cells of a table of loadings, variances, correlations and intercepts."""
        op, _, row, column, _, _ = table.places
        q = len(table.factors)
        values = np.zeros((len(self), len(op)))
        here = op == LOADING
        values[:, here] = self.loadings[:, row[here] - q, column[here]]
        here = (op == COVARIANCE) & (row < q)
        values[:, here] = self.factor_correlation[:, row[here], column[here]]
        here = (op == COVARIANCE) & (row >= q)
        values[:, here] = self.noise_variance[:, row[here] - q]
        here = (op == MEAN) & (row >= q)
        values[:, here] = self.intercept[:, row[here] - q]
        return values, np.hstack([np.ones((len(self), q)), self.implied_variance])[:, None]

    def correlations_with_factors(self) -> Array:
        """Return ΛΦ, for standardised responses."""
        return self.loadings @ self.factor_correlation / np.sqrt(self.implied_variance)[:, :, None]

    def variance_from_factor(self, weights: Array, factor: int) -> Array:
        """Return the factors' part of a sum's variance, in the model of that factor alone."""
        return self.with_one_factor(factor).variance_of_sum(weights)[0]

    def distance(self, covariance: Array, moments: Moments, known: Mask) -> float:
        """Return tr((R⁻¹E)²), for the responses' correlations R and the residual correlations E.

        Without these weights, chance variation along the strong factors would hide a weak one.
        """
        errors = known * (correlation_or_zero(moments.covariance) - correlation_or_zero(covariance))
        (variance,) = self.implied_variance
        loadings = self.uncorrelated_loadings[0] / np.sqrt(variance)[:, None]
        standard = Parameters(loadings, self.noise_variance[0] / variance)
        # R⁻¹e = Ψ⁻¹(e − Λ E[z | e]), which needs no p × p inverse.
        explained = posterior(standard, errors).mean @ loadings.T
        weighted = (errors - explained) / standard.noise_variance
        return float(np.sum(weighted * weighted.T))

    def with_one_factor(self, j: int) -> Self:
        """Return the model of each column given factor j alone. What is left counts as noise."""
        loadings = self.loadings @ self.factor_correlation[:, :, j : j + 1]
        rest = np.maximum(self.implied_variance - loadings[:, :, 0] ** 2, self.noise_variance)
        ones = np.ones((len(self), 1, 1))
        return replace(self, loadings=loadings, noise_variance=rest, factor_correlation=ones)
