"""The tables that the benchmarks run on."""

from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]


def bfi(complete=True):
    """Return the bfi questionnaire's complete rows, or all of them."""
    table = pd.read_csv(ROOT / "data/bfi.csv")
    return (table.dropna() if complete else table).to_numpy()


def holzinger():
    """Return the nine ability tests."""
    return pd.read_csv(ROOT / "src/loadstone/data/holzinger_swineford.csv")


def pupils(with_gaps=False):
    """Return the Holzinger-Swineford tests with each pupil's school, sex and years over 13."""
    table = pd.read_csv(ROOT / "data" / ("pupils_with_gaps.csv" if with_gaps else "pupils.csv"))
    return table.assign(age=table["age"] - 13)


def simulated(n, p, q, seed=0):
    """Return rows of one fixed factor model, whose communalities are near a half."""
    from loadstone import analytic

    rng = np.random.default_rng(0)
    theta = analytic.Parameters(rng.normal(0, 0.7 / q**0.5, (p, q)), rng.uniform(0.3, 0.8, p))
    return analytic.simulate(theta, n, seed=seed + 1).x


def with_gaps(table, share=0.1):
    """Return a table with some of its cells, chosen at random, missing."""
    return pd.DataFrame(table).mask(np.random.default_rng(0).random(table.shape) < share)


def two_clusters(n=60):
    """Return rows of eight columns, in two clusters that correlate."""
    from loadstone import analytic

    theta = analytic.Parameters(np.kron([[1, 0.3], [0.3, 1]], np.ones((4, 1))), 0.4, 5)
    return analytic.simulate(theta, n, seed=0).x


def ratings(rng, n, categories, q, missing=0.0):
    """Return rows of a new probit model, in which column j loads on factor j mod q.

    A column with 0 categories is continuous.
    """
    p = len(categories)
    loadings = rng.uniform(0.8, 1.4, (p, 1)) * np.eye(q)[np.arange(p) % q]
    x = rng.standard_normal((n, q)) @ loadings.T + rng.standard_normal((n, p))
    for j, count in enumerate(categories):
        if count:
            cuts = np.linspace(-2, 2, count + 1)[1:-1] + rng.normal(0, 0.4)
            x[:, j] = np.digitize(x[:, j], cuts)
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def few_ratings():
    """Return 40 rows of six ordinal columns, with some cells missing."""
    return ratings(np.random.default_rng(0), 40, [2, 3, 4] * 2, 1, missing=0.1)
