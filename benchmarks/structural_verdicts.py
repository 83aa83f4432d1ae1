"""How often the verdict on a structural fit is a false alarm."""

import numpy as np
import pandas as pd

import loadstone
from benchmarks.verdicts import outcomes_by_kind

_TWO = "F =~ a + b + c; G =~ d + e + f;"


def _rows(rng, n, missing=0.0):
    """Return two factors' columns in two schools, with a covariate and a residual covariance."""
    age = rng.standard_normal(n)
    school = np.arange(n) % 2
    first = 0.4 * age + 0.5 * school + rng.standard_normal(n)
    second = 0.5 * first + rng.standard_normal(n)
    x = np.column_stack([first, second]).repeat(3, axis=1) * rng.uniform(0.8, 1.2, 6)
    x += 0.7 * rng.standard_normal((n, 6)) + 0.4 * np.outer(rng.standard_normal(n), [0, 1, 0] * 2)
    x[rng.random(x.shape) < missing] = np.nan
    return pd.DataFrame(x, columns=list("abcdef")).assign(age=10 * age, school=school)


_PATHS = {"structure": _TWO + "F ~ age; G ~ F; b ~~ e"}
_GROUPS = _PATHS | {"group": "school", "equal": ["loadings", "intercepts"]}
_CHAIN = {"structure": _TWO + "b ~~ e + d; c ~~ e"}
_BY_ML = _GROUPS | {"method": "ml"}

# Each returns a new table, and the arguments of its fit.
KINDS = {
    "200 rows, two groups": lambda rng: (_rows(rng, 200), _GROUPS),
    "60 rows, a chain of three covariances": lambda rng: (_rows(rng, 60), _CHAIN),
    "200 rows, two groups, 10% missing, ML": lambda rng: (_rows(rng, 200, 0.1), _BY_ML),
}


def false_alarms(runs=15):
    """Yield the outcomes of `fit.validate()`, each on a new table."""

    def fit(made, rng):
        rows, arguments = made
        return loadstone.fit(rows, seed=rng, **arguments)

    yield from outcomes_by_kind(KINDS, fit, runs, stream=5)
