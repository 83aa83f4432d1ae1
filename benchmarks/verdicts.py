"""How often a fit's whole verdict is a false alarm, and what the judge of its draws catches."""

import time
import warnings
from collections import Counter

import numpy as np
from scipy import stats

import loadstone
from benchmarks import tables
from benchmarks.processes import comparison
from loadstone import analytic


def _rows(rng, n, p, q, noise=None, missing=0.0):
    loadings = rng.normal(0, 0.25, (p, q)) + 0.7 * np.eye(q)[np.arange(p) % q]
    noise = rng.uniform(0.3, 0.8, p) if noise is None else noise
    x = analytic.simulate(analytic.Parameters(loadings, noise, rng.normal(0, 2, p)), n, seed=rng).x
    x[rng.random(x.shape) < missing] = np.nan
    return x


# Each returns a new table, the number of factors to fit, and the model.
KINDS = {
    "150 × 8, 2 factors": lambda rng: (_rows(rng, 150, 8, 2), 2, "fa"),
    "The same, 15% of cells missing": lambda rng: (_rows(rng, 150, 8, 2, missing=0.15), 2, "fa"),
    "PPCA, 100 × 8, 2 factors": lambda rng: (_rows(rng, 100, 8, 2, noise=0.5), 2, "ppca"),
    "Wide: 40 × 60, 2 factors": lambda rng: (_rows(rng, 40, 60, 2), 2, "fa"),
    "Heywood: 100 × 5, one column without noise": lambda rng: (
        _rows(rng, 100, 5, 1, noise=[1e-4, 0.5, 0.5, 0.5, 0.5]),
        1,
        "fa",
    ),
    "Surplus: 150 × 8, 2 factors fitted to 1": lambda rng: (_rows(rng, 150, 8, 1), 2, "fa"),
}


def counted(statuses):
    """Return the columns that say how many of some verdicts did not pass."""
    low, high = stats.binomtest(statuses["fail"], statuses.total()).proportion_ci()
    return {
        "Failed (95% interval)": f"{statuses['fail']} ({low:.1%} to {high:.1%})",
        "Inconclusive": statuses["inconclusive"],
    }


def outcomes(name, statuses, failed_parts):
    """Return a row that counts some verdicts."""
    return {
        "Tables": name,
        "Fits": statuses.total(),
        **counted(statuses),
        "Parts that failed": ", ".join(failed_parts),
    }


def outcomes_by_kind(kinds, fit, runs, stream):
    """Yield the outcomes of checking `fit(made, rng)`, for new tables of each kind."""
    overall = Counter()
    for number, (kind, make) in enumerate(kinds.items()):
        statuses = Counter()
        failed_parts = []
        for rng in np.random.default_rng([stream, number]).spawn(runs):
            with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
                verdict = fit(make(rng), rng).validate()
            statuses[verdict.status] += 1
            failed_parts += [name for name, part in verdict.parts.items() if part.status == "fail"]
        overall += statuses
        yield outcomes(kind, statuses, failed_parts)
    yield outcomes("All", overall, [])


def fit_false_alarms(runs=50):
    """Yield the outcomes of `fit.validate()` on real NUTS fits, each of a new table."""

    def fit(arguments, rng):
        return loadstone.fit(*arguments, seed=rng)

    yield from outcomes_by_kind(KINDS, fit, runs, stream=3)


def widened(draws, factor):
    """Stretch the draws about their means; the noise in its logarithm, to keep it positive."""

    def stretched(values):
        mean = values.mean(("chain", "draw"))
        return mean + factor * (values - mean)

    return draws.assign(
        loadings=stretched(draws["loadings"]),
        noise_variance=np.exp(stretched(np.log(draws["noise_variance"]))),
        intercept=stretched(draws["intercept"]),
    )


def _one_noise_variance_raised(draws):
    noise = draws["noise_variance"]
    return draws.assign(noise_variance=noise + 0.2 * noise.std(("chain", "draw")) * np.eye(9)[4])


# Each spoils right draws of the Holzinger-Swineford posterior.
ERRORS = {
    "None": lambda draws: draws,
    "Spread × 1.05": lambda draws: widened(draws, 1.05),
    "Spread × 1.02": lambda draws: widened(draws, 1.02),
    "Loadings × 1.005": lambda draws: draws.assign(loadings=1.005 * draws["loadings"]),
    "Noise × 1.005": lambda draws: draws.assign(noise_variance=1.005 * draws["noise_variance"]),
    "One noise variance up 0.2 sd": _one_noise_variance_raised,
}
SHARE_OF_ALPHA = 0.01 / 4  # What the parameters get of the whole verdict's alpha.


def fit_power(runs=100):
    """Yield how often the judge of the parameters, by itself, fails each error."""
    table = tables.holzinger()
    caught = Counter()
    for seed in range(runs):
        draws = loadstone.fit(table, 3, seed=seed).idata["posterior"].to_dataset()
        for name, spoil in ERRORS.items():
            verdict = loadstone.validate_parameters(spoil(draws), table, alpha=SHARE_OF_ALPHA)
            caught[name] += verdict.status == "fail"
    for name in ERRORS:
        yield {"Error in the draws": name, "Runs": runs, "Failed": caught[name]}


def judging():
    """Yield the CPU time of the judge of the parameters, beside that of the sampling."""
    gaps = tables.with_gaps(tables.simulated(2800, 25, 5), 0.2)
    cases = {
        "Holzinger-Swineford, 3 factors": (tables.holzinger(), 3),
        "All of bfi, 5 factors": (tables.bfi(complete=False), 5),
        "130 × 256, 2 factors": (tables.simulated(130, 256, 2), 2),
        f"2,800 × 25 in {len(np.unique(np.isnan(gaps), axis=0)):,} patterns, 5 factors": (gaps, 5),
    }
    for name, (x, q) in cases.items():
        idata = loadstone.fit(x, q, seed=1).idata
        started = time.process_time()
        loadstone.validate_parameters(idata, x).assert_passed()
        seconds = time.process_time() - started
        yield comparison(
            name, seconds, "sampling", idata["sample_stats"].attrs["sampling_cpu_time"]
        )
