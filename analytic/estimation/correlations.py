"""Unbounded coordinates for Φ: the inverse tanh of its canonical partial correlations.

With r[j, k] the correlation of factors j and k given those before k, the Cholesky factor of Φ has
L[j, k] = r[j, k] · Π (1 − r[j, m]²)^½ over m < k. Under the LKJ prior the r are independent, and
each has a symmetric beta distribution (Lewandowski, Kurowicka and Joe 2009).
"""

import numpy as np

from loadstone.core.arrays import Array

_LKJ_SHAPE = 2


def coordinates_of(correlation: Array) -> Array:
    """Return the coordinates of one Φ or of a stack, a row of the lower triangle at a time."""
    root = np.linalg.cholesky(correlation)
    left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
    below = np.s_[..., *np.tril_indices(root.shape[-1], -1)]
    return np.asarray(np.arctanh(root[below] / left[below]))


def root_at(coordinates: Array, q: int) -> Array:
    """Return the Cholesky factor of Φ."""
    partial, left = _partial_and_left(coordinates, q)
    return np.asarray((partial + np.eye(q)) * left)


def root_slopes(coordinates: Array, q: int) -> Array:
    """Return, for each coordinate, the derivative of the one row of the root that it moves."""
    partial, left = _partial_and_left(coordinates, q)
    j, k = np.tril_indices(q, -1)
    r = partial[..., j, k, None]
    own = (np.arange(q) == k[:, None]) * (1 - r**2) * left[..., j, :]
    later = (np.arange(q) > k[:, None]) * -r * root_at(coordinates, q)[..., j, :]
    return np.asarray(own + later)


def likelihood_gradient_at(coordinates: Array, loadings: Array, by_uncorrelated: Array) -> Array:
    """Return a gradient in the coordinates, given the gradient in Λ·chol(Φ)."""
    q = loadings.shape[-1]
    by_rows = (loadings.mT @ by_uncorrelated)[..., np.tril_indices(q, -1)[0], :]
    return np.asarray(np.sum(by_rows * root_slopes(coordinates, q), axis=-1))


def prior_gradient_at(coordinates: Array, q: int) -> Array:
    """Return the gradient of the default prior, LKJ(2), in the coordinates."""
    shapes = _LKJ_SHAPE + (q - 2 - np.tril_indices(q, -1)[1]) / 2
    return np.asarray(-2 * shapes * np.tanh(coordinates))


def _partial_and_left(coordinates: Array, q: int) -> tuple[Array, Array]:
    """Return r, and the length that each row of the root has left before each of its cells."""
    angles = np.zeros((*coordinates.shape[:-1], q, q))
    angles[..., *np.tril_indices(q, -1)] = coordinates
    shrinking = 1 / np.cosh(angles)
    return np.tanh(angles), np.cumprod(shrinking, axis=-1) / shrinking
