"""How often an ordinal fit's verdict is a false alarm, and what the judge of its draws catches."""

from collections import Counter

import numpy as np

import loadstone
from benchmarks import tables
from benchmarks.verdicts import SHARE_OF_ALPHA, outcomes_by_kind

# Each gives a new table, and the arguments of its fit.
_KINDS = {
    "100 × 6 yes/no, 1 factor": lambda rng: (
        tables.ratings(rng, 100, [2] * 6, 1),
        {"n_factors": 1, "ordinal": True},
    ),
    "80 × 8 ratings, 2 factors, 15% missing": lambda rng: (
        tables.ratings(rng, 80, [3, 5] * 4, 2, missing=0.15),
        {"n_factors": 2, "ordinal": True},
    ),
    "80 × 6 mixed, confirmatory": lambda rng: (
        tables.ratings(rng, 80, [4, 4, 2, 2, 0, 0], 2),
        {"structure": {"a": [0, 2, 4], "b": [1, 3, 5]}, "ordinal": [0, 1, 2, 3]},
    ),
}


def _widened(values, factor):
    mean = values.mean(("chain", "draw"))
    return mean + factor * (values - mean)


_ERRORS = {
    "None": lambda draws: draws,
    "Spread × 1.05": lambda draws: draws.assign(
        {name: _widened(draws[name], 1.05) for name in ("loadings", "thresholds")}
    ),
    "Loadings × 1.02": lambda draws: draws.assign(loadings=1.02 * draws["loadings"]),
    "Thresholds + 0.01": lambda draws: draws.assign(thresholds=draws["thresholds"] + 0.01),
}


def ordinal_false_alarms(runs=20):
    """Yield the outcomes of `fit.validate()` on real fits, each of a new table."""

    def fit(made, rng):
        table, arguments = made
        return loadstone.fit(table, **arguments, seed=rng)

    yield from outcomes_by_kind(_KINDS, fit, runs, stream=4)


def ordinal_power(runs=20):
    """Yield how often the judge of the parameters, by itself, fails each error."""
    table = tables.ratings(np.random.default_rng(0), 100, [3] * 5, 1)
    caught = Counter()
    for seed in range(runs):
        draws = loadstone.fit(table, 1, ordinal=True, seed=seed).idata["posterior"].to_dataset()
        for name, spoil in _ERRORS.items():
            verdict = loadstone.validate_parameters(
                spoil(draws), table, ordinal=True, alpha=SHARE_OF_ALPHA
            )
            caught[name] += verdict.status == "fail"
    for name in _ERRORS:
        yield {"Error in the draws": name, "Runs": runs, "Failed": caught[name]}
