"""The closed forms of the model v = m + Av + u, u ~ N(0, S), where v holds z and then x.

    v ~ N((I − A)⁻¹ m, (I − A)⁻¹ S (I − A)⁻ᵀ)

That is equations 3.4 and 3.5. Its part for x is equation 3.6, and conditioning on x gives 3.7.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic.equations import Posterior
from loadstone.analytic.multivariate import Gaussian
from loadstone.analytic.patterns import Indices, by_pattern
from loadstone.analytic.structural.moments import moment_gradient, precision_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arguments import Labels, as_count, as_finite, as_rows, with_columns
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Matrices:
    """A, S and m; or a gradient in each. Any first axes hold several models."""

    slopes: Array
    covariance: Array
    intercept: Array

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.slopes[which], self.covariance[which], self.intercept[which])

    @cached_property
    def total(self) -> Array:
        """(I − A)⁻¹: the effect of each residual on each variable, along all paths."""
        return np.linalg.inv(np.eye(self.slopes.shape[-1]) - self.slopes)

    @cached_property
    def joint_mean(self) -> Array:
        """The mean of v."""
        return np.asarray(np.matvec(self.total, self.intercept))

    @cached_property
    def joint_covariance(self) -> Array:
        """The covariance of v."""
        return self.total @ self.covariance @ self.total.mT

    @property
    def variances(self) -> Array:
        """The variance of each entry of v."""
        return np.diagonal(self.joint_covariance, axis1=-2, axis2=-1)

    def marginal(self, q: int) -> tuple[Array, Array]:
        """Return the mean and covariance of x (equation 3.6), given the number of factors."""
        return self.joint_mean[..., q:], self.joint_covariance[..., q:, q:]

    def conditional(self, known: Indices) -> tuple[Array, Array]:
        """Return the slopes of v on some of its entries, and its covariance given those (3.7)."""
        cross = self.joint_covariance[..., known]
        gain = cross @ precision_of(cross[..., known, :])
        return gain, self.joint_covariance - gain @ cross.mT

    def gradient(self, by_mean: Array, by_covariance: Array) -> Self:
        """Turn a gradient in the mean and covariance of x into one in each cell of A, S and m."""
        columns = slice(-by_mean.shape[-1], None)
        total = self.total[..., columns, :]
        by_intercept = np.vecmat(by_mean, total)
        pulled = total.mT @ by_covariance
        by_slopes = 2 * pulled @ self.joint_covariance[..., columns, :]
        by_slopes += by_intercept[..., :, None] * self.joint_mean[..., None, :]
        return type(self)(by_slopes, pulled @ total, by_intercept)

    def in_units(self, unit: Array) -> Self:
        """Return the model of v / unit."""
        rows, columns = unit[..., :, None], unit[..., None, :]
        return type(self)(
            self.slopes / rows * columns, self.covariance / rows / columns, self.intercept / unit
        )


class Paths:
    """A structural model of one group, at one value of its parameters: v = m + Av + u.

    v holds the factors and then the columns. Its methods take rows with missing cells, and treat
    any covariates as columns like the others.

    Parameters
    ----------
    slopes : array of shape (q + p, q + p)
        A. The cell (i, j) is the loading or the slope of the path from variable j to variable i.
    covariance : array of shape (q + p, q + p)
        S, the covariance of the residuals u.
    intercept : array of shape (q + p,), optional
        m. Zero by default.
    n_factors : int
    features : sequence, optional
        The columns' names, by which a DataFrame is then matched to the model.
    """

    slopes: Array
    covariance: Array
    intercept: Array
    n_factors: int
    features: Labels

    def __init__(
        self,
        slopes: ArrayLike,
        covariance: ArrayLike,
        intercept: ArrayLike | None = None,
        *,
        n_factors: int,
        features: Iterable[Hashable] | None = None,
    ) -> None:
        self.slopes = as_finite(slopes, "slopes")
        self.covariance = as_finite(covariance, "covariance")
        size = len(np.atleast_1d(self.slopes))
        self.intercept = as_finite(np.zeros(size) if intercept is None else intercept, "intercept")
        self.n_factors = as_count(n_factors, "n_factors", least=0)
        self.features = None if features is None else tuple(features)
        self._matrices = Matrices(self.slopes, self.covariance, self.intercept)
        self._check(size)

    def __repr__(self) -> str:
        return f"Paths(n_factors={self.n_factors}, features={self.features})"

    def marginal(self) -> Gaussian:
        """Return the distribution of x with z integrated out (equation 3.6)."""
        return Gaussian(*self._matrices.marginal(self.n_factors), features=self.features)

    def posterior(self, x: ArrayLike) -> Posterior:
        """Return the distribution of z given each row of x (equation 3.7)."""
        x = self._rows(x)
        q = self.n_factors
        center = self._matrices.joint_mean
        mean = np.empty((len(x), q))
        covariance = np.empty((len(x), q, q))
        for seen, rows in by_pattern(x):
            gain, left = self._matrices.conditional(q + np.flatnonzero(seen))
            mean[rows] = center[:q] + (x[rows] - center[q:])[:, seen] @ gain[:q].T
            covariance[rows] = left[:q, :q]
        return Posterior(mean, covariance)

    def gradient(self, x: ArrayLike) -> tuple[Array, Array, Array]:
        """Return the gradient of the rows' log-likelihood in each cell of A, of S and of m.

        A covariance stands in two cells of S, so its derivative is the sum of both.
        """
        mean, covariance = self._matrices[None].marginal(self.n_factors)
        _, by_mean, by_covariance = moment_gradient(mean, covariance, Statistics.of(self._rows(x)))
        found = self._matrices.gradient(by_mean[0], by_covariance[0])
        return found.slopes, found.covariance, found.intercept

    def _rows(self, x: ArrayLike) -> Array:
        return as_rows(with_columns(x, self.features), len(self.slopes) - self.n_factors)

    def _check(self, size: int) -> None:
        shapes = self.slopes.shape, self.covariance.shape, self.intercept.shape
        if shapes != ((size, size), (size, size), (size,)) or size <= self.n_factors:
            raise InputError(
                "slopes, covariance and intercept need a row for each factor and each column, and "
                f"the first two must be square, but their shapes are {shapes}."
            )
        if self.features is not None and len(self.features) != size - self.n_factors:
            p = size - self.n_factors
            raise InputError(f"There are {len(self.features)} features, but {p} columns.")
        if not np.allclose(self.covariance, self.covariance.T, atol=0):
            raise InputError("covariance must be symmetric.")
        if np.linalg.slogdet(np.eye(size) - self.slopes).sign == 0:
            raise InputError("I − slopes is singular, so the paths determine no distribution.")
        self.marginal()
