"""Simulated tables whose factors and noise are known. Nothing here uses loadstone's arithmetic."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import loadstone


class Truth(NamedTuple):
    z: np.ndarray
    common: np.ndarray
    """The rows without their noise."""
    x: pd.DataFrame


def simulated(loadings, noise_sd, n, correlation=None, intercept=0.0, seed=0):
    rng = np.random.default_rng(seed)
    p, q = np.shape(loadings)
    correlation = np.eye(q) if correlation is None else correlation
    z = rng.multivariate_normal(np.zeros(q), correlation, n)
    common = intercept + z @ np.transpose(loadings)
    x = common + np.asarray(noise_sd) * rng.standard_normal((n, p))
    return Truth(z, common, pd.DataFrame(x, columns=[f"x{i}" for i in range(p)]))


def equicorrelated(q, r):
    return r + (1 - r) * np.eye(q)


def structure_of(loadings):
    """List each factor's columns: those whose loading is not zero."""
    columns = [[f"x{i}" for i in np.flatnonzero(each)] for each in np.transpose(loadings)]
    return dict(zip("abcdefghijklmnopqrstuvwxyz", columns, strict=False))


def fit_ml(x, n_factors=None, **arguments):
    return loadstone.fit(x, n_factors, method="ml", seed=1, **arguments)


# Cross-loadings, factors that correlate strongly and negatively, a reversed column (x4), and units
# from a hundredth to a thousand.
UNITS = np.array([1, 10, 0.01, 1, 1000, 3, 1, 0.2, 1, 5])
HARD = UNITS[:, None] * np.array(
    [
        [0.8, 0, 0],
        [0.7, 0, 0],
        [0.9, 0, 0],
        [0, 0.8, 0],
        [0, -0.7, 0],
        [0.5, 1.1, 0],
        [0, 0, 0.8],
        [0, 0, 0.7],
        [0, 0, 0.6],
        [0, -0.4, 0.7],
    ]
)
HARD_CORRELATION = np.array([[1, -0.6, 0.7], [-0.6, 1, -0.3], [0.7, -0.3, 1]])
HARD_STRUCTURE = {
    "a": ["x0", "x1", "x2", "x5"],
    "b": ["x3", "x4", "x5", "x9"],
    "c": ["x6", "x7", "x8", "x9"],
}


def hard_table(n, missing=0.0, seed=0):
    x = simulated(HARD, 0.55 * UNITS, n, HARD_CORRELATION, 7 * UNITS, seed).x
    return with_holes(x, missing, seed)


def with_holes(x, share, seed=0):
    return x.mask(np.random.default_rng([seed, 1]).random(x.shape) < share)


def drawn_from(fit, n):
    """Simulate rows for which the fit's loadings, Φ, noise and intercept are the truth."""
    theta = fit.parameters
    noise_sd = np.sqrt(theta.noise_variance)
    return simulated(theta.loadings, noise_sd, n, fit.factor_correlation, theta.intercept, seed=1)


def covariance_of(fit):
    loadings = fit.loadings.to_numpy()
    common = loadings @ fit.factor_correlation.to_numpy() @ loadings.T
    return common + np.diag(fit.parameters.noise_variance)
