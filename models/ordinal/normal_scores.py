"""A Gaussian stand-in for ordinal columns. It guides the sampler, and is no part of the model.

A cell's normal score is the mean of its standardised response, given its category. Divided by
their variance ρ², the scores are about that response plus independent noise of variance 1/ρ² − 1.
So Gaussian factor analysis of them comes near the ordinal model's standardised loadings.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from loadstone.core.arrays import Array
from loadstone.core.categories import MISSING, Categories

_MOST_COMMUNALITY = 0.9


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A table in which each ordinal cell has become a number. Continuous columns are unchanged."""

    categories: Categories
    values: Array
    extra_variance: Array
    """That of the noise which the categories add to each column; zero for a continuous one."""
    thresholds: Array
    """Those that give each column its observed shares, with half a row added to each category."""

    @classmethod
    def of(cls, x: Array, categories: Categories) -> Self:
        """Score each column from its own shares."""
        values = x.copy()
        extra_variance = np.zeros(x.shape[1])
        thresholds = []
        for j, codes in enumerate(categories.codes(x).T):
            if not (scale := categories.scales[j]):
                continue
            counts = np.bincount(codes[codes != MISSING], minlength=len(scale)) + 0.5
            shares = counts / counts.sum()
            thresholds.append(special.ndtri(np.cumsum(shares[:-1])))
            densities = np.exp(-(thresholds[-1] ** 2) / 2) / np.sqrt(2 * np.pi)
            scores = -np.diff(densities, prepend=0, append=0) / shares
            variance = shares @ scores**2
            values[:, j] = np.where(codes == MISSING, np.nan, scores[codes] / variance)
            extra_variance[j] = 1 / variance - 1
        return cls(categories, values, extra_variance, np.concatenate(thresholds))

    def to_probit(self, loadings: Array) -> Array:
        """Return what takes each column's loadings on uncorrelated factors to the probit scale."""
        common = np.sum(loadings**2, axis=1).clip(1e-12)
        capped = common.clip(max=_MOST_COMMUNALITY)
        return np.where(self.categories.is_ordinal, np.sqrt(capped / common / (1 - capped)), 1)
