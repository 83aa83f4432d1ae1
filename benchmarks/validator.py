"""How often the validator raises a false alarm, and how often it catches a planted error."""

from collections import Counter

import numpy as np
from scipy import stats

import loadstone
from loadstone import analytic
from loadstone.checks.latent import sample_z


def problem(rng, n_rows=200, n_factors=3, missing=0.0):
    """Draw a factor model of 10 columns, whose factors correlate given x, and rows from it."""
    loadings = rng.standard_normal((10, n_factors)) + 0.5 * rng.standard_normal((10, 1))
    theta = analytic.Parameters(loadings, rng.uniform(0.3, 1.5, 10), rng.standard_normal(10))
    x = analytic.simulate(theta, n_rows, seed=rng).x
    x[rng.random(x.shape) < missing] = np.nan
    return theta, x


def _altered(change):
    """Plant an error in the mean and covariance of equation 3.7."""

    def plant(z, theta, x, rng):
        return z, lambda theta, x: change(*analytic.posterior(theta, x), theta, x)

    return plant


def _one_row_off(mean, covariance, theta, x):
    mean[17, 1] += np.sqrt(covariance[17, 1, 1]) / 4
    return mean, covariance


def _more_noise(mean, covariance, theta, x):
    noisier = analytic.Parameters(theta.loadings, 1.03 * theta.noise_variance, theta.intercept)
    return analytic.posterior(noisier, x)


def _sd_for_variance(mean, covariance, theta, x):
    root = np.diag(covariance[0]) ** 0.25
    return mean, covariance / np.outer(root, root)


def _projection(mean, covariance, theta, x):
    return (x - theta.intercept) @ np.linalg.pinv(theta.loadings).T, covariance


def _least_squares(mean, covariance, theta, x):
    spread = theta.noise_variance.mean() * np.linalg.inv(theta.loadings.T @ theta.loadings)
    return _projection(mean, spread, theta, x)


def _heavy_tails(z, theta, x, rng):
    """Make the draws Student-t with 20 degrees of freedom, keeping their mean and covariance."""
    mean = analytic.posterior(theta, x).mean
    stretch = np.sqrt(18 / rng.chisquare(20, (*z.shape[:3], 1)))
    return mean + (z - mean) * stretch, analytic.posterior


def _covariance_as_root(z, theta, x, rng):
    mean, covariance = analytic.posterior(theta, x)
    normals = (z - mean) @ np.linalg.inv(np.linalg.cholesky(covariance[0])).T
    return mean + normals @ covariance[0], analytic.posterior


# Each takes right draws, and returns draws and a formula that disagree.
ERRORS = {
    "covariance × 1.02": _altered(lambda mean, covariance, *_: (mean, 1.02 * covariance)),
    "mean × 1.005": _altered(lambda mean, covariance, *_: (1.005 * mean, covariance)),
    "noise variance × 1.03": _altered(_more_noise),
    "correlation between factors dropped": _altered(lambda m, c, *_: (m, np.diag(np.diag(c[0])))),
    "one row off by ¼ sd": _altered(_one_row_off),
    "sd used for variance": _altered(_sd_for_variance),
    "heavy tails, right two moments": _heavy_tails,
    "projection for the mean": _altered(_projection),
    "least squares for the posterior": _altered(_least_squares),
    "covariance used as its square root": _covariance_as_root,
}


def lazy(z, stay, rng):
    """Make each chain stay put with this probability, which keeps its distribution."""
    moves = np.cumsum(rng.random(z.shape[:2]) > stay, axis=1)
    return np.stack([chain[steps] for chain, steps in zip(z, moves, strict=True)])


def right_run(rng, **shape):
    """Return NUTS draws of z for a new problem, with the problem."""
    theta, x = problem(rng, **shape)
    return sample_z(theta, x, rng), x, theta


def _z(trace):
    return trace["posterior"]["z"].data


# Each shape of problem is sampled once a run, and its draws are judged in these forms.
SHAPES = {
    "200 rows, 3 factors": {},
    "1 row": {"n_rows": 1},
    "1 factor": {"n_factors": 1},
    "20% of cells missing": {"missing": 0.2},
}
FORMS = {
    "4 × 1000": lambda trace, rng: trace,
    "2 chains": lambda trace, rng: _z(trace)[:2],
    "chains stay put 70% of the time": lambda trace, rng: lazy(_z(trace), 0.7, rng),
    "chains stay put 95% of the time": lambda trace, rng: lazy(_z(trace), 0.95, rng),
}


def false_alarms(runs=500):
    """Yield the outcomes of right runs, with an exact 95% interval for the rate of failure."""
    for number, (shape, settings) in enumerate(SHAPES.items()):
        count, forms = (runs * 3 // 10, list(FORMS)[:1]) if number else (runs, FORMS)
        outcomes = {form: Counter() for form in forms}
        for rng in np.random.default_rng([1, number]).spawn(count):
            trace, x, theta = right_run(rng, **settings)
            for form, statuses in outcomes.items():
                statuses[loadstone.validate(FORMS[form](trace, rng), x, theta).status] += 1
        for form, statuses in outcomes.items():
            low, high = stats.binomtest(statuses["fail"], count).proportion_ci()
            yield {
                "Right draws": f"{shape}; {form}",
                "Runs": count,
                "Failed (95% interval)": f"{statuses['fail']} ({low:.1%} to {high:.1%})",
                "Inconclusive": statuses["inconclusive"],
            }


def power(runs=100):
    """Yield how often each planted error fails, on a new problem each run."""
    caught = Counter()
    for rng in np.random.default_rng(2).spawn(runs):
        trace, x, theta = right_run(rng)
        for name, plant in ERRORS.items():
            z, formula = plant(_z(trace), theta, x, rng)
            caught[name] += loadstone.validate(z, x, theta, formula=formula).status == "fail"
    for name in ERRORS:
        yield {"Planted error": name, "Runs": runs, "Failed": caught[name]}
