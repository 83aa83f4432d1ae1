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
from loadstone.models.grouped_t import grouped_t
from loadstone.models.tensors import Dims, Hold, Tensor, scattered_into

DESCRIPTION = "LKJ(2)"

_SHAPE = 2


def declare_correlation(dims: Dims, hold: Hold) -> Tensor:
    """Add Φ to the current model, as its pairs, and return its Cholesky factor."""
    model = pm.modelcontext(None)
    factors = model.coords[dims.factor]
    q = len(factors)
    below = np.tri(q, k=-1, dtype=bool)
    freedom = q + 2.0 * _SHAPE - 1 - np.arange(q)
    prior = grouped_t(np.nonzero(below)[0], freedom, hold, "correlation")
    coordinates = model.register_rv(prior, CORRELATION_COORDINATES)
    rows = scattered_into(below, coordinates, hold, "correlation") + hold(np.eye(q), "identity")
    root = rows / pt.sqrt(pt.sum(rows**2, axis=1, keepdims=True))

    model.add_coord(dims.factor_pair, pair_labels(factors))
    pairs = (root @ root.T).ravel()[hold(np.flatnonzero(below.T), "correlation_pairs")]
    pm.Deterministic(FACTOR_CORRELATION, pairs, dims=dims.factor_pair)
    return root


def coordinates_at(correlation: Array) -> Array:
    """Return the coordinates of a correlation matrix."""
    root = np.linalg.cholesky(correlation)
    return np.asarray((root / np.diag(root)[:, None])[np.tril_indices(len(root), -1)])


def factors_of_coordinates(q: int) -> Array:
    """Mark the two factors of each coordinate. It changes sign with either."""
    first, second = np.tril_indices(q, -1)
    return np.eye(q)[first] + np.eye(q)[second]


def as_matrix(pairs: Tensor, q: int) -> Tensor:
    """Return Φ, given its entries above the diagonal."""
    upper = scattered_into(np.tri(q, k=-1, dtype=bool).T, pairs, pt.constant, "pairs")
    return upper + upper.T + np.eye(q, dtype=pairs.dtype)


def log_prior(correlations: Array) -> Array:
    """Return the log-density of each of some Φ, but for a constant."""
    return np.asarray((_SHAPE - 1) * np.linalg.slogdet(correlations)[1])
