"""The two exact results of the model z ~ N(0, I), x | z ~ N(μ + Λz, Ψ).

The distribution of x (3.6), `marginal`:

    x ~ N(μ, ΛΛᵀ + Ψ)

The distribution of z given x (3.7), `posterior`:

    z | x ~ N(Λᵀ (ΛΛᵀ + Ψ)⁻¹ (x − μ), (I + Λᵀ Ψ⁻¹ Λ)⁻¹)
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from loadstone.analytic.multivariate import LOG_2PI, Gaussian
from loadstone.analytic.parameters import Parameters, factor_root, rows_for
from loadstone.analytic.patterns import Indices, Mask, by_pattern
from loadstone.core.arguments import Seed, as_count, as_finite, row_labels, with_rows
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.errors import InputError


class Posterior(NamedTuple):
    """The distribution of z given each row of x."""

    mean: Array
    """Of shape (N, q)."""
    covariance: Array
    """Of shape (N, q, q). A read-only broadcast view if no cell is missing."""


class Simulation(NamedTuple):
    """Rows drawn from the generative model."""

    z: Array
    """Of shape (N, q)."""
    x: Array
    """Of shape (N, p)."""


def marginal(parameters: Parameters) -> Gaussian:
    """Return the distribution of x with z integrated out (equation 3.6).

    x ~ N(μ, ΛΛᵀ + Ψ)
    """
    return Gaussian(
        parameters.intercept, marginal_covariance(parameters), features=parameters.features
    )


def marginal_covariance(parameters: Parameters) -> Array:
    """Return ΛΛᵀ + Ψ, or ΛΦΛᵀ + Ψ if the factors are correlated."""
    loadings = parameters.loadings @ factor_root(parameters)
    return loadings @ loadings.T + np.diag(parameters.noise_variance)


def posterior(
    parameters: Parameters, x: ArrayLike, *, z_mean: ArrayLike | None = None
) -> Posterior:
    """Return the distribution of z given each row of x (equation 3.7).

    z | x ~ N(Λᵀ (ΛΛᵀ + Ψ)⁻¹ (x − μ), (I + Λᵀ Ψ⁻¹ Λ)⁻¹)

    Parameters
    ----------
    parameters : Parameters
    x : array of shape (N, p)
        NaN marks a missing cell, whose row of Λ, Ψ and μ is dropped.
    z_mean : array of shape (N, q) or (q,), optional
        The prior mean of z, in place of zero. z less it follows 3.7, given x less Λ times it.
    """
    if z_mean is not None:
        prior_mean, x = _centred(parameters, x, z_mean)
        mean, covariance = posterior(parameters, x)
        return Posterior(prior_mean + mean, covariance)
    x = rows_for(parameters, x)
    n = len(x)
    q = parameters.n_factors
    root = factor_root(parameters)
    mean = np.empty((n, q))
    covariance = np.empty((n, q, q))
    for system, rows in _systems(parameters, x):
        gain = root @ system.gain
        spread = root @ system.spread
        for block, deviations in _deviations(parameters, x, system, rows):
            mean[block] = deviations @ gain.T
        if rows is None:
            covariance = np.broadcast_to(spread @ spread.T, (n, q, q))
        else:
            covariance[rows] = spread @ spread.T
    return Posterior(mean, covariance)


def log_density(parameters: Parameters, x: ArrayLike, *, z_mean: ArrayLike | None = None) -> Array:
    """Return the log-density of each row's observed cells under equation 3.6.

    With m the mean of equation 3.7, the quadratic form is ‖Ψ^(−½)(x − μ − Λm)‖² + ‖m‖²: a sum of
    squares, in which nothing cancels.

    Parameters
    ----------
    parameters : Parameters
    x : array of shape (N, p)
        NaN marks a missing cell.
    z_mean : array of shape (N, q) or (q,), optional
        The prior mean of z, in place of zero. Λ times it adds to the mean of x.
    """
    x = rows_for(parameters, x) if z_mean is None else _centred(parameters, x, z_mean)[1]
    result = np.empty(len(x))
    for system, rows in _systems(parameters, x):
        for block, deviations in _deviations(parameters, x, system, rows):
            mean = deviations @ system.gain.T
            noise = (deviations - mean @ system.loadings.T) / system.noise_sd
            squares = np.sum(noise**2, axis=1) + np.sum(mean**2, axis=1)
            result[block] = -(system.seen.sum() * LOG_2PI + system.log_det + squares) / 2
    return result


def joint(parameters: Parameters) -> Gaussian:
    """Return the distribution of (z, x), with the factors first (equations 3.4 and 3.5).

    (z, x) ~ N((0, μ), [[I, Λᵀ], [Λ, ΛΛᵀ + Ψ]])
    """
    root = factor_root(parameters)
    cross = parameters.loadings @ root @ root.T
    return Gaussian(
        np.concatenate([np.zeros(parameters.n_factors), parameters.intercept]),
        np.block([[root @ root.T, cross.T], [cross, marginal_covariance(parameters)]]),
    )


def simulate(
    parameters: Parameters, n_rows: int, *, seed: Seed = None, z_mean: ArrayLike | None = None
) -> Simulation:
    """Draw z from equation 3.1, about `z_mean` if given, and then x from equation 3.2."""
    n_rows = as_count(n_rows, "n_rows")
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n_rows, parameters.n_factors)) @ factor_root(parameters).T
    if z_mean is not None:
        z += as_z_mean(z_mean, z.shape)
    x = rng.standard_normal((n_rows, parameters.n_features))
    for block in row_blocks(*x.shape):
        x[block] *= np.sqrt(parameters.noise_variance)
        x[block] += parameters.intercept + z[block] @ parameters.loadings.T
    return Simulation(z, x)


def as_z_mean(z_mean: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return a prior mean for each row and factor."""
    mean = as_finite(z_mean, "z_mean")
    if shape[1] == 1 and mean.shape == shape[:1]:
        mean = mean[:, None]
    if mean.shape not in ((), shape, shape[1:], (1, *shape[1:])):
        raise InputError(f"z_mean must have shape {shape} or {shape[1:]}, but has {mean.shape}.")
    return np.broadcast_to(mean, shape)


def _centred(parameters: Parameters, x: ArrayLike, z_mean: ArrayLike) -> tuple[Array, Array]:
    """Return the prior mean m of each row's z, and x − Λm."""
    rows = rows_for(parameters, x)
    mean = as_z_mean(with_rows(z_mean, row_labels(x)), (len(rows), parameters.n_factors))
    return mean, rows - mean @ parameters.loadings.T


class _System:
    """Equation 3.7 for one pattern of observed cells, solved as a least-squares problem.

    The mean minimises ‖Ψ^(−½)(x − μ − Λz)‖² + ‖z‖². QR of the stacked matrix [Ψ^(−½)Λ; I], with
    rows sorted by size and columns pivoted, stays accurate however small a noise variance is;
    forming I + ΛᵀΨ⁻¹Λ would square the condition number.
    """

    def __init__(self, parameters: Parameters, seen: Mask) -> None:
        self.seen = seen
        self.loadings = parameters.loadings[seen] @ factor_root(parameters)
        self.noise_sd = np.sqrt(parameters.noise_variance[seen])
        identity = np.eye(parameters.n_factors)
        stacked = np.vstack([self.loadings / self.noise_sd[:, None], identity])
        order = np.argsort(-np.abs(stacked).max(axis=1, initial=0))
        orthogonal, triangle, pivots = linalg.qr(
            stacked[order], mode="economic", pivoting=True, check_finite=False
        )
        # The covariance is spread · spreadᵀ, and the mean is gain · (x − μ).
        self.spread = np.linalg.inv(triangle)[np.argsort(pivots)]
        top = orthogonal[np.argsort(order)][: len(self.noise_sd)]
        self.gain = self.spread @ top.T / self.noise_sd
        self.log_det = 2 * (np.log(np.abs(np.diag(triangle))).sum() + np.log(self.noise_sd).sum())


def _systems(parameters: Parameters, x: Array) -> Iterator[tuple[_System, Indices | None]]:
    """Yield the system of each pattern with its rows; None stands for all of a complete table."""
    if x.size == 0 or not np.isnan(x.min()):
        yield _System(parameters, np.ones(x.shape[1], dtype=bool)), None
    else:
        yield from ((_System(parameters, seen), rows) for seen, rows in by_pattern(x))


def _deviations(
    parameters: Parameters, x: Array, system: _System, rows: Indices | None
) -> Iterator[tuple[slice | Indices, Array]]:
    """Yield the observed cells of x − μ, a block of rows at a time."""
    for block in row_blocks(len(x if rows is None else rows), x.shape[1]):
        if rows is None:
            yield block, x[block] - parameters.intercept
        else:
            yield rows[block], (x[rows[block]] - parameters.intercept)[:, system.seen]
