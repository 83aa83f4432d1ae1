"""The probability that a standard normal variable lies in an interval, far tails included."""

from typing import NamedTuple

import numpy as np
from scipy import special

from loadstone.analytic.gaussian import LOG_2PI
from loadstone.core.arrays import Array

FAR = 1e8
"""Stands for an infinite bound, which times a density of zero would be NaN."""

_UNDERFLOW = -30


class Interval(NamedTuple):
    """For bounds a < b: log P, with P = N_cdf(b) − N_cdf(a), and the densities at both over P."""

    log_probability: Array
    at_lower: Array
    at_upper: Array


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


def interval(lower: Array, upper: Array) -> Interval:
    """Return log P with its slopes: −at_lower in the lower bound, and at_upper in the upper."""
    log_p = log_probability(lower, upper)
    log_scale = log_p + LOG_2PI / 2
    return Interval(log_p, np.exp(-(lower**2) / 2 - log_scale), np.exp(-(upper**2) / 2 - log_scale))
