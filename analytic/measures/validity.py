"""Whether a scale's columns measure their factor, and whether two scales measure different ones.

A scale's `keys` are not zero for its columns, as in `reliability`.
"""

import numpy as np

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array


def average_variance_extracted(draws: ModelDraws, keys: Array, factor: int) -> Array:
    """Return the mean squared correlation of a factor with its scale's responses, under each draw.

    Where they load on no other factor, it is the mean of their squared standardised loadings: the
    measure of Fornell and Larcker, for columns of unit variance.
    """
    return np.asarray(np.mean(draws.correlations_with_factors()[:, keys != 0, factor] ** 2, axis=1))


def htmt(correlation: Array, keys: Array, geometric: bool = False) -> Array:
    """Return the heterotrait-monotrait ratio of each pair of scales, for one matrix or a stack.

    It is the mean size of the correlations between two scales' columns, over the geometric mean of
    those within each. It estimates the size of their factors' correlation if each scale's loadings
    are equal; with `geometric` means throughout (HTMT2), even if they are not. `keys` has a column
    for each scale. A correlation that is NaN is passed over, and a scale of one column gets NaN.
    """
    members = (keys != 0).astype(float)
    is_counted = np.isfinite(correlation) & ~np.eye(len(keys), dtype=bool)
    sizes = np.abs(correlation).clip(1e-300)
    terms = np.where(is_counted, np.log(sizes) if geometric else sizes, 0)
    with np.errstate(invalid="ignore"):
        means = (members.T @ terms @ members) / (members.T @ is_counted @ members)
    return correlation_of(np.exp(means) if geometric else means)
