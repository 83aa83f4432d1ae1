"""How often the warnings about data appear: on clean tables, on spoilt ones, and at what cost."""

import time
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import tables
from loadstone.tables.intake import as_table
from loadstone.tables.warnings.suspicions import suspicions

_KINDS = {
    "Codes": "lies apart",
    "Totals": "of the other rows",
    "Outlying rows": "far from the others",
    "Unlike columns": "unlike the rest",
    "Unlinked": "No row links",
}
_SHAPES = list(product((50, 200, 1000, 5000), (6, 12, 30)))
_RUNS = 25


def _gaussian(rng, n, p):
    """Return columns of unit variance, each loading 0.4 to 0.8 on one of three factors."""
    loadings = rng.uniform(0.4, 0.8, p)
    factors = rng.standard_normal((n, 3))[:, np.arange(p) % 3]
    return loadings * factors + np.sqrt(1 - loadings**2) * rng.standard_normal((n, p))


def _ratings(rng, n, p, levels=5):
    """Return answers from 1 to `levels`, with some items skewed to either end."""
    cuts = np.linspace(-2, 2, levels + 1)[1:-1]
    return 1.0 + np.digitize(_gaussian(rng, n, p) + rng.uniform(-1, 1, p), cuts)


def _emptied(rng, x, share, code=np.nan):
    return np.where(rng.random(x.shape) < share, code, x)


def _with_row(x, row):
    return np.vstack([x, row])


def _with_sums(x):
    return _with_row(x, x.sum(axis=0))


def _with_means(x):
    return _with_row(x, x.mean(axis=0).round(2))


def _with_slip(x):
    return _with_row(x[1:], 10 * x[0])


def _with_age(rng, x):
    return np.column_stack([x, rng.integers(18, 80, len(x))])


def _in_two_forms(x):
    n, p = x.shape
    same_half = (np.arange(n) < n / 2)[:, None] == (np.arange(p) < p / 2)
    return np.where(same_half, x, np.nan)


_CLEAN = {
    "Gaussian": _gaussian,
    "Gaussian, 30% missing": lambda r, n, p: _emptied(r, _gaussian(r, n, p), 0.3),
    "Whole scores, mean 75 and sd 10": lambda r, n, p: (75 + 10 * _gaussian(r, n, p)).round(),
    "Ratings, 1 to 5": _ratings,
    "Ratings, 1 to 7": lambda r, n, p: _ratings(r, n, p, 7),
    "Ratings, 1 to 9": lambda r, n, p: _ratings(r, n, p, 9),
    "Ratings, −3 to 3": lambda r, n, p: _ratings(r, n, p, 7) - 4,
    "Yes or no": lambda r, n, p: _ratings(r, n, p, 2) - 1,
    "Counts": lambda r, n, p: r.poisson(r.uniform(1, 5, p) * np.exp(0.3 * _gaussian(r, n, p))),
    "Heavy tails: t with 5 degrees": lambda r, n, p: (
        _gaussian(r, n, p) / np.sqrt(r.chisquare(5, (n, 1)) / 5)
    ),
    "Skewed: lognormal, σ = 0.5": lambda r, n, p: np.exp(0.5 * _gaussian(r, n, p)),
    "Very skewed: lognormal, σ = 1": lambda r, n, p: np.exp(_gaussian(r, n, p)),
}
_SPOILT = {
    "Ratings, 1 to 5, with 2% coded 9": lambda r, n, p: _emptied(r, _ratings(r, n, p), 0.02, 9),
    "Ratings, 1 to 7, with 2% coded 9": lambda r, n, p: _emptied(r, _ratings(r, n, p, 7), 0.02, 9),
    "Ratings, 1 to 5, with 2% coded −1": lambda r, n, p: _emptied(r, _ratings(r, n, p), 0.02, -1),
    "Gaussian, with 2% coded −99": lambda r, n, p: _emptied(r, _gaussian(r, n, p), 0.02, -99),
    "Ratings, with a row of sums": lambda r, n, p: _with_sums(_ratings(r, n, p)),
    "Ratings, with a row of means": lambda r, n, p: _with_means(_ratings(r, n, p)),
    "Gaussian of mean 5, with a row × 10": lambda r, n, p: _with_slip(5 + _gaussian(r, n, p)),
    "Ratings, with age": lambda r, n, p: _with_age(r, _ratings(r, n, p)),
    "Gaussian, in two forms": lambda r, n, p: _in_two_forms(_gaussian(r, n, p)),
}


def _bundled():
    senate = pd.read_csv(tables.ROOT / "data/senate109.csv").select_dtypes("number")
    return {
        "Holzinger-Swineford": pd.read_csv(files("loadstone") / "data/holzinger_swineford.csv"),
        "bfi": tables.bfi(complete=False),
        "Complete bfi": tables.bfi(),
        "Senate": senate.loc[:, senate.nunique() > 1],
    }


def _row(name, many):
    """Count the tables that get each kind of warning, and time the checks alone."""
    said = []
    seconds = []
    for table in map(as_table, many):
        table.statistics.variance  # noqa: B018 - a fit has computed it already.
        started = time.perf_counter()
        said.append(" ".join(suspicions(table)))
        seconds.append(time.perf_counter() - started)
    counts = {kind: sum(phrase in text for text in said) for kind, phrase in _KINDS.items()}
    return {"Data": name, "Tables": len(said), **counts, "Mean time": f"{np.mean(seconds):.3f} s"}


def data_warnings():
    """Yield, for each kind of table, how many got each warning."""
    for name, table in _bundled().items():
        yield _row(name, [table])
    yield _row("Gaussian, 1,000,000 × 50", [tables.simulated(1_000_000, 50, 5)])
    for name, simulate in (_CLEAN | _SPOILT).items():
        rng = np.random.default_rng(0)
        yield _row(name, (simulate(rng, n, p) for n, p in _SHAPES for _ in range(_RUNS)))
