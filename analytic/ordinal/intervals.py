"""The probability that a standard normal variable lies in an interval, far tails included."""

import numpy as np
from scipy import special

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.core.arrays import Array

FAR = 1e8
"""Stands for an infinite bound, which times a density of zero would be NaN."""

_UNDERFLOW = -30


def log_probability(lower: Array, upper: Array) -> Array:
    """Return log(N_cdf(upper) − N_cdf(lower))."""
    # By symmetry the interval can be put on the side where both tails are small, and keep digits.
    a = np.minimum(lower, -upper)
    b = np.minimum(upper, -lower)
    with np.errstate(divide="ignore"):
        result: Array = np.log(special.ndtr(b) - special.ndtr(a))
        if (far := b < _UNDERFLOW).any():
            tail = special.log_ndtr(b[far])
            result[far] = tail + np.log(-np.expm1(special.log_ndtr(a[far]) - tail))
    return result


def edges(lower: Array, upper: Array, log_probability: Array) -> tuple[Array, Array]:
    """Return the normal density at each bound, over the interval's probability P.

    The slopes of log P are minus the first in the lower bound, and the second in the upper.
    """
    log_scale = log_probability + LOG_2PI / 2
    return np.exp(lower**2 / -2 - log_scale), np.exp(upper**2 / -2 - log_scale)
