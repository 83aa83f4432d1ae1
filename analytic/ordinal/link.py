"""The link of an ordinal model: the distribution of the noise that is added before x is cut."""

from typing import Protocol

import numpy as np
from scipy import special

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.core.arrays import Array

_UNDERFLOW = -30


class Link(Protocol):
    """The distribution of the noise ε, scaled to mean 0 and variance 1. It must be log-concave."""

    @property
    def name(self) -> str:
        """The link's name in a sentence."""

    def cdf(self, bound: Array) -> Array:
        """Return P(ε ≤ bound)."""

    def log_probability(self, lower: Array, upper: Array) -> Array:
        """Return log P, for P = P(lower < ε ≤ upper), with all its digits even in the far tails."""

    def edges(self, lower: Array, upper: Array, log_probability: Array) -> tuple[Array, Array]:
        """Return the density of ε at each bound, over P.

        The slopes of log P are minus the first in the lower bound, and the second in the upper.
        """

    def curvature(self, lower: Array, upper: Array, at_lower: Array, at_upper: Array) -> Array:
        """Return minus the second derivative of log P as both bounds move, given their `edges`."""

    def from_normal(self, noise: Array) -> Array:
        """Turn draws of a standard normal into draws of ε."""

    def share_below(self, thresholds: Array, communality: Array) -> Array:
        """Return the share of rows below thresholds of a response whose variance is 1.

        The factors give the response a normal part of variance `communality`, and ε the rest.
        """


class ProbitLink:
    """ε is standard normal."""

    name = "probit"

    def cdf(self, bound: Array) -> Array:
        return special.ndtr(bound)

    def log_probability(self, lower: Array, upper: Array) -> Array:
        # By symmetry the interval can be put on the side where both tails are small.
        a = np.minimum(lower, -upper)
        b = np.minimum(upper, -lower)
        with np.errstate(divide="ignore"):
            result: Array = np.log(special.ndtr(b) - special.ndtr(a))
            if (far := b < _UNDERFLOW).any():
                tail = special.log_ndtr(b[far])
                result[far] = tail + np.log(-np.expm1(special.log_ndtr(a[far]) - tail))
        return result

    def edges(self, lower: Array, upper: Array, log_probability: Array) -> tuple[Array, Array]:
        log_scale = log_probability + LOG_2PI / 2
        return np.exp(lower**2 / -2 - log_scale), np.exp(upper**2 / -2 - log_scale)

    def curvature(self, lower: Array, upper: Array, at_lower: Array, at_upper: Array) -> Array:
        return ((at_lower - at_upper) ** 2 - lower * at_lower + upper * at_upper).clip(0, 1)

    def from_normal(self, noise: Array) -> Array:
        return noise

    def share_below(self, thresholds: Array, communality: Array) -> Array:
        return special.ndtr(thresholds)  # The whole response is normal.


PROBIT = ProbitLink()
