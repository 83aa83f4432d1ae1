"""A structural model's closed forms, averaged over draws of its unknowns.

Factors are shown in units of their sd in the first group, and keep their means.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.patterns import Indices, Mask, by_pattern
from loadstone.analytic.structural.cells import cells_at, matrices_at
from loadstone.analytic.structural.equations import Matrices, Paths
from loadstone.analytic.structural.moments import precision_of
from loadstone.analytic.sufficient.moments import Moments
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.structural.table import ParameterTable

type _Target = Callable[[Matrices], tuple[Array, Array]]
"""Gives the offset and the weights of some sums of v, for each draw of one group's model."""


class Rows(NamedTuple):
    """What a model takes as given about the rows that it is asked about."""

    groups: Indices | None = None
    """Each row's group, unless all are of one."""
    covariates: Array | None = None
    """Their values in the tables that are simulated. Without them, they are simulated too."""


@dataclass(frozen=True, eq=False)
class StructuralDraws(ModelDraws):
    """Draws of a table's unknowns. What is asked of no row in particular is of one `group`."""

    unknowns: Array
    table: ParameterTable
    rows: Rows
    group: int = 0

    def __len__(self) -> int:
        return len(self.unknowns)

    def for_rows(self, groups: Indices | None) -> Self:
        """Return the model of new rows, which belong to these groups."""
        return replace(self, rows=Rows(groups))

    def in_group(self, group: int) -> Self:
        """Return the model of one group's rows."""
        groups, covariates = self.rows
        if groups is not None and covariates is not None:
            covariates = covariates[groups == group]
        return replace(self, rows=Rows(None, covariates), group=group)

    def in_blocks[T](self, function: Callable[[Matrices], T]) -> Iterator[T]:
        """Yield a function of the matrices of a few draws, which have an axis for the groups."""
        return (function(models) for _, models in self._blocks())

    def at_mean(self) -> Self:
        """Return the mean of the draws, as one draw."""
        return replace(self, unknowns=self.unknowns.mean(axis=0, keepdims=True))

    def mean_model(self) -> Paths:
        """Return the group's model at the mean of the draws."""
        ((_, models),) = self.at_mean()._blocks()
        model = models[0, self.group]
        return Paths(
            model.slopes,
            model.covariance,
            model.intercept,
            n_factors=self._q,
            features=self.table.columns,
        )

    def cells(self, table: ParameterTable) -> tuple[Array, Array]:
        """Return the value of each cell, and the variance of each variable in each group."""
        variances = [matrices_at(self.table, self.unknowns[some]).variances for some in self._parts]
        return cells_at(self.table, self.unknowns), np.concatenate(variances)

    def scores(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and sd of z for each row, by the law of total variance."""
        return self._expected(x, self._entries(slice(self._q)))

    def predictions(self, x: Array, missing_only: bool) -> tuple[Array, Array]:
        """Return the mean and sd of the missing cells, or else of every cell less its residual."""

        def less_residuals(model: Matrices) -> tuple[Array, Array]:
            # A covariate is nothing but its residual, and is kept.
            kept = np.diag(np.isin(self.table.variables, self.table.covariates).astype(float))
            offset = model.intercept * (1 - np.diag(kept))
            return offset[:, self._q :], (model.slopes + kept)[:, self._q :]

        if not missing_only:
            return self._expected(x, less_residuals)
        mean, sd = self._expected(x, self._entries(slice(self._q, None)))
        return np.where(np.isnan(x), mean, x), np.where(np.isnan(x), sd, 0)

    def log_likelihoods(self, x: Array) -> Array:
        """Return the log-density of each row's observed cells given its covariates."""
        result = np.empty((len(self), len(x)))
        for some, model, seen, rows in self._patterns(x):
            # With the covariates first, the Cholesky factor conditions each cell on them.
            order = self._covariates_first(seen)
            given = slice(np.sum(seen & self.table.is_covariate), None)
            mean, covariance = model.marginal(self._q)
            root = np.linalg.cholesky(covariance[:, order][:, :, order])
            whitening = np.linalg.inv(root)[:, given]
            constant = np.log(np.diagonal(root, axis1=1, axis2=2)[:, given]) + LOG_2PI / 2
            for block in row_blocks(len(rows), len(root) * x.shape[1] // 16):
                white = (x[rows[block]][:, order] - mean[:, None, order]) @ whitening.mT
                squares = np.sum(white**2, axis=2)
                result[some, rows[block]] = -squares / 2 - constant.sum(axis=1, keepdims=True)
        return result

    def log_density(self, x: Array) -> Array:
        """Return the logarithm of each row's mean density."""
        draws = self.thinned()
        groups = self._groups_of(x)
        result = np.empty(len(x))
        for block in row_blocks(len(x), len(draws) // 64):
            densities = draws.for_rows(groups[block]).log_likelihoods(x[block])
            result[block] = special.logsumexp(densities, axis=0) - np.log(len(draws))
        return result

    def posteriors(self, x: Array) -> tuple[Array, Array]:
        """Return the mean and covariance of z given x (equation 3.7), as (draw, row, ...)."""
        means = np.empty((len(self), len(x), self._q))
        covariances = np.empty((*means.shape, self._q))
        for some, rows, mean, covariance in self._posteriors(x):
            means[some, rows] = mean
            covariances[some, rows] = covariance[:, None]
        return means, covariances

    def draw_scores(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw z from equation 3.7 once for each draw of the unknowns, as (draw, row, factor)."""
        z = rng.standard_normal((len(self), len(x), self._q))
        for some, rows, mean, covariance in self._posteriors(x):
            values, vectors = np.linalg.eigh(covariance)  # A factor may be known exactly.
            z[some, rows] = mean + z[some, rows] @ (vectors * np.sqrt(values.clip(0))[:, None]).mT
        return z

    def simulations(self, n: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield a new table for each draw, with the rows' own groups and covariates."""
        k = len(self.table.covariates)
        for _, models in self._blocks():
            for draw in range(len(models.slopes)):
                x = rng.standard_normal((n, len(self.table.columns)))
                for group, rows in self._rows_by_group(x):
                    mean, root = self._mean_and_root(models[draw, group])
                    if self.rows.covariates is not None:
                        given = self.rows.covariates[rows] - mean[self.table.is_covariate]
                        x[rows, :k] = np.linalg.solve(root[self.table.is_covariate, :k], given.T).T
                    x[rows] = mean + x[rows] @ root.T
                yield x

    def simulated_moments(
        self, n: int, seen: Mask | None, rng: np.random.Generator
    ) -> Iterator[Moments]:
        """Yield the moments of a new table for each draw. A complete one needs no rows."""
        if seen is not None:
            yield from super().simulated_moments(n, seen, rng)
            return
        p, k = len(self.table.columns), len(self.table.covariates)
        for model in self._one_by_one():
            mean, root = self._mean_and_root(model)
            # Bartlett's triangle has the scatter of standard normal rows. Covariates keep theirs.
            triangle = np.triu(rng.standard_normal((min(n - 1, p), p)), 1)
            np.fill_diagonal(triangle, np.sqrt(rng.chisquare(n - 1 - np.arange(len(triangle)))))
            triangle[:k, :k] = np.sqrt(n) * np.eye(k)
            shift = root[:, k:] @ rng.standard_normal(p - k) / np.sqrt(n)
            yield Moments(n, mean + shift, triangle @ root.T)

    def covariances(self) -> Iterator[Array]:
        """Yield the covariance of the columns under each draw."""
        return (model.marginal(self._q)[1] for model in self._one_by_one())

    def distance(self, covariance: Array, moments: Moments, known: Mask) -> float:
        """Return tr((Σ⁻¹E)²) / 2 + dᵀΣ⁻¹d for each row, with the residuals E of Σ and d of μ."""
        (model,) = self._one_by_one()
        offset = moments.mean - model.marginal(self._q)[0]
        precision = precision_of(covariance)
        weighted = precision @ np.where(known, moments.covariance - covariance, 0)
        return float(np.sum(weighted * weighted.T) / 2 + offset @ precision @ offset)

    def score_variances(self) -> Array:
        """Return the share of each factor's variance that a complete row leaves."""
        q = self._q

        def left(model: Matrices) -> Array:
            _, covariance = model.conditional(q + np.arange(len(self.table.columns)))
            return np.diagonal(covariance, axis1=1, axis2=2)[:, :q] / _positive(model)[:, :q]

        return self._of_group(left)

    def variance_of_sum(self, weights: Array) -> tuple[Array, Array]:
        """Return the variance of a weighted sum of the columns: the factors' part, and all."""
        q = self._q

        def parts(model: Matrices) -> Array:
            joint = model.joint_covariance
            cross = joint[:, :q, q:] @ weights
            slopes = np.matvec(np.linalg.pinv(joint[:, :q, :q], hermitian=True), cross)
            return np.column_stack([np.vecdot(slopes, cross), joint[:, q:, q:] @ weights @ weights])

        common, total = self._of_group(parts).T
        return common, total

    def variance_from_factor(self, weights: Array, factor: int) -> Array:
        """Return the variance of a weighted sum's expectation given one factor."""

        def part(model: Matrices) -> Array:
            cross = model.joint_covariance[:, factor, self._q :] @ weights
            return np.asarray(cross**2 / _positive(model)[:, factor])

        return self._of_group(part)

    def correlations_with_factors(self) -> Array:
        """Return the correlation of each column with each factor."""
        return self._of_group(lambda model: correlations(model)[:, self._q :, : self._q])

    @property
    def _q(self) -> int:
        return len(self.table.factors)

    @property
    def _parts(self) -> Iterator[slice]:
        return row_blocks(len(self), len(self.table.groups) * len(self.table.variables) ** 2 // 4)

    def _blocks(self) -> Iterator[tuple[slice, Matrices]]:
        """Yield the matrices of a few draws at a time, with the factors in the units shown."""
        for some in self._parts:
            models = matrices_at(self.table, self.unknowns[some])
            unit = np.nan_to_num(np.sqrt(_positive(models)[:, :1]), nan=1)
            unit[..., self._q :] = 1
            yield some, models.in_units(unit)

    def _of_group(self, quantity: Callable[[Matrices], Array]) -> Array:
        return np.concatenate([quantity(models[:, self.group]) for _, models in self._blocks()])

    def _one_by_one(self) -> Iterator[Matrices]:
        for _, models in self._blocks():
            yield from (models[draw, self.group] for draw in range(len(models.slopes)))

    def _groups_of(self, x: Array) -> Indices:
        return np.full(len(x), self.group) if self.rows.groups is None else self.rows.groups

    def _rows_by_group(self, x: Array) -> list[tuple[int, Indices]]:
        groups = self._groups_of(x)
        return [(each, np.flatnonzero(groups == each)) for each in np.unique(groups).tolist()]

    def _patterns(self, x: Array) -> Iterator[tuple[slice, Matrices, Mask, Indices]]:
        """Yield some draws and one group's model under them, with rows of one pattern of cells."""
        sorted_rows = [(g, rows, list(by_pattern(x[rows]))) for g, rows in self._rows_by_group(x)]
        for some, models in self._blocks():
            for group, rows, patterns in sorted_rows:
                model = models[:, group]
                yield from ((some, model, seen, rows[within]) for seen, within in patterns)

    def _posteriors(self, x: Array) -> Iterator[tuple[slice, Indices, Array, Array]]:
        """Yield some draws and rows, with those rows' means of z and their common covariance."""
        q = self._q
        for some, model, seen, rows in self._patterns(x):
            known = q + np.flatnonzero(seen)
            gain, left = model.conditional(known)
            center = model.joint_mean[:, None]
            mean = center[..., :q] + (x[rows][:, seen] - center[..., known]) @ gain[:, :q].mT
            yield some, rows, mean, left[:, :q, :q]

    def _entries(self, which: slice) -> _Target:
        chosen = np.eye(len(self.table.variables))[None, which]
        return lambda _: (np.zeros(chosen.shape[:2]), chosen)

    def _expected(self, x: Array, target: _Target) -> tuple[Array, Array]:
        """Return the mean and sd of some sums of v given each row, over the thinned draws."""
        draws = self.thinned()
        width = target(next(draws._one_by_one())[None])[1].shape[1]
        # Sums are of distances from the first draw's value, so that a large one costs no digits.
        first, total, squares = np.zeros((3, len(x), width))
        for some, model, seen, rows in draws._patterns(x):
            offset, weights = target(model)
            known = self._q + np.flatnonzero(seen)
            gain, left = model.conditional(known)
            center = (offset + np.matvec(weights, model.joint_mean))[:, None]
            for block in (
                rows[each] for each in row_blocks(len(rows), len(gain) * len(seen) // 16)
            ):
                deviations = x[block][:, seen] - model.joint_mean[:, None, known]
                values = center + deviations @ (weights @ gain).mT
                if some.start == 0:
                    first[block] = values[0]
                total[block] += np.sum(values - first[block], axis=0)
                squares[block] += np.sum((values - first[block]) ** 2, axis=0)
            squares[rows] += np.vecdot(weights @ left, weights).sum(axis=0)
        variance = squares / len(draws) - (total / len(draws)) ** 2
        return first + total / len(draws), np.sqrt(variance.clip(0))

    def _covariates_first(self, seen: Mask) -> Indices:
        order = np.argsort(~self.table.is_covariate, kind="stable")
        return order[seen[order]]

    def _mean_and_root(self, model: Matrices) -> tuple[Array, Array]:
        """Return μ, and a root of Σ whose first columns alone make the covariates."""
        mean, covariance = model.marginal(self._q)
        order = self._covariates_first(np.ones(len(mean), dtype=bool))
        return mean, np.linalg.cholesky(covariance[np.ix_(order, order)])[np.argsort(order)]


def correlations(models: Matrices) -> Array:
    """Return the correlations of v. They are NaN for a variable without a positive variance."""
    sd = np.sqrt(_positive(models))
    return np.asarray(models.joint_covariance / sd[..., :, None] / sd[..., None, :])


def _positive(models: Matrices) -> Array:
    return np.where(models.variances > 0, models.variances, np.nan)
