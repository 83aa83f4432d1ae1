"""The tables that the benchmarks run on."""

from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]


def bfi(complete=True):
    """Return the bfi questionnaire's complete rows, or all of them."""
    table = pd.read_csv(ROOT / "data/bfi.csv")
    return (table.dropna() if complete else table).to_numpy()


def simulated(n, p, q, seed=0):
    """Return rows of one fixed factor model, whose communalities are near a half."""
    from loadstone import analytic

    rng = np.random.default_rng(0)
    theta = analytic.Parameters(rng.normal(0, 0.7 / q**0.5, (p, q)), rng.uniform(0.3, 0.8, p))
    return analytic.simulate(theta, n, seed=seed + 1).x
