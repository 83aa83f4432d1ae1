"""How well sums of columns, and scores, measure the factors.

A factor's scale is a sum of columns. Its `keys` are 1 for a column that is added, −1 for one that
is reversed first, and 0 for all others.
"""

import numpy as np

from loadstone.analytic.draws import ModelDraws
from loadstone.core.arrays import Array

_DRAWS = 1000
_MOST_CELLS = 50_000_000


def omega(draws: ModelDraws, keys: Array) -> Array:
    """Return the share of a scale's variance that is not noise: wᵀΛΦΛᵀw over wᵀΣw.

    It is the squared correlation of the sum with its expectation given all the factors.
    """
    common, total = draws.variance_of_sum(keys)
    return common / total


def factor_share(draws: ModelDraws, keys: Array, factor: int) -> Array:
    """Return the share of a scale's variance that one factor accounts for: (wᵀΛΦ)ₖ² over wᵀΣw.

    It is the squared correlation of the sum with its expectation given that factor alone.
    """
    return draws.variance_from_factor(keys, factor) / draws.variance_of_sum(keys)[1]


def determinacy(draws: ModelDraws) -> Array:
    """Return the correlation of each factor with its scores, √(1 − Vₖₖ), under each draw."""
    return np.sqrt((1 - draws.score_variances()).clip(0))


def alpha(covariance: Array) -> Array:
    """Return Cronbach's alpha, given the covariance of a scale's keyed columns, or a stack."""
    k = covariance.shape[-1]
    variances = np.trace(covariance, axis1=-2, axis2=-1)
    return np.asarray(k / (k - 1) * (1 - variances / covariance.sum(axis=(-2, -1))))


def alpha_draws(covariance: Array, n: int, rng: np.random.Generator) -> Array | None:
    """Draw alpha from its posterior, if n rows give it one.

    Alpha assumes no factor model, so the covariance is unrestricted: under Jeffreys's prior and
    Gaussian rows, it is inverse-Wishart.
    """
    from scipy import stats  # It is slow to import.

    k = len(covariance)
    eigenvalues = np.linalg.eigvalsh(covariance)
    if n <= k + 1 or eigenvalues[0] < 1e-10 * eigenvalues[-1] or _DRAWS * k**2 > _MOST_CELLS:
        return None
    covariances = stats.invwishart.rvs(n - 1, n * covariance, size=_DRAWS, random_state=rng)
    return alpha(np.asarray(covariances))
