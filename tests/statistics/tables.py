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
