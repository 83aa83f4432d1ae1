"""The marginal log-likelihood of a complete table, as a graph that waits for no compiler.

These are the identities of `marginal` for one pattern, in which each product is one call of BLAS.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.tensors import Tensor, Tensors, shared

_MOST_CELLS = 10_000  # Beyond them a kernel repays its compiling, and holds no copies of the rows.


def suits(stand_ins: StandIns) -> bool:
    """Tell whether the stand-ins lack no cell, and are few."""
    return bool(stand_ins.masks.all()) and stand_ins.rows.size <= _MOST_CELLS


def log_likelihood(parameters: Tensors, stand_ins: StandIns) -> Tensor:
    """Return the total log-likelihood. Like a kernel, it serves for first derivatives only.

    μ is treated as the loadings of one more factor, whose value is a stand-in's weight.
    """
    loadings, noise, intercept = parameters
    rows, weights, _, _, counts = map(shared, stand_ins, StandIns._fields)
    weights = weights[:, None]
    intercept = intercept[None, :]
    scaled = loadings / noise[:, None]
    m = pt.eye(loadings.shape[1]) + loadings.T @ scaled
    z = (rows @ scaled - weights * (intercept @ scaled)) @ pt.linalg.inv(m)
    z = disconnected_grad(z)  # It minimises the squares, so its changes add nothing to a gradient.
    explained = pt.concatenate([z, weights], axis=1) @ pt.concatenate([loadings.T, intercept])
    squares = pt.sum((rows - explained) ** 2, axis=0)
    constant = pt.sum(pt.log(2 * np.pi * noise)) + pt.linalg.slogdet(m)[1]
    return -(counts.sum() * constant + pt.sum(squares / noise) + pt.sum(z**2)) / 2
