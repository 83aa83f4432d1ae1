"""The fit indices of a maximum of the likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.estimation.unrestricted import Unrestricted
from loadstone.analytic.measures import indices
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array
from loadstone.inference.observed import NO_COVARIANCE, Observed


class Maximum(NamedTuple):
    """A model at its best fit."""

    log_likelihood: float
    """Given any covariates."""
    n_parameters: int
    """Intercepts count only if the model has `means`."""
    covariances: Sequence[Array]
    means: Sequence[Array] | None
    """Each group's, if the model says something of them."""
    is_covariate: Mask


def likelihood_indices(maximum: Maximum, observed: Sequence[Observed]) -> pd.Series:
    """Return the indices as lavaan defines them; attrs["unavailable"] says why any are absent."""
    fitted, n_parameters, covariances, means, is_covariate = maximum
    counts = [each.table.statistics.n_rows for each in observed]
    n = sum(counts)
    values = {
        "log_likelihood": fitted,
        "n_parameters": n_parameters,
        "aic": 2 * n_parameters - 2 * fitted,
        "bic": indices.bic(fitted, n, n_parameters),
    }
    full = [each.saturated for each in observed if each.saturated]
    if len(full) < len(observed):
        return _series(values, f"They need a full covariance matrix, {NO_COVARIANCE}.")

    p, k = len(is_covariate), int(is_covariate.sum())
    n_pairs = len(full) * (p * (p - 1) - k * (k - 1)) // 2
    df = n_pairs + len(full) * (p - k) * (1 if means is None else 2) - n_parameters
    saturated = sum(map(_given_covariates, full, counts, [is_covariate] * len(full)))
    gain = saturated - sum(_independent(each, is_covariate) for each in observed)
    values |= indices.chi_square_indices(
        2 * (saturated - fitted), df, 2 * gain, n_pairs, n / len(full)
    )
    srmr = [
        indices.srmr(each.covariance, covariances[g], each.mean - means[g] if means else None)
        for g, each in enumerate(full)
    ]
    values["srmr"] = float(np.average(srmr, weights=counts))

    reasons = [] if df > 0 else ["The model has no degrees of freedom left to test it with."]
    if len(full) == 1 and k == 0:
        values |= indices.adequacy(full[0].covariance, gain, n)
    else:
        reasons.append("KMO and Bartlett's test are for one group, without covariates.")
    return _series(values, " ".join(reasons))


def _given_covariates(full: Unrestricted, n: int, is_covariate: Mask) -> float:
    among = full.covariance[np.ix_(is_covariate, is_covariate)]
    return full.log_likelihood - indices.saturated_log_likelihood(among, n)


def _independent(observed: Observed, is_covariate: Mask) -> float:
    """Return the log-likelihood of columns that depend neither on each other nor on covariates."""
    statistics = observed.table.statistics
    by_column = statistics.counts * (LOG_2PI + 1 + np.log(statistics.variance))
    return -float(by_column[~is_covariate].sum()) / 2


def _series(values: dict[str, float], why_no_more: str) -> pd.Series:
    found = pd.Series(values, dtype=float)
    if why_no_more:
        found.attrs["unavailable"] = why_no_more
    return found
