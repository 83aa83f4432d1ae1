"""How often the verdict on a structural fit is a false alarm, and what it costs."""

import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import loadstone
from benchmarks import faults, tables
from benchmarks.processes import comparison
from benchmarks.verdicts import outcomes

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

# Each has its table's rows and share of missing cells, and the arguments of its fit.
KINDS = {
    "200 rows, two groups": (200, 0, _GROUPS),
    "60 rows, a chain of three covariances": (60, 0, {"structure": _TWO + "b ~~ e + d; c ~~ e"}),
    "200 rows, two groups, 10% missing, ML": (200, 0.1, _GROUPS | {"method": "ml"}),
}


def false_alarms(runs=15):
    """Yield the outcomes of `fit.validate()`, each on a new table."""
    overall = Counter()
    for number, (kind, (n, missing, arguments)) in enumerate(KINDS.items()):
        statuses = Counter()
        failed_parts = []
        for rng in np.random.default_rng([5, number]).spawn(runs):
            with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
                verdict = loadstone.fit(_rows(rng, n, missing), seed=rng, **arguments).validate()
            statuses[verdict.status] += 1
            failed_parts += [name for name, part in verdict.parts.items() if part.status == "fail"]
        overall += statuses
        yield outcomes(kind, statuses, failed_parts)
    yield outcomes("Together", overall, [])


def cost():
    """Yield the CPU time of `fit.validate()`, beside that of a fit whose code is compiled."""
    for name, with_gaps in (("Two schools", False), ("The same, with missing cells", True)):
        rows = tables.pupils(with_gaps)
        loadstone.fit(rows, seed=0, **faults.PATHS)
        started = time.process_time()
        fit = loadstone.fit(rows, seed=1, **faults.PATHS)
        fitted = time.process_time()
        fit.validate()
        yield comparison(name, time.process_time() - fitted, "the fit", fitted - started)
