"""A vector whose entries fall into groups, each with a multivariate t distribution.

A group's density is proportional to (1 + ‖v‖²)^(−(n + ν)/2), for its n entries and ν degrees of
freedom. It is the prior of a confirmatory factor's loadings, and of the coordinates of Φ.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy import special

from loadstone.core.arrays import Array
from loadstone.models.tensors import Hold, Tensor


def grouped_t(groups: NDArray[np.intp], freedom: Array, hold: Hold, name: str) -> Tensor:
    """Return the distribution, given each entry's group and each group's degrees of freedom."""
    membership = np.eye(len(freedom))[groups]
    sizes = membership.sum(axis=0)
    powers = (sizes + freedom) / 2
    constants = special.gammaln(powers) - special.gammaln(freedom / 2) - sizes * np.log(np.pi) / 2
    distribution = pm.CustomDist.dist(
        hold(membership, f"{name}_membership"),
        hold(powers, f"{name}_powers"),
        hold(constants.sum(), f"{name}_constant"),
        dist=_draw,
        logp=_logp,
        support_point=lambda variable, *_: pt.zeros_like(variable),
        signature="(n,k),(k),()->(n)",
        class_name="GroupedT",
    )
    distribution.name = name
    return distribution


def _draw(membership: Tensor, powers: Tensor, _constant: Tensor, _size: Tensor) -> Tensor:
    squares = pm.ChiSquared.dist(2 * powers - membership.sum(axis=0))
    return pm.Normal.dist(shape=membership.shape[:1]) / pt.sqrt(membership @ squares)


def _logp(value: Tensor, membership: Tensor, powers: Tensor, constant: Tensor) -> Tensor:
    return constant - pt.sum(powers * pt.log1p(pt.sum(value[:, None] ** 2 * membership, axis=0)))
