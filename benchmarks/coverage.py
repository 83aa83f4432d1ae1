"""How often the 90% intervals of maximum likelihood hold the true standardised loadings."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import loadstone
from loadstone import analytic

_LOADINGS = np.kron(np.diag([0.8, 0.7, 0.6]), np.array([[1], [0.9], [0.8], [0.7]]))
_LOADINGS[[3, 7], [1, 2]] = 0.3
_CORRELATION = np.array([[1, 0.3, 0.2], [0.3, 1, 0.3], [0.2, 0.3, 1]])
_COMMON = _LOADINGS @ _CORRELATION @ _LOADINGS.T
_TRUTH = analytic.Parameters(_LOADINGS, 1 - np.diag(_COMMON), factor_correlation=_CORRELATION)
_STRUCTURE = {f"F{j + 1}": np.flatnonzero(_LOADINGS[:, j]).tolist() for j in range(3)}


def _fit(data, rotation, **arguments):
    model = (
        {"structure": _STRUCTURE} if rotation is None else {"n_factors": 3, "rotation": rotation}
    )
    return loadstone.fit(data, method="ml", seed=0, **model, **arguments)


def coverage_of(rotation, n_rows, missing, runs):
    """Return the share of free loadings covered in each run. No rotation means the structure."""
    covariance = analytic.marginal(_TRUTH).covariance
    truth = _fit(covariance, rotation, n_rows=10**6).standardized_loadings.to_numpy()
    shares = []
    for rng in np.random.default_rng(0).spawn(runs):
        x = analytic.simulate(_TRUTH, n_rows, seed=rng).x
        x[rng.random(x.shape) < missing] = np.nan
        fit = _fit(x, rotation)
        agreement = fit.standardized_loadings.to_numpy().T @ truth
        own, true = linear_sum_assignment(np.abs(agreement), maximize=True)
        wanted = (truth[:, true] * np.sign(agreement[own, true])).ravel()
        table = fit.summary("standardized_loadings")
        shares.append(((table["lower"] < wanted) & (wanted < table["upper"]))[wanted != 0].mean())
    return np.array(shares)


def coverage(runs=200):
    """Yield the coverage for each rotation, with its standard error."""
    cases = [(each, 500, 0) for each in ("varimax", "promax", "oblimin", "geomin", None)]
    for rotation, n_rows, missing in [*cases, ("oblimin", 150, 0), ("oblimin", 500, 0.1)]:
        shares = coverage_of(rotation, n_rows, missing, runs)
        yield {
            "Model": rotation or "confirmatory",
            "Rows": n_rows,
            "Missing": f"{missing:.0%}",
            "Runs": runs,
            "Covered": f"{shares.mean():.1%} ± {shares.std(ddof=1) / np.sqrt(runs):.1%}",
        }
