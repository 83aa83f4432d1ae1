"""The fit indices of a maximum of the likelihood, or of a minimum of least squares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.analytic.estimation.sandwich import Sandwich, independent_trace, unrestricted_trace
from loadstone.analytic.estimation.unrestricted import Unrestricted
from loadstone.analytic.measures import indices
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.patterns import Mask
from loadstone.analytic.weighted.adjusted import Adjusted
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.tables.observed import NO_COVARIANCE, Observed

_NO_DF = "The model has no degrees of freedom left to test it with."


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

    @property
    def df(self) -> int:
        """How many more moments than parameters there are."""
        n_own = int(np.sum(~self.is_covariate)) * (1 if self.means is None else 2)
        return len(self.covariances) * (_n_pairs(self.is_covariate) + n_own) - self.n_parameters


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

    n_pairs = len(full) * _n_pairs(is_covariate)
    df = maximum.df
    saturated, gain = _saturated_and_gain(observed, is_covariate)
    values |= indices.chi_square_indices(
        2 * (saturated - fitted), df, 2 * gain, n_pairs, n / len(full)
    )
    srmr = [
        indices.srmr(each.covariance, covariances[g], each.mean - means[g] if means else None)
        for g, each in enumerate(full)
    ]
    values["srmr"] = float(np.average(srmr, weights=counts))

    reasons = [] if df > 0 else [_NO_DF]
    if len(full) == 1 and not is_covariate.any():
        values |= indices.adequacy(full[0].covariance, gain, n)
    else:
        reasons.append("KMO and Bartlett's test are for one group, without covariates.")
    return _series(values, " ".join(reasons))


def with_scaled_test(
    found: pd.Series, sandwich: Sandwich | None, maximum: Maximum, observed: Sequence[Observed]
) -> pd.Series:
    """Add the test and the indices of lavaan's MLR to those of the likelihood."""
    if "chi_square" not in found:
        return found
    if sandwich is None:
        return _series(dict(found), "The scaled test needs an estimate that is at a maximum.")
    given = maximum.is_covariate
    try:
        full = sum(_trace_given_covariates(each, given) for each in observed)
    except InputError as error:
        return _series(dict(found), str(error))
    apart = sum(independent_trace(_rows(each)[:, ~given]) for each in observed)
    n_pairs = len(observed) * _n_pairs(given)
    # A parameter that is held at its bound is not in the model's trace, so it counts as fixed.
    n_fixed = n_pairs + 2 * len(observed) * np.sum(~given) - np.sum(~sandwich.axes.is_level)
    factor = (full - sandwich.trace) / n_fixed
    if factor <= 0:
        why = "The scaled test's factor is not positive, as can happen with few rows."
        return _series(dict(found), why)
    null = 2 * _saturated_and_gain(observed, given)[1] * n_pairs / (full - apart)
    n = np.mean([each.table.statistics.n_rows for each in observed])
    scaled = _scaled(found["chi_square"] / factor, int(found["df"]), null, n_pairs, float(n))
    values = dict(found) | scaled | {"scaling_factor": factor}
    return _series(values, found.attrs.get("unavailable", ""))


def least_squares_indices(adjusted: Adjusted, n_parameters: int, df: int) -> pd.Series:
    """Return the indices of lavaan's WLSMV. The plain chi-square has no p-value of its own."""
    values = {"n_parameters": n_parameters, "srmr": adjusted.srmr}
    if df <= 0:
        return _series(values, _NO_DF)
    try:
        test, null = adjusted.test(df), adjusted.baseline()
    except InputError as error:
        return _series(values, str(error))
    n = adjusted.objective.n_rows - 1
    plain = indices.chi_square_indices(test.statistic, df, null.statistic, null.df, n)
    values |= {name: plain[name] for name in ("chi_square", "df", "rmsea", "tli", "cfi")}
    values |= _scaled(test.scaled, df, null.scaled, null.df, n)
    return _series(values | {"scaling_factor": test.scaling_factor}, "")


def _scaled(statistic: float, df: int, null: float, null_df: int, n: float) -> dict[str, float]:
    found = indices.chi_square_indices(statistic, df, null, null_df, n)
    return {f"scaled_{name}": value for name, value in found.items() if name != "df"}


def _n_pairs(is_covariate: Mask) -> int:
    """Count the pairs of columns whose covariance a model must explain, in one group."""
    return math.comb(len(is_covariate), 2) - math.comb(is_covariate.sum(), 2)


def _saturated_and_gain(observed: Sequence[Observed], is_covariate: Mask) -> tuple[float, float]:
    """Return the log-likelihood of a full covariance, and how far it is above independence."""
    saturated = sum(
        _given_covariates(each.saturated, each.table.statistics.n_rows, is_covariate)
        for each in observed
        if each.saturated
    )
    return saturated, saturated - sum(_independent(each, is_covariate) for each in observed)


def _trace_given_covariates(observed: Observed, given: Mask) -> float:
    assert observed.saturated
    mean, covariance, _ = observed.saturated
    x = _rows(observed)
    if np.isnan(x).any():
        limits.check_unrestricted(len(mean))
    of_covariates = unrestricted_trace(x[:, given], mean[given], covariance[np.ix_(given, given)])
    return unrestricted_trace(x, mean, covariance) - of_covariates


def _rows(observed: Observed) -> Array:
    return observed.table.rows("The scaled test").dropna(how="all").to_numpy()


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
