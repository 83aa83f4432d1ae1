"""The multivariate Gaussian (equations 2.1 to 2.7)."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from loadstone.analytic.patterns import Indices, Mask, by_pattern
from loadstone.analytic.sufficient.moments import Moments, correlation_of
from loadstone.core.arguments import (
    Labels,
    Seed,
    as_count,
    as_finite,
    as_probability,
    as_rows,
    column_labels,
    row_labels,
    with_columns,
    with_rows,
)
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

LOG_2PI = float(np.log(2 * np.pi))

_SINGLE_PRECISION = 1e-6  # The rounding in a correlation that was computed in float32.


@dataclass(frozen=True, eq=False, init=False)
class Gaussian:
    """A multivariate Gaussian distribution.

    Parameters
    ----------
    mean : array of shape (p,)
    covariance : array of shape (p, p)
        Symmetric and positive definite.
    features : sequence, optional
        The variables' names, by which `log_density` matches a DataFrame.
    """

    mean: Array
    covariance: Array
    features: Labels

    def __init__(
        self, mean: ArrayLike, covariance: ArrayLike, *, features: Iterable[Hashable] | None = None
    ) -> None:
        features = row_labels(mean) if features is None else tuple(features)
        covariance = with_columns(with_rows(covariance, features), features)
        mean = with_rows(mean, features)
        object.__setattr__(self, "features", features)
        mean = as_finite(mean, "mean")
        if mean.ndim != 1:
            raise InputError(f"mean must be a vector, but has shape {mean.shape}.")
        object.__setattr__(self, "mean", mean)
        object.__setattr__(self, "covariance", as_covariance(covariance, "covariance", len(mean)))

    @staticmethod
    def fit(x: ArrayLike) -> "Gaussian":
        """Return the maximum-likelihood Gaussian of the rows of x (equations 2.2 and 2.3).

        μ̂ is the sample mean and Σ̂ the mean outer product of deviations, with divisor N.
        With missing cells, EM maximises the likelihood of the observed ones.
        """
        features = column_labels(x)
        x = as_rows(x)
        if len(x) <= x.shape[1]:
            raise InputError(
                f"A full covariance of {x.shape[1]} columns needs more rows than columns, "
                f"but there are {len(x)}."
            )
        if np.isnan(x).any():
            return replace(_fit_by_em(x), features=features)
        moments = Moments.of(x)
        return Gaussian(moments.mean, moments.covariance, features=features)

    def log_density(self, x: ArrayLike) -> Array:
        """Return the log-density of each row's observed cells (equation 2.1).

        log p(x) = −½ [p log 2π + log det Σ + (x − μ)ᵀ Σ⁻¹ (x − μ)]
        """
        x = as_rows(with_columns(x, self.features), len(self.mean))
        result = np.empty(len(x))
        for seen, rows in by_pattern(x):
            root = np.linalg.cholesky(self.covariance[np.ix_(seen, seen)])
            white = linalg.solve_triangular(root, (x[rows] - self.mean)[:, seen].T, lower=True)
            log_det = 2 * np.log(np.diag(root)).sum()
            result[rows] = -(seen.sum() * LOG_2PI + log_det + np.sum(white**2, axis=0)) / 2
        return result

    def marginal(self, keep: Sequence[int]) -> "Gaussian":
        """Return the distribution of the variables at positions `keep` (equations 2.4 and 2.5).

        x₂ ~ N(μ₂, Σ₂₂)
        """
        two = self._positions(keep)
        return Gaussian(
            self.mean[two], self.covariance[np.ix_(two, two)], features=self._named(two)
        )

    def conditional(self, given: Sequence[int], values: ArrayLike) -> "Gaussian":
        """Return the distribution of the other variables (equations 2.6 and 2.7).

        x₁ | x₂ ~ N(μ₁ + Σ₁₂ Σ₂₂⁻¹ (x₂ − μ₂), Σ₁₁ − Σ₁₂ Σ₂₂⁻¹ Σ₂₁)

        Parameters
        ----------
        given : sequence of int
            The positions of the known variables, x₂.
        values : array of shape (len(given),)
        """
        two = self._positions(given)
        values = as_finite(values, "values")
        if values.shape != two.shape:
            raise InputError(f"values must have shape {two.shape}, but has shape {values.shape}.")
        one = np.setdiff1d(np.arange(len(self.mean)), two)
        slope, covariance = _regress(self.covariance, one, two)
        return Gaussian(
            self.mean[one] + slope @ (values - self.mean[two]),
            covariance,
            features=self._named(one),
        )

    def sample(self, size: int, *, seed: Seed = None) -> Array:
        """Draw `size` rows, as the mean plus a square root of Σ times standard normals."""
        shape = as_count(size, "size"), len(self.mean)
        normals = np.random.default_rng(seed).standard_normal(shape)
        return self.mean + normals @ np.linalg.cholesky(self.covariance).T

    def ellipse(self, probability: float = 0.95) -> Array:
        """Return points, of shape (201, 2), around the contour that encloses `probability`."""
        if len(self.mean) != 2:
            raise InputError(
                f"An ellipse needs 2 variables, but there are {len(self.mean)}. "
                "Choose two with marginal([i, j])."
            )
        radius = np.sqrt(-2 * np.log1p(-as_probability(probability, "probability")))
        angle = np.linspace(0, 2 * np.pi, 201)
        circle: Array = radius * np.column_stack([np.cos(angle), np.sin(angle)])
        return self.mean + circle @ np.linalg.cholesky(self.covariance).T

    def graph(self, tolerance: float = 1e-8) -> Mask:
        """Return the adjacency matrix of the conditional-independence graph.

        (Σ⁻¹)ᵢⱼ = 0 exactly when i and j are independent given the rest. Two variables are joined
        if their partial correlation exceeds `tolerance` in size.
        """
        partial = correlation_of(np.linalg.inv(correlation_of(self.covariance)))
        return (np.abs(partial) > tolerance) & ~np.eye(len(partial), dtype=bool)

    def _named(self, positions: Indices) -> Labels:
        return self.features and tuple(self.features[i] for i in positions)

    def _positions(self, positions: Sequence[int]) -> Indices:
        p = len(self.mean)
        if len(set(positions) & set(range(p))) != len(positions):
            raise InputError(
                f"Positions must be distinct and from 0 to {p - 1}, but are {list(positions)}."
            )
        return np.array(positions, dtype=np.intp)


def as_covariance(
    value: ArrayLike, name: str, size: int, labels: Sequence[object] | None = None
) -> Array:
    """Return a matrix that must be symmetric and positive definite.

    A message names a cell by `labels`, or else by its position.
    """
    matrix = as_finite(value, name)
    if matrix.shape != (size, size):
        raise InputError(f"{name} must have shape {(size, size)}, but has shape {matrix.shape}.")

    def cell(row: int, column: int) -> str:
        names = labels or range(size)
        return f"the cell ({listing([names[row], names[column]])}) holds {matrix[row, column]:.7g}"

    if (np.diag(matrix) <= 0).any():
        least = int(np.diag(matrix).argmin())
        raise InputError(f"{name} must have a positive diagonal, but {cell(least, least)}.")
    correlation = correlation_of(matrix)
    asymmetry = np.abs(correlation - correlation.T)
    if (asymmetry > _SINGLE_PRECISION).any():
        i, j = divmod(int(asymmetry.argmax()), size)
        raise InputError(f"{name} must be symmetric, but {cell(i, j)} and {cell(j, i)}.")
    if (np.abs(correlation) > 1 + _SINGLE_PRECISION).any():
        i, j = divmod(int(np.abs(correlation).argmax()), size)
        raise InputError(f"{name} is not positive definite: {cell(i, j)}, a correlation beyond ±1.")
    _check_definite((correlation + correlation.T) / 2, name)
    return as_finite((matrix + matrix.T) / 2, name)


def _check_definite(correlation: Array, name: str) -> None:
    try:
        np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(correlation)[0]
        cause = "a combination of its variables has no variance. Remove one of them"
        if least < -_SINGLE_PRECISION:
            cause = (
                f"its correlations have the eigenvalue {least:.2g}. A mistyped cell, coarse "
                "rounding or pairwise deletion can cause that"
            )
        raise InputError(f"{name} is not positive definite: {cause}.") from None


def _regress(covariance: Array, one: Indices, two: Indices) -> tuple[Array, Array]:
    """Return Σ₁₂ Σ₂₂⁻¹ and Σ₁₁ − Σ₁₂ Σ₂₂⁻¹ Σ₂₁."""
    cross = covariance[np.ix_(two, one)]
    slope = np.linalg.solve(covariance[np.ix_(two, two)], cross).T
    left = covariance[np.ix_(one, one)] - slope @ cross
    return slope, (left + left.T) / 2


def _fit_by_em(x: Array, max_steps: int = 2000) -> Gaussian:
    if (empty := np.flatnonzero(np.isnan(x).all(axis=0))).size:
        raise InputError(f"Column {empty[0]} is empty. Remove it.")
    center = np.nanmean(x, axis=0)
    groups = [
        (np.flatnonzero(~seen), np.flatnonzero(seen), Moments.of(x[rows][:, seen] - center[seen]))
        for seen, rows in by_pattern(x)
    ]
    fit = Gaussian(np.zeros_like(center), np.diag(np.nanvar(x, axis=0)))
    for _ in range(max_steps):
        total = np.zeros_like(center)
        products = np.zeros_like(fit.covariance)
        for unseen, seen, moments in groups:
            slope, left = _regress(fit.covariance, unseen, seen)
            filled = np.empty((1 + len(moments.root), len(center)))
            filled[0, seen] = np.sqrt(moments.count) * (moments.mean - fit.mean[seen])
            filled[1:, seen] = moments.root
            filled[:, unseen] = filled[:, seen] @ slope.T
            total += np.sqrt(moments.count) * filled[0]
            products += filled.T @ filled
            products[np.ix_(unseen, unseen)] += moments.count * left
        step = total / len(x)
        last = fit
        fit = Gaussian(fit.mean + step, products / len(x) - np.outer(step, step))
        sd = np.sqrt(np.diag(fit.covariance))
        change = np.vstack([step, (fit.covariance - last.covariance) / sd[:, None]]) / sd
        if np.abs(change).max() < 1e-9:
            return Gaussian(center + fit.mean, fit.covariance)
    raise InputError(
        f"EM did not settle in {max_steps} steps: too few cells are observed together to "
        "determine a full covariance matrix."
    )
