"""Whether maximum likelihood finds the best optimum, against many random starts."""

import numpy as np

from loadstone import analytic
from loadstone.analytic.estimation.em import accelerated_em
from loadstone.analytic.estimation.families import NOISE_FLOOR
from loadstone.analytic.estimation.profile import Profile
from loadstone.analytic.sufficient.statistics import Statistics


def hard_table(seed, missing=0.0):
    """Return a badly scaled table, often with near-zero noise, and about its number of factors."""
    rng = np.random.default_rng(seed)
    p = int(rng.choice([6, 9, 12, 20] if missing else [6, 9, 12, 20, 30, 45]))
    n = int(rng.choice([50, 150, 500] if missing else [20, 50, 150, 1000]))
    true = int(rng.integers(1, 7))
    most = min(sum((p - k) ** 2 >= p + k for k in range(1, p)), n // 4)
    q = int(np.clip(true + rng.integers(-2, 4), 1, most))
    loadings = rng.standard_normal((p, true)) * (rng.random((p, true)) < rng.choice([0.3, 1]))
    noise = np.exp(rng.normal(-0.5, rng.choice([0.3, 2]), p))
    x = analytic.simulate(analytic.Parameters(loadings, noise), n, seed=rng).x
    x *= 10 ** rng.uniform(-3, 3, p)
    x[rng.random(x.shape) < missing] = np.nan
    return x, q


def random_starts(x, q, count):
    """Return the log-likelihood that a local search reaches from each of some random starts."""
    rng, statistics, p = np.random.default_rng(12345), Statistics.of(x), x.shape[1]
    profile, reached = Profile(statistics.pairwise, q, NOISE_FLOOR), []
    for start in range(count):
        noise = rng.uniform(0.02, 1, p) if start % 2 else np.exp(rng.uniform(-5, 0, p))
        if statistics.total:
            floors = NOISE_FLOOR * statistics.variance
            end = accelerated_em(
                statistics, profile.parameters(noise), floors, False, 1e-9
            ).parameters
        else:
            end = profile.parameters(profile.climb(noise, 1e-11).noise)
        reached.append(analytic.log_density(end, x).sum())
    return np.array(reached)


def optima():
    """Yield how often any random start beats the default."""
    for missing, tables, starts in ((0.0, 150, 150), (0.2, 50, 40)):
        beaten = rare = 0
        for seed in range(tables):
            x, q = hard_table(seed, missing)
            best, reached = (
                analytic.fit_factor_analysis(x, q).log_likelihood,
                random_starts(x, q, starts),
            )
            beaten += reached.max() > best + 0.01
            rare += np.mean(reached > max(best, reached.max()) - 0.01) < 0.1
        yield {
            "Missing cells": f"{missing:.0%}",
            "Tables": tables,
            "Random starts on each": starts,
            "Tables where under 10% of starts find the best": rare,
            "Tables where a start beats the default": beaten,
        }
