"""An ordinal model under many draws of its parameters.

Each column has a response x = μ + Λz + ε. An ordinal column shows only between which two thresholds
its standardised response lies, and its noise ε follows the link.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from loadstone.analytic.draws import Draws
from loadstone.analytic.equations import marginal_covariance, simulate
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.link import PROBIT, Link
from loadstone.analytic.ordinal.quadrature import FAR, Integrand, Mode, Nodes, Rule, normal_points
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.categories import MISSING, Categories
from loadstone.core.structural.table import ParameterTable

AVERAGED_DRAWS = 200
"""Scores and predictions average over this many draws, and so need few points under each."""
ROUGH = Rule(2, 8)

_MARGINAL_POINTS = 512
_FEW_ROWS = 400
_MANY_ROWS = 20_000
_WORK = 5e7  # cells × points, for the exact log-likelihood of as many draws as that allows
_LEAST_EXACT = 4


class Part(NamedTuple):
    """The integrals of some draws and some rows."""

    draws: slice
    rows: slice
    mode: Mode
    nodes: Nodes


@dataclass(frozen=True, eq=False)
class OrdinalDraws(Draws):
    """The parameters of the responses, with the thresholds that cut them."""

    thresholds: Array
    """Standardised, of shape (draw, threshold)."""
    categories: Categories
    link: Link

    @classmethod
    def cutting(
        cls, responses: Draws, thresholds: Array, categories: Categories, link: Link = PROBIT
    ) -> Self:
        """Return the draws of these responses, cut at these thresholds."""
        return cls(
            responses.loadings,
            responses.noise_variance,
            responses.intercept,
            responses.factor_correlation,
            thresholds,
            categories,
            link,
        )

    @property
    def link_name(self) -> str:
        """The link's name in a sentence, such as "probit"."""
        return self.link.name

    @property
    def rule(self) -> Rule:
        """How many points stand for z given a row, under each of the draws that are averaged."""
        return ROUGH

    @property
    def without_shared_noise(self) -> Self:
        """The model without any last factors that only stand for covariances of the noise."""
        return self

    def of_columns(self, kept: Mask) -> Self:
        """Return the model of some of the columns."""
        return replace(
            self,
            loadings=self.loadings[:, kept],
            noise_variance=self.noise_variance[:, kept],
            intercept=self.intercept[:, kept],
            thresholds=self.thresholds[:, kept[self.categories.column_of_threshold]],
            categories=self.categories.of_columns(kept),
        )

    def cells(self, table: ParameterTable) -> tuple[Array, Array]:
        """Return the cells in lavaan's delta form, where an ordinal response has the variance 1."""
        sd = np.where(self.categories.is_ordinal, np.sqrt(self.implied_variance), 1)
        loadings, noise = self.loadings / sd[:, :, None], self.noise_variance / sd**2
        return ParameterDraws(loadings, noise, self.intercept, self.factor_correlation).cells(table)

    def shares_below(self) -> Array:
        """Return the model's share of rows below each threshold, as (draw, threshold)."""
        communality = 1 - self.noise_variance / self.implied_variance
        columns = self.categories.column_of_threshold
        return self.link.share_below(self.thresholds, communality[:, columns])

    @cached_property
    def slopes(self) -> Array:
        """The loadings of uncorrelated factors, in units of the noise's sd."""
        return np.asarray(self.uncorrelated_loadings / np.sqrt(self.noise_variance)[..., None])

    @cached_property
    def cuts(self) -> Array:
        """Each column's thresholds in those units, so that y ≤ k if ε ≤ cutₖ − slopeᵀz."""
        sd = np.sqrt(self.implied_variance / self.noise_variance)
        raw = self.thresholds * sd[:, self.categories.column_of_threshold]
        return self.categories.by_column(raw, FAR)

    def parts(self, x: Array, rule: Rule, rng: np.random.Generator | None = None) -> Iterator[Part]:
        """Yield the integrals for all draws and rows, a few at a time.

        With `rng`, each row has points of its own, so that errors cancel in a sum over rows.
        Without it, a row's result does not depend on the other rows.
        """
        q = self.loadings.shape[2]
        common = np.random.default_rng(0).random((len(self), 1, rule.n_sets, q))
        for draws, rows, integrand, mode in self.modes(x, rule.size):
            own = (*mode.log_density.shape, rule.n_sets, q)
            shifts = common[draws] if rng is None else rng.random(own)
            yield Part(draws, rows, mode, integrand.nodes(mode, rule, shifts))

    def moments(self, part: Part) -> tuple[Array, Array]:
        """Return the expectations of z and of zzᵀ given y, for the correlated factors."""
        root = np.linalg.cholesky(self.factor_correlation[part.draws])[:, None]
        nodes = part.nodes
        return np.matvec(root, nodes.mean_of(nodes.z)), root @ nodes.products @ root.mT

    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row."""
        x, which = _distinct(x)
        draws = self.thinned(AVERAGED_DRAWS)
        first, second = np.zeros((2, len(x), self.loadings.shape[2]))
        for part in draws.parts(x, self.rule):
            mean, products = draws.moments(part)
            first[part.rows] += mean.sum(axis=0) / len(draws)
            second[part.rows] += np.einsum("dnjj->nj", products) / len(draws)
        is_empty = np.isnan(x).all(axis=1, keepdims=True)
        sd = np.sqrt(second - first**2)
        return np.where(is_empty, 0, first)[which], np.where(is_empty, 1, sd)[which]

    def log_density(self, x: Array) -> Array:
        """Return the logarithm of each row's mean probability, or density."""
        x, which = _distinct(x)
        draws = self.thinned(AVERAGED_DRAWS)
        total = np.full(len(x), -np.inf)
        for part in draws.parts(x, self.rule):
            some = special.logsumexp(part.nodes.log_density, axis=0)
            total[part.rows] = np.logaddexp(total[part.rows], some)
        return np.where(np.isnan(x).all(axis=1), 0, total - np.log(len(draws)))[which]

    def log_likelihoods(self, x: Array) -> Array:
        """Return the log-likelihood of each row under each draw, as (draw, row).

        It is integrated in full for as many draws as `_WORK` allows. The others get Laplace's
        approximation, less each row's mean error in those draws.
        """
        x, which = _distinct(x)
        rule = Rule(2, min(4 ** (self.loadings.shape[2] + 1), 256))
        n_exact = max(int(_WORK / (x.size * rule.size)), _LEAST_EXACT)
        step = -(-len(self) // n_exact)
        result = np.empty((len(self), len(x)))
        for draws, rows, _, mode in self.modes(x, n_points=1):
            result[draws, rows] = mode.log_density
        exact = np.empty_like(result[::step])
        for part in self[::step].parts(x, rule):
            exact[part.draws, part.rows] = part.nodes.log_density
        result += np.mean(exact - result[::step], axis=0)
        result[::step] = exact
        return np.where(np.isnan(x).all(axis=1), 0, result)[:, which]

    def probabilities(self, x: Array, wanted: Mask) -> Array:
        """Return each category's probability in some cells, given the observed cells of its row."""
        used = wanted.any(axis=1)
        x, wanted = x[used], wanted[used]
        ends = np.append(0, np.cumsum(wanted.sum(axis=1)))
        draws = self.thinned(AVERAGED_DRAWS)
        below = np.zeros((ends[-1], self.cuts.shape[2]))
        for part in draws.parts(x, self.rule):
            row, column = np.nonzero(wanted[part.rows])
            mean = np.matvec(part.nodes.z[:, row], draws.slopes[part.draws, column])
            given_z = self.link.cdf(draws.cuts[part.draws, column, None] - mean[..., None])
            cells = ends[part.rows.start] + np.arange(len(row))
            below[cells] += np.einsum("dcm,dcmk->ck", part.nodes.weights[:, row], given_z)
        result = np.diff(below / len(draws), prepend=0, append=1).clip(0)
        return np.asarray(result / result.sum(axis=1, keepdims=True))

    def predictions(self, x: Array, missing_only: bool) -> tuple[Array, Array]:
        """Return the mean and sd of the missing cells, or else of E[x | z] in every cell."""
        wanted = np.isnan(x) | (not missing_only)
        used = np.flatnonzero(wanted.any(axis=1))
        draws = self.thinned(AVERAGED_DRAWS)
        center = self.intercept[0]  # So that a large offset costs no digits.
        first, second = np.zeros((2, *x.shape))
        given_z = draws if missing_only else draws.without_shared_noise
        for part in draws.parts(x[used], self.rule):
            z = part.nodes.z[..., : given_z.loadings.shape[2]]
            points = z.reshape(len(z), z.shape[1] * z.shape[2], z.shape[3])
            mean, variance = given_z[part.draws].columns_given(points)
            squares = (mean - center) ** 2 + (variance if missing_only else 0)
            for total, values in ((first, mean - center), (second, squares)):
                expected = part.nodes.mean_of(values.reshape(*z.shape[:3], -1))
                total[used[part.rows]] += expected.sum(axis=0) / len(draws)
        sd = np.sqrt((second - first**2).clip(0))
        return np.where(wanted, center + first, x), np.where(wanted, sd, 0)

    def simulations(self, n: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield a new table for each draw."""
        categories = self.categories
        thresholds = categories.by_column(self.thresholds, np.inf)
        cuts = self.intercept[..., None] + np.sqrt(self.implied_variance)[..., None] * thresholds
        for responses, own in zip(self, cuts, strict=True):
            drawn = simulate(responses, n, seed=rng)
            x = drawn.x
            mean = responses.intercept + drawn.z @ responses.loadings.T
            sd = np.sqrt(responses.noise_variance)
            hidden = mean + sd * self.link.from_normal((x - mean) / sd)
            codes = np.sum(hidden[:, :, None] > own, axis=2)
            yield np.where(categories.is_ordinal, categories.values[range(len(own)), codes], x)

    def covariances(self) -> Iterator[Array]:
        """Yield, for each draw, the covariance of the columns with their categories as numbers."""
        for means, within in self._given_prior_z():
            yield np.cov(means.T, bias=True) + np.diag(within)

    def response_correlations(self) -> Iterator[Array]:
        """Yield the correlations of the columns' responses under each draw."""
        return (correlation_of(marginal_covariance(each)) for each in self)

    def variance_of_sum(self, weights: Array) -> tuple[Array, Array]:
        """Return the variance of a weighted sum of the columns: that of E[sum | z], and all."""
        draws = self.thinned().of_columns(weights != 0)._given_prior_z()
        weights = weights[weights != 0]
        parts = np.array([(np.var(mean @ weights), within @ weights**2) for mean, within in draws])
        return parts[:, 0], parts.sum(axis=1)

    def score_variances(self) -> Array:
        """Return the variance of each factor given a complete row, averaged over simulated rows.

        Every draw gets the same few random numbers, so that only the parameters make them differ.
        The error that they then share is measured on many rows of one draw, and removed.
        """
        draws = self.thinned(AVERAGED_DRAWS)
        rough = np.array([_score_variance(draws[k : k + 1], _FEW_ROWS) for k in range(len(draws))])
        return np.asarray(rough - rough[0] + _score_variance(draws[:1], _MANY_ROWS))

    def integrand(self, x: Array) -> Integrand:
        """Return p(row, z) for every draw and row."""
        is_ordinal = self.categories.is_ordinal
        codes = self.categories.codes(x)[:, is_ordinal]
        bounds = np.pad(self.cuts[:, is_ordinal], [(0, 0), (0, 0), (1, 1)], constant_values=FAR)
        bounds[..., 0] = -FAR
        columns = np.arange(codes.shape[1])
        lower = bounds[:, columns, np.where(codes == MISSING, 0, codes)]
        upper = bounds[:, columns, np.where(codes == MISSING, -1, codes + 1)]
        sd = np.sqrt(self.noise_variance[:, None, ~is_ordinal])
        residuals = (x[:, ~is_ordinal] - self.intercept[:, None, ~is_ordinal]) / sd
        integrand = Integrand.of(
            self.link,
            self.slopes[:, is_ordinal],
            lower,
            upper,
            self.slopes[:, ~is_ordinal],
            residuals,
        )
        change_of_units = np.sum(np.log(sd) * ~np.isnan(residuals), axis=2)
        return replace(integrand, constant=integrand.constant - change_of_units)

    def modes(self, x: Array, n_points: int) -> Iterator[tuple[slice, slice, Integrand, Mode]]:
        """Yield a few draws and rows at a time, with the Gaussian that stands for z given each."""
        width = n_points * x.shape[1]
        for rows in row_blocks(len(x), width):
            start = self[:1].integrand(x[rows]).mode(np.zeros(self.loadings.shape[2])).z
            for draws in row_blocks(len(self), width * len(x[rows])):
                integrand = self[draws].integrand(x[rows])
                yield draws, rows, integrand, integrand.mode(start)

    def columns_given(self, z: Array) -> tuple[Array, Array]:
        """Return each column's mean and variance at uncorrelated z, as (draw, point, column)."""
        values = self.categories.values
        common = z @ self.slopes.mT
        first = np.zeros_like(common)
        second = np.zeros_like(common)
        above_least = np.nan_to_num(values - values[:, :1])
        for k, has in enumerate(self.categories.has_threshold.T):
            exceeds = self.link.cdf(common - self.cuts[:, None, :, k]) * has
            first += exceeds * (above_least[:, k + 1] - above_least[:, k])
            second += exceeds * (above_least[:, k + 1] ** 2 - above_least[:, k] ** 2)
        is_ordinal = self.categories.is_ordinal
        noise = self.noise_variance[:, None]
        mean = np.where(
            is_ordinal, values[:, 0] + first, self.intercept[:, None] + np.sqrt(noise) * common
        )
        return mean, np.where(is_ordinal, second - first**2, noise)

    def _given_prior_z(self) -> Iterator[tuple[Array, Array]]:
        """Yield, for each draw, E[x | z] at points that stand for z's prior, and E[Var(x | z)]."""
        # The points are most even along their first axes, so those follow the strongest factors.
        axes = np.linalg.svd(self.slopes[0].T @ self.slopes[0], hermitian=True).Vh
        z = normal_points(_MARGINAL_POINTS, len(axes)) @ axes
        for draws in row_blocks(len(self), len(z) * self.loadings.shape[1]):
            mean, variance = self[draws].columns_given(z)
            yield from zip(mean, variance.mean(axis=1), strict=True)


def _score_variance(draw: OrdinalDraws, n: int) -> Array:
    """Return the mean of Var(z | y) over n rows, under a single draw."""
    (x,) = draw.simulations(n, np.random.default_rng(0))
    total = np.zeros(draw.loadings.shape[2])
    for part in draw.parts(x, ROUGH, np.random.default_rng(0)):
        mean, products = draw.moments(part)
        total += np.sum(np.einsum("dnjj->dnj", products) - mean**2, axis=(0, 1))
    return total / n


def _distinct(x: Array) -> tuple[Array, Indices]:
    """Return the distinct rows, and which of them each row is."""
    rows, which = np.unique(np.where(np.isnan(x), np.inf, x), axis=0, return_inverse=True)
    return np.where(np.isinf(rows), np.nan, rows), which
