"""The correlations Φ of the factors, as unknowns with an LKJ prior.

Row j of Φ's Cholesky factor is (a, 1) scaled to unit length, for j unbounded coordinates a. Under
LKJ(η) the rows are independent, each with density proportional to (1 + ‖a‖²)^(−(q + 2η − 1)/2).
Unlike `pm.LKJCorr`, this gives one graph for every number of factors.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.names import CORRELATION_COORDINATES, FACTOR_CORRELATION, pair_labels
from loadstone.models.evaluation import length_of
from loadstone.models.priors.multivariate_t import grouped_t
from loadstone.models.tensors import Dims, Tensor, scattered_into

DESCRIPTION = "LKJ(2)"

_SHAPE = 2


def declare_correlation(dims: Dims) -> Tensor:
    """Add Φ to the current model, as its pairs, and return its Cholesky factor."""
    model = pm.modelcontext(None)
    q = length_of(model, dims.factor)
    freedom = q + 2.0 * _SHAPE - 1 - np.arange(q)
    prior = grouped_t(np.tril_indices(q, -1)[0], freedom)
    root = root_of(model.register_rv(prior, CORRELATION_COORDINATES), q)
    model.add_coord(dims.factor_pair, pair_labels(model.coords[dims.factor] or range(q)))
    pairs = (root @ root.T).ravel()[np.flatnonzero(np.tri(q, k=-1).T)]
    pm.Deterministic(FACTOR_CORRELATION, pairs, dims=dims.factor_pair)
    return root


def root_of(coordinates: Tensor, q: int) -> Tensor:
    """Return Φ's Cholesky factor, given its coordinates."""
    rows = scattered_into(np.tri(q, k=-1, dtype=bool), coordinates) + np.eye(q)
    return rows / pt.sqrt(pt.sum(rows**2, axis=1, keepdims=True))


def coordinates_at(correlation: Array) -> Array:
    """Return the coordinates of a correlation matrix."""
    root = np.linalg.cholesky(correlation)
    return np.asarray((root / np.diag(root)[:, None])[np.tril_indices(len(root), -1)])


def log_prior(correlations: Array) -> Array:
    """Return the log-density of each of some Φ, but for a constant."""
    return np.asarray((_SHAPE - 1) * np.linalg.slogdet(correlations)[1])
