"""Maximum likelihood and equation 3.7, against scikit-learn with its default settings."""

import timeit
from functools import partial

from sklearn.decomposition import FactorAnalysis

from benchmarks import tables
from benchmarks.processes import comparison
from loadstone import analytic


def _best_time(function):
    return min(timeit.repeat(function, number=1, repeat=3))


def peers():
    """Yield the best of three timings of each."""
    for n, p, q in ((100_000, 50, 5), (20_000, 500, 10)):
        x, theirs = tables.simulated(n, p, q), FactorAnalysis(q)
        fit = partial(analytic.fit_factor_analysis, x, q)
        times = _best_time(fit), _best_time(partial(theirs.fit, x))
        lead = fit().log_likelihood - theirs.score(x) * n
        work = f"Factor analysis, {n:,} × {p}, {q} factors (log-likelihood {lead:+.2g})"
        yield comparison(work, times[0], "`FactorAnalysis.fit`", times[1])
    x = tables.simulated(1_000_000, 50, 5)
    theta, theirs = analytic.fit_factor_analysis(x, 5).parameters, FactorAnalysis(5).fit(x[:1000])
    times = (
        _best_time(partial(analytic.posterior, theta, x)),
        _best_time(partial(theirs.transform, x)),
    )
    yield comparison("`analytic.posterior`, 1,000,000 × 50", times[0], "`transform`", times[1])
