"""Classical measures of how well a factor model fits, and of whether a table suits one."""

import numpy as np
from scipy import optimize, special

from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core.arrays import Array


def bic(log_likelihood: float, n: int, n_parameters: int) -> float:
    """Return the Bayesian information criterion; lower is better."""
    return float(-2 * log_likelihood + n_parameters * np.log(n))


def saturated_log_likelihood(covariance: Array, n: int) -> float:
    """Return the log-likelihood of n complete rows at their own mean and covariance."""
    return float(-n * (len(covariance) * (LOG_2PI + 1) + np.linalg.slogdet(covariance)[1]) / 2)


def chi_square_indices(
    statistic: float, df: int, null: float, null_df: int, n: float
) -> dict[str, float]:
    """Return the test, RMSEA, TLI and CFI, from the chi-squares of a model and of independence.

    n is the mean number of rows in a group. A model with no degrees of freedom gets no test.
    """
    if df <= 0:
        return {}
    statistic = max(statistic, 0)
    excess = max(statistic - df, 0)
    return {
        "chi_square": statistic,
        "df": df,
        "p_value": special.chdtrc(df, statistic),
        "rmsea": np.sqrt(excess / (df * n)),
        "rmsea_lower": np.sqrt(_noncentrality(statistic, df, 0.95) / (df * n)),
        "rmsea_upper": np.sqrt(_noncentrality(statistic, df, 0.05) / (df * n)),
        "tli": (null / null_df - statistic / df) / (null / null_df - 1),
        "cfi": 1 - excess / max(null - null_df, excess) if excess else 1.0,
    }


def corrected_test(statistic: float, df: float, n: int, p: int, q: int) -> dict[str, float]:
    """Return the chi-square test with Bartlett's correction, which is for exploratory models."""
    corrected = statistic * (n - 1 - (2 * p + 5) / 6 - 2 * q / 3) / n
    p_value = float(special.chdtrc(df, corrected))
    return {"corrected_chi_square": corrected, "corrected_p_value": p_value}


def srmr(observed: Array, implied: Array, mean_residuals: Array | None = None) -> float:
    """Return the root mean square of the residual covariances and any means, in observed sds."""
    sd = np.sqrt(np.diag(observed))
    residuals = ((observed - implied) / np.outer(sd, sd))[np.tril_indices(len(sd))]
    if mean_residuals is not None:
        residuals = np.append(residuals, mean_residuals / sd)
    return float(np.sqrt(np.mean(residuals**2)))


def kmo_by_column(covariance: Array) -> Array:
    """Return each column's Kaiser-Meyer-Olkin measure of sampling adequacy."""
    plain, partial = _squared_correlations(covariance)
    return np.asarray(plain / (plain + partial).clip(1e-300))


def adequacy(covariance: Array, gain: float, n: int) -> dict[str, float]:
    """Return the Kaiser-Meyer-Olkin measure, and Bartlett's test that no columns correlate.

    `gain` is the log-likelihood of this covariance, less that of independent columns. For complete
    rows it is −n/2 · log det R. With missing cells that formula would count cells never seen.
    """
    p = len(covariance)
    plain, partial = (float(each.sum()) for each in _squared_correlations(covariance))
    statistic = 2 * gain * (n - 1 - (2 * p + 5) / 6) / n
    df = p * (p - 1) // 2
    return {
        "kmo": plain / max(plain + partial, 1e-300),
        "bartlett_chi_square": statistic,
        "bartlett_df": df,
        "bartlett_p_value": float(special.chdtrc(df, statistic)),
    }


def _squared_correlations(covariance: Array) -> tuple[Array, Array]:
    """Add up each column's squared correlations with the others: the plain, and the partial."""
    correlation = correlation_of(covariance)
    partial = correlation_of(np.linalg.inv(correlation))
    others = 1 - np.eye(len(covariance))
    return np.sum(others * correlation**2, axis=0), np.sum(others * partial**2, axis=0)


def _noncentrality(statistic: float, df: int, quantile: float) -> float:
    """Return the noncentrality at which the statistic is that quantile of chi-square."""

    def gap(noncentrality: float) -> float:
        return float(special.chndtr(statistic, df, noncentrality) - quantile)

    beyond = statistic + 10 * np.sqrt(statistic) + 50
    return float(optimize.brentq(gap, 0, beyond)) if gap(0) > 0 else 0.0
