"""Equations 3.6 and 3.7 averaged over draws of the parameters.

For one pattern of observed cells, each draw's mean of z is an affine function of the row. Scores
need only the mean and covariance of those functions. All else takes the rows a block at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from loadstone.analytic.draws import Draws
from loadstone.analytic.equations import marginal_covariance, simulate
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.parameters import Parameters, factor_root
from loadstone.analytic.patterns import Indices, Mask, by_pattern
from loadstone.analytic.sufficient.moments import Moments
from loadstone.core.arrays import Array, row_blocks


@dataclass(frozen=True, eq=False)
class ParameterDraws(Draws):
    """Draws of a model whose table shows x itself."""

    @classmethod
    def of(cls, parameters: Parameters) -> Self:
        """Return one set of parameters as a single draw."""
        root = factor_root(parameters)
        return cls(
            parameters.loadings[None],
            parameters.noise_variance[None],
            parameters.intercept[None],
            (root @ root.T)[None],
        )

    @cached_property
    def factor_precision(self) -> Array:
        """Φ⁻¹ under each draw."""
        return np.linalg.inv(self.factor_correlation)

    def simulations(self, n: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield a new table for each draw."""
        return (simulate(each, n, seed=rng).x for each in self)

    def simulated_moments(
        self, n: int, seen: Mask | None, rng: np.random.Generator
    ) -> Iterator[Moments]:
        """Yield the moments of a new table for each draw. A complete one needs no rows."""
        if seen is None:
            return (_complete_moments(each, n, rng) for each in self)
        return super().simulated_moments(n, seen, rng)

    def covariances(self) -> Iterator[Array]:
        """Yield the covariance of the columns under each draw."""
        return map(marginal_covariance, self)

    def variance_of_sum(self, weights: Array) -> tuple[Array, Array]:
        """Return the variance of a weighted sum of the columns: the factors' part, and all."""
        common = np.sum((weights @ self.uncorrelated_loadings) ** 2, axis=1)
        return common, common + self.noise_variance @ weights**2

    def score_variances(self) -> Array:
        """Return the variance of each factor given a complete row, under each draw."""
        pattern = _Pattern(self, np.ones(self.loadings.shape[1], dtype=bool))
        return np.diagonal(pattern.covariance, axis1=1, axis2=2)

    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row, by the law of total variance."""
        mean, variance = np.empty((2, len(x), self.loadings.shape[2]))
        for pattern, rows in self._patterns(x):
            within = np.diagonal(pattern.covariance, axis1=1, axis2=2).mean(axis=0)
            gain = pattern.gain.mean(axis=0)
            spread = (pattern.gain - gain).transpose(1, 0, 2) / np.sqrt(len(pattern.gain))
            if min(len(rows), spread.shape[1]) > spread.shape[2]:  # A square root is then cheaper.
                spread = np.linalg.qr(spread, mode="r")
            for block in row_blocks(len(rows), x.shape[1], least=1024):
                regressors = pattern.regressors(x[rows[block]])
                between = [np.linalg.vecdot(y := regressors @ each.T, y) for each in spread]
                mean[rows[block]] = regressors @ gain.T
                variance[rows[block]] = within + np.transpose(between)
        return mean, np.sqrt(variance)

    def predictions(self, x: Array, missing_only: bool) -> tuple[Array, Array]:
        """Return the mean and sd of μ + Λz, or of the missing cells, which add their noise."""
        mean = x.copy()
        variance = np.zeros(x.shape)
        for pattern, rows in self.thinned()._patterns(x):
            draws = pattern.draws
            wanted = np.flatnonzero(~pattern.seen | (not missing_only))
            for block in row_blocks(len(rows), len(draws) * x.shape[1] // 16):
                z = pattern.regressors(x[rows[block]]) @ pattern.gain.mT
                values = z @ draws.loadings[:, wanted].mT + draws.intercept[:, None, wanted]
                cells = np.ix_(rows[block], wanted)
                mean[cells] = values.mean(axis=0)
                variance[cells] = values.var(axis=0)
            loadings = draws.loadings[:, wanted]
            within = np.linalg.vecdot(loadings @ pattern.covariance, loadings)
            within += draws.noise_variance[:, wanted] if missing_only else 0
            variance[np.ix_(rows, wanted)] += within.mean(axis=0)
        return mean, np.sqrt(variance)

    def log_likelihoods(self, x: Array) -> Array:
        """Return the log-density of each row's observed cells under each draw, as (draw, row)."""
        result = np.empty((len(self), len(x)))
        for seen, rows in by_pattern(x):
            pattern = _Pattern(self, seen)
            for block in row_blocks(len(rows), len(self), least=64):
                result[:, rows[block]] = pattern.log_densities(x[rows[block]])
        return result

    def log_density(self, x: Array) -> Array:
        """Return the logarithm of each row's mean density."""
        result = np.empty(len(x))
        draws = self.thinned()
        for pattern, rows in draws._patterns(x):
            for block in row_blocks(len(rows), max(len(draws), x.shape[1]), least=64):
                densities = pattern.log_densities(x[rows[block]])
                result[rows[block]] = special.logsumexp(densities, axis=0) - np.log(len(draws))
        return result

    def draw_scores(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw z from equation 3.7 once for each draw of the parameters, as (draw, row, factor)."""
        z = rng.standard_normal((len(self), len(x), self.loadings.shape[2]))
        for seen, rows in by_pattern(x):
            pattern = _Pattern(self, seen)
            mean = pattern.regressors(x[rows]) @ pattern.gain.mT
            z[:, rows] = mean + z[:, rows] @ np.linalg.cholesky(pattern.covariance).mT
        return z

    def _patterns(self, x: Array) -> Iterator[tuple["_Pattern", Indices]]:
        thinned = self.thinned()
        for seen, rows in by_pattern(x):
            yield _Pattern(self if seen.all() else thinned, seen), rows


def _complete_moments(parameters: Parameters, n: int, rng: np.random.Generator) -> Moments:
    p, q = parameters.loadings.shape
    # A triangle of normals and chi-squares has the scatter of n standard normal rows (Bartlett).
    root = np.triu(rng.standard_normal((min(n - 1, p + q), p + q)), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(n - 1 - np.arange(len(root)))))
    common = root[:, :q] @ (parameters.loadings @ factor_root(parameters)).T
    return Moments(
        n, parameters.intercept, common + root[:, q:] * np.sqrt(parameters.noise_variance)
    )


class _Pattern:
    """Equation 3.7 under every draw, for rows with one pattern of observed cells."""

    def __init__(self, draws: ParameterDraws, seen: Mask) -> None:
        self.draws = draws
        self.seen = seen
        self.noise = draws.noise_variance[:, seen]
        # Rows are measured from one centre for all draws, so that a large offset costs no digits.
        self.center = draws.intercept[0, seen]
        self.shift = draws.intercept[:, seen] - self.center
        loadings = draws.loadings[:, seen]
        self.scaled = (loadings / self.noise[:, :, None]).mT
        self.precision = draws.factor_precision + self.scaled @ loadings
        self.covariance = np.linalg.inv(self.precision)
        self.gain = self._affine(self.covariance @ self.scaled)

    def regressors(self, x: Array) -> Array:
        """Return (x − centre, 1) over the observed cells."""
        return np.column_stack([x[:, self.seen] - self.center, np.ones(len(x))])

    def log_densities(self, x: Array) -> Array:
        """Return equation 3.6 for each draw and row, by Woodbury's identity."""
        regressors = self.regressors(x)
        weights = 1 / self.noise
        deviations = regressors[:, :-1]
        quadratic = weights @ deviations.T**2 - 2 * (weights * self.shift) @ deviations.T
        root = np.linalg.cholesky(self.precision)
        for row in (root.mT @ self.gain).transpose(1, 0, 2):
            quadratic -= (row @ regressors.T) ** 2
        constant = (
            np.sum(LOG_2PI + np.log(self.noise) + weights * self.shift**2, axis=1)
            + 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
            + np.linalg.slogdet(self.draws.factor_correlation)[1]
        )
        return np.asarray(-(constant[:, None] + quadratic) / 2)

    def _affine(self, slope: Array) -> Array:
        return np.concatenate([slope, -slope @ self.shift[:, :, None]], axis=2)
