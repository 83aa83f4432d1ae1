"""The parameters of equations 3.1 and 3.2."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic.multivariate import as_covariance
from loadstone.core.arguments import Labels, as_finite, as_rows, row_labels, with_columns, with_rows
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class Parameters:
    """Λ, Ψ and μ of the model z ~ N(0, I), x | z ~ N(μ + Λz, Ψ).

    Parameters
    ----------
    loadings : array of shape (p, q)
        Λ. A vector is one factor.
    noise_variance : float or array of shape (p,)
        The diagonal of Ψ. A single number is PPCA's σ², and is repeated for every feature.
    intercept : float or array of shape (p,), optional
        μ. Zero by default.
    factor_correlation : array of shape (q, q), optional
        Φ, after an oblique rotation. It takes the place of I in z ~ N(0, I).
    features : sequence, optional
        The columns' names, by which a DataFrame is then matched to the parameters. By default,
        the index of `loadings`, if it has one.
    """

    loadings: Array
    noise_variance: Array
    intercept: Array
    factor_correlation: Array | None
    features: Labels

    def __init__(
        self,
        loadings: ArrayLike,
        noise_variance: ArrayLike,
        intercept: ArrayLike | None = None,
        *,
        factor_correlation: ArrayLike | None = None,
        features: Iterable[Hashable] | None = None,
    ) -> None:
        features = row_labels(loadings) if features is None else tuple(features)
        loadings = with_rows(loadings, features, "The rows of loadings")
        noise_variance = with_rows(noise_variance, features, "The noise variances")
        intercept = with_rows(intercept, features, "The intercepts")
        loadings = as_finite(loadings, "loadings")
        if loadings.ndim == 1:
            loadings = loadings[:, None]
        if loadings.ndim != 2 or len(loadings) == 0:
            raise InputError(
                f"loadings must have shape (features, factors), but has shape {loadings.shape}."
            )
        p, q = loadings.shape
        if features is not None and len(features) != p:
            raise InputError(f"There are {len(features)} features, but {p} rows of loadings.")
        noise_variance = _per_feature(noise_variance, "noise_variance", p)
        if noise_variance.min() <= 0:
            raise InputError(f"noise_variance must be positive, but holds {noise_variance.min()}.")
        intercept = _per_feature(0 if intercept is None else intercept, "intercept", p)
        if factor_correlation is not None:
            factor_correlation = as_covariance(factor_correlation, "factor_correlation", q)
        object.__setattr__(self, "loadings", loadings)
        object.__setattr__(self, "noise_variance", noise_variance)
        object.__setattr__(self, "intercept", intercept)
        object.__setattr__(self, "factor_correlation", factor_correlation)
        object.__setattr__(self, "features", features)

    @property
    def n_features(self) -> int:
        """The number of features, p."""
        return len(self.loadings)

    @property
    def n_factors(self) -> int:
        """The number of factors, q."""
        return int(self.loadings.shape[1])


def rows_for(parameters: Parameters, x: ArrayLike) -> Array:
    """Return x as rows, with its columns in the order of the parameters' features."""
    return as_rows(with_columns(x, parameters.features), parameters.n_features)


def factor_root(parameters: Parameters) -> Array:
    """Return C with CCᵀ = Φ, so that z = Cw for a standard normal w, whose loadings are ΛC."""
    if parameters.factor_correlation is None:
        return np.eye(parameters.n_factors)
    return np.linalg.cholesky(parameters.factor_correlation)


def implied_variance(parameters: Parameters) -> Array:
    """Return each column's variance under the model: the diagonal of equation 3.6's covariance."""
    loadings = parameters.loadings @ factor_root(parameters)
    return np.sum(loadings**2, axis=1) + parameters.noise_variance


def rescaled(parameters: Parameters, center: Array, scale: Array) -> Parameters:
    """Return the parameters of center + scale · x."""
    return Parameters(
        parameters.loadings * scale[:, None],
        parameters.noise_variance * scale**2,
        center + parameters.intercept * scale,
        factor_correlation=parameters.factor_correlation,
        features=parameters.features,
    )


def _per_feature(value: ArrayLike, name: str, p: int) -> Array:
    array = as_finite(value, name)
    if array.shape not in ((), (p,)):
        raise InputError(
            f"{name} must be one number, or one for each of the {p} rows of loadings, "
            f"but has shape {array.shape}."
        )
    return np.broadcast_to(array, (p,))
