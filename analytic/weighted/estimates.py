"""An ordinal model at its estimate, or at the points around it that give standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from loadstone.analytic.estimation.families import NOISE_FLOOR
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.ordinal.link import PROBIT
from loadstone.analytic.ordinal.margins import FAR, normal_density
from loadstone.analytic.ordinal.quadrature import Integrand, Mode, Rule
from loadstone.analytic.patterns import Indices
from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.structural.equations import Matrices
from loadstone.analytic.sufficient.moments import with_floor
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.structural.table import ParameterTable

_SIMULATED_ROWS = 20_000
_SINGULAR = 1e-6
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class OrdinalEstimates(OrdinalDraws):
    """These are no sample to average over. So each counts, and its integrals need more points."""

    @property
    def rule(self) -> Rule:
        """How many points stand for z given a row."""
        return Rule(2, 128)

    def thinned(self, most: int = 0) -> Self:
        """Return them all."""
        return self

    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row, at the first point."""
        mean, sd = np.empty((2, len(x), self.loadings.shape[2]))
        root = np.linalg.cholesky(self.factor_correlation[0])
        for _, rows, _, matched in self[:1].modes(x, n_points=2):
            mean[rows] = matched.z[0] @ root.T
            sd[rows] = np.linalg.norm(root @ matched.root[0], axis=2)
        return mean, sd

    def score_variances(self) -> Array:
        """Return the variance of each factor given a complete row, averaged over simulated rows.

        A simulated category jumps as the parameters move. So only the first point is simulated,
        and the others differ from it as the variances of the best linear scores do.
        """
        edges = np.pad(
            self.categories.by_column(self.thresholds, FAR),
            ((0, 0), (0, 0), (1, 1)),
            constant_values=(-FAR, FAR),
        )
        shares = np.diff(special.ndtr(edges)).clip(1e-300)
        revealed = np.sum(np.diff(normal_density(edges)) ** 2 / shares, axis=2)
        lost = 1 / np.where(self.categories.is_ordinal, revealed, 1) - 1
        noise = self.noise_variance + lost * self.implied_variance
        linear = ParameterDraws(self.loadings, noise, self.intercept, self.factor_correlation)
        variances = linear.score_variances()
        (x,) = self[:1].simulations(_SIMULATED_ROWS, np.random.default_rng(0))
        _, sd = OrdinalEstimates.scores(self, x)
        return np.asarray(variances / variances[0] * np.mean(sd**2, axis=0))

    def modes(self, x: Array, n_points: int) -> Iterator[tuple[slice, slice, Integrand, Mode]]:
        """Match the moments, since beside a steep column the curvature at the mode misleads."""
        for draws, rows, integrand, mode in super().modes(x, n_points):
            yield draws, rows, integrand, integrand.matched(mode)


@dataclass(frozen=True, eq=False)
class OrdinalPaths(OrdinalEstimates):
    """A table of parameters, written as a factor model so that z given y can be integrated.

    The loadings are the columns' regressions on the table's factors. Whatever columns share beyond
    those, as by a residual covariance, goes to further factors, which are never shown.
    """

    factor_mean: Array
    unknowns: Array
    table: ParameterTable

    @classmethod
    def of(cls, paths: StructuralDraws, thresholds: Array, categories: Categories) -> Self:
        """Return the model of these responses, cut at these thresholds."""
        q = len(paths.table.factors)
        (linked,) = paths[:1].in_blocks(lambda models: list(_linked(models[0, 0], q)))
        blocks = paths.in_blocks(lambda models: _as_factor_model(models[:, 0], q, linked))
        loadings, noise, mean, correlation = map(np.concatenate, zip(*blocks, strict=True))
        responses = loadings, noise, mean[:, q:], correlation
        return cls(
            *responses, thresholds, categories, PROBIT, mean[:, :q], paths.unknowns, paths.table
        )

    def cells(self, table: ParameterTable) -> tuple[Array, Array]:
        """Return the value of each cell, and the variance of each variable."""
        return StructuralDraws(self.unknowns, self.table, Rows()).cells(table)

    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row."""
        mean, sd = super().scores(x)
        return mean[:, self._shown] + self.factor_mean[0], sd[:, self._shown]

    def score_variances(self) -> Array:
        """Return the variance of each factor given a complete row."""
        return super().score_variances()[:, self._shown]

    def correlations_with_factors(self) -> Array:
        """Return the correlation of each column's response with each factor."""
        return super().correlations_with_factors()[..., self._shown]

    def variance_of_sum(self, weights: Array) -> tuple[Array, Array]:
        """Return the variance of a weighted sum of the columns: that of E[sum | z], and all."""
        common, total = super().variance_of_sum(weights)
        if self.loadings.shape[2] > len(self.table.factors):
            common, _ = self.without_shared_noise.variance_of_sum(weights)
        return common, total

    @property
    def without_shared_noise(self) -> Self:
        """The model of each column given the table's factors alone."""
        shown = self._shown
        shared = np.sum(self.loadings[:, :, shown.stop :] ** 2, axis=2)
        return replace(
            self,
            loadings=self.loadings[:, :, shown],
            noise_variance=self.noise_variance + shared,
            factor_correlation=self.factor_correlation[:, shown, shown],
        )

    @property
    def _shown(self) -> slice:
        return slice(len(self.table.factors))


def _given_factors(model: Matrices, q: int) -> tuple[Array, Array]:
    """Return the columns' slopes on the factors, and the covariance that those leave."""
    joint = model.joint_covariance
    slopes = joint[..., q:, :q] @ np.linalg.pinv(joint[..., :q, :q], _ROUNDING, hermitian=True)
    return slopes, joint[..., q:, q:] - slopes @ joint[..., :q, q:]


def _linked(model: Matrices, q: int) -> Iterator[Indices]:
    """Yield each set of columns that covary given the factors."""
    sd = np.sqrt(np.abs(model.variances[q:]))
    _, labels = connected_components(
        abs(_given_factors(model, q)[1]) > _ROUNDING * np.outer(sd, sd)
    )
    return (np.flatnonzero(labels == each) for each in np.flatnonzero(np.bincount(labels) > 1))


def _as_factor_model(models: Matrices, q: int, linked: list[Indices]) -> tuple[Array, ...]:
    """Return Λ, Ψ, the mean of v, and Φ. A variance that is not positive is raised to a floor."""
    slopes, left = _given_factors(models, q)
    sd = np.sqrt(np.abs(models.variances[:, q:]))
    left = left / sd[:, :, None] / sd[:, None]
    noise = np.diagonal(left, axis1=1, axis2=2).clip(NOISE_FLOOR)
    loadings = [slopes]
    for columns in linked:
        among = with_floor(left[:, columns][:, :, columns], NOISE_FLOOR)
        own = 0.99 * np.linalg.eigvalsh(among)[:, :1]
        root = np.linalg.cholesky(among - own[:, :, None] * np.eye(len(columns)))
        noise[:, columns] = own
        noise[:, columns[-1]] += root[:, -1, -1] ** 2  # The last factor would load on it alone.
        loadings.append(np.zeros((*noise.shape, len(columns) - 1)))
        loadings[-1][:, columns] = root[:, :, :-1] * sd[:, columns, None]
    joined = np.concatenate(loadings, axis=2)
    correlation = np.tile(np.eye(joined.shape[2]), (len(joined), 1, 1))
    correlation[:, :q, :q] = with_floor(models.joint_covariance[:, :q, :q], _SINGULAR)
    return joined, noise * sd**2, models.joint_mean, correlation
